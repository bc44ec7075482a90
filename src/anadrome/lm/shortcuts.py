"""Running less than the whole model, by standing in for blocks whose output is already known."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from anadrome.lm.acceleration import forward_replaced
from anadrome.lm.anatomy import find_mlp
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import Batch, plain

REMEMBERED_FLOATS = 2**26
WORTH_SELECTING = 0.7


class FrozenLayers:
    """Remembers, for each input, the output of the lowest `count` blocks, which the caller promises not to change."""

    def __init__(self) -> None:
        self.count = 0
        self._memory: OrderedDict[int, tuple[int, Any]] = OrderedDict()
        self._floats = 0
        self._key = 0

    def _note_input(self, _: nn.Module, __: Any, inputs: dict[str, Any]) -> None:
        tensors = (value for value in inputs.values() if isinstance(value, Tensor))
        self._key = hash(tuple((t.shape, t.cpu().view(torch.uint8).numpy().tobytes()) for t in tensors))

    def _forward(self, depth: int, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        known, output = self._memory.get(self._key, (0, None))
        if depth <= known <= self.count:
            return output
        output = forward(*args, **kwargs)
        if depth == self.count and not _states(output).requires_grad:
            self._forget(self._key)
            self._memory[self._key] = depth, output
            self._floats += _states(output).numel()
            while self._floats > REMEMBERED_FLOATS:
                self._forget(next(iter(self._memory)))
        return output

    def _forget(self, key: int) -> None:
        if key in self._memory:
            self._floats -= _states(self._memory.pop(key)[1]).numel()


@contextmanager
def frozen_layers(lm: LanguageModel) -> Iterator[FrozenLayers]:
    frozen = FrozenLayers()
    with ExitStack() as stack:
        stack.enter_context(lm.model.register_forward_pre_hook(frozen._note_input, with_kwargs=True))
        for depth, block in enumerate(lm.blocks, 1):
            stack.enter_context(forward_replaced(block, partial(frozen._forward, depth, block.forward)))
        yield frozen


@contextmanager
def only_logits_at(lm: LanguageModel, batch: Batch, nodes: np.ndarray) -> Iterator[None]:
    """Nothing reads the last block's MLP but the logits, so it runs at their nodes alone."""
    mlp = find_mlp(lm.blocks[-1])
    if mlp is None or len(nodes) > WORTH_SELECTING * batch.tokens.size:
        yield
        return
    wanted, own = lm.tensor(nodes), mlp.forward

    def forward(states: Tensor) -> Tensor:
        flat = states.flatten(0, 1)
        outputs = own(flat.index_select(0, wanted)[None])[0]
        return outputs.new_zeros(flat.shape).index_copy(0, wanted, outputs).view_as(states)  # type: ignore[no-any-return]

    with forward_replaced(mlp, forward):
        yield


def _states(output: Any) -> Tensor:
    states: Tensor = output[0] if isinstance(output, tuple) else output
    return states


@torch.no_grad()
def read_out(lm: LanguageModel, states: Float[Tensor, "count width"]) -> Tensor:
    """The likeliest token if each state were the last block's output, through the model's own norm and head."""
    outputs: list[Any] = []
    with lm.blocks[-1].register_forward_hook(lambda _, __, output: outputs.append(output)):
        lm.run(plain(np.zeros((1, 1), dtype=int)), np.zeros(1, dtype=int))
    tokens = []
    for part in states.split(lm.tokens_a_pass):
        given = part[:, None].to(lm.device, lm.model.dtype)
        output = (given, *outputs[0][1:]) if isinstance(outputs[0], tuple) else given
        with ExitStack() as stack:
            for block in lm.blocks:
                stack.enter_context(forward_replaced(block, lambda *_, given=output, **__: given))
            tokens.append(lm.run(plain(np.zeros((len(part), 1), dtype=int)), np.arange(len(part))).argmax(-1).cpu())
    return torch.cat(tokens)

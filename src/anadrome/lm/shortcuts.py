"""Running less than the whole model, by standing in for blocks whose output is already known."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from anadrome.lm.acceleration import forward_replaced
from anadrome.lm.anatomy import find_attention_output, find_mlp, find_nodewise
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
    """Nothing but the logits reads what the last block does after attending, so that runs at their nodes alone."""
    wanted = lm.tensor(nodes)

    def forward(own: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
        flat = states.flatten(0, 1)
        outputs = own(flat.index_select(0, wanted)[None])[0]
        return outputs.new_zeros(len(flat), lm.width).index_copy(0, wanted, outputs).view(*states.shape[:2], -1)

    last = lm.blocks[-1]
    parts = [find_attention_output(last), find_mlp(last)] if len(nodes) <= WORTH_SELECTING * batch.tokens.size else []
    with ExitStack() as stack:
        for part in (part for part in parts if part is not None):
            stack.enter_context(forward_replaced(part, partial(forward, part.forward)))
        yield


@contextmanager
def once_a_token(lm: LanguageModel, batch: Batch) -> Iterator[None]:
    """GPT-NeoX rotates after projecting, so without dropout its first projection depends on the token alone."""
    if lm.config.model_type != "gpt_neox" or lm.config.hidden_dropout or lm.device.type != "cpu":
        yield
        return
    _, first, places = map(lm.tensor, np.unique(batch.tokens.ravel(), return_index=True, return_inverse=True))
    projection = lm.blocks[0].get_submodule("attention.query_key_value")
    own: Callable[[Tensor], Tensor] = projection.forward

    def forward(states: Tensor) -> Tensor:
        return own(states.flatten(0, 1).index_select(0, first)).index_select(0, places).view(*states.shape[:2], -1)

    with forward_replaced(projection, forward):
        yield


class _Enough(Exception):
    pass


@contextmanager
def stopping_after(lm: LanguageModel, layer: int) -> Iterator[None]:
    """Leave the `with` block as soon as a pass has gone through `layer`, for work that only hooks read."""

    def stop(*_: Any) -> None:
        raise _Enough

    with lm.blocks[layer - 1].register_forward_hook(stop), suppress(_Enough):
        yield


def _states(output: Any) -> Tensor:
    states: Tensor = output[0] if isinstance(output, tuple) else output
    return states


@torch.no_grad()
def read_out(lm: LanguageModel, states: Float[Tensor, "*shape width"]) -> Tensor:
    """The likeliest token if each state were the last block's output, through the model's own norm and head."""
    outputs: list[Any] = []
    with lm.blocks[-1].register_forward_hook(lambda _, __, output: outputs.append(output)):
        lm.run(plain(np.zeros((1, 1), dtype=int)), np.zeros(1, dtype=int))
    tokens = [torch.zeros(0, dtype=torch.long)]
    for part in filter(len, states.flatten(0, -2).split(lm.tokens_a_pass)):
        given = part[:, None].to(lm.device, lm.model.dtype)
        output = (given, *outputs[0][1:]) if isinstance(outputs[0], tuple) else given
        with ExitStack() as stack:
            for block in lm.blocks:
                stack.enter_context(forward_replaced(block, lambda *_, given=output, **__: given))
            tokens.append(lm.run(plain(np.zeros((len(part), 1), dtype=int)), np.arange(len(part))).argmax(-1).cpu())
    return torch.cat(tokens).view(states.shape[:-1])


class LiveNodes:
    """Runs one batch again and again while only its `live` nodes change, by hooks on the MLP outputs of `layers`.

    The first pass is a whole one. Later ones skip what comes before the hooks, and then multiply the live nodes alone.
    """

    def __init__(self, lm: LanguageModel, live: np.ndarray, layers: Sequence[int]) -> None:
        self._live, blocks, lowest = lm.tensor(live), list(lm.blocks), min(layers)
        self._frozen = [*blocks[: lowest - 1], *find_nodewise(blocks[lowest - 1], whole_mlp=False)]
        self._by_node = [
            part
            for layer, block in enumerate(blocks[lowest:], lowest + 1)
            for part in find_nodewise(block, whole_mlp=layer not in layers)
        ]
        self._outputs: dict[nn.Module, Any] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            for part in self._frozen:
                stack.enter_context(forward_replaced(part, partial(self._once, part, part.forward)))
            for part in self._by_node:
                stack.enter_context(forward_replaced(part, partial(self._at_live, part, part.forward)))
            yield

    def _once(self, part: nn.Module, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if part not in self._outputs:
            self._outputs[part] = forward(*args, **kwargs)
        # Some models add to an output in place.
        return known.clone() if isinstance(known := self._outputs[part], Tensor) else known

    def _at_live(self, part: nn.Module, forward: Callable[..., Tensor], states: Tensor) -> Tensor:
        if part not in self._outputs:
            return self._once(part, forward, states)  # type: ignore[no-any-return]
        known: Tensor = self._outputs[part]
        fresh = forward(states.flatten(0, -2).index_select(0, self._live)[None])[0]
        return known.flatten(0, -2).index_copy(0, self._live, fresh).view_as(known)

"""Reading and silencing attention heads of any model, through the attention function that it calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from anadrome.errors import UserError
from anadrome.lm.model import LanguageModel

Tap = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""Takes a layer and its queries, keys and outputs, each (nodes, heads, size). Gives the outputs to go on with."""

TAPPED = "anadrome_tapped"
_active: ContextVar[tuple[dict[nn.Module, int], Tap]] = ContextVar("tap")


def _attention(module: nn.Module, query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, None]:
    layers, tap = _active.get()
    output, _ = sdpa_attention_forward(module, query, key, *args, **kwargs)
    keys = key.repeat_interleave(query.shape[1] // key.shape[1], dim=1)
    by_node = query.transpose(1, 2).flatten(0, 1), keys.transpose(1, 2).flatten(0, 1), output.flatten(0, 1)
    return tap(layers[module], *by_node).view_as(output), None


AttentionInterface.register(TAPPED, _attention)
AttentionMaskInterface.register(TAPPED, sdpa_mask)


@contextmanager
def tapped(lm: LanguageModel, tap: Tap) -> Iterator[None]:
    own = lm.config._attn_implementation
    if own != "sdpa" or not lm.model._supports_attention_backend:
        raise UserError(f"The heads of {lm.name} cannot be read: it does not use transformers' attention interface.")
    layers = {module: layer for layer, block in enumerate(lm.blocks, 1) for module in block.modules()}
    token = _active.set((layers, tap))
    lm.model.set_attn_implementation(TAPPED)
    try:
        yield
    finally:
        lm.model.set_attn_implementation(own)
        _active.reset(token)

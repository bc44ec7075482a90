"""The Jacobians of the last block's output with respect to an earlier token, at every layer at once."""

import inspect
from contextlib import ExitStack
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import DynamicCache

from anadrome.lm.model import LanguageModel, Tokens

FLOATS_A_BACKWARD = 2**21


def jacobians(lm: LanguageModel, tokens: Tokens, source: int, target: int) -> Float[Tensor, "layers width width"]:
    """J[l] = d output[target] / d stream[l][source], for the input of each block l, from one batched backward pass.

    In a causal model the tokens before `source` take no gradient, so they go into a cache and stay out of it.
    """
    base, depth = lm.model.base_model, len(lm.blocks)
    ids = torch.tensor([tokens], device=lm.device)
    skipped = 0 if lm.bidirectional else source
    cache: dict[str, Any] = {}
    if skipped:
        name = "cache" if "cache" in inspect.signature(base.forward).parameters else "past_key_values"
        cache = {name: DynamicCache(config=lm.config), "use_cache": True}
        with torch.no_grad():
            base(input_ids=ids[:, :skipped], **cache)

    # Zeros added to the stream collect its gradient, wherever the block's own tensors come from.
    taps = [torch.zeros(len(tokens) - skipped, lm.width, device=lm.device, requires_grad=True) for _ in range(depth)]
    # The fused attention kernels cannot run a batch of backward passes.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), lm.recording([depth]) as recorded, ExitStack() as stack:
        for layer, tap in enumerate(taps):
            stack.enter_context(lm.watching(layer, lambda states, tap=tap: states + tap.to(states)))  # type: ignore[misc]
        base(input_ids=ids[:, skipped:], **cache)
        output = recorded[depth][target - skipped]

    def row(direction: Tensor) -> Tensor:
        return torch.stack([tap[source - skipped] for tap in torch.autograd.grad(output, taps, direction, True)])

    chunk = max(16, FLOATS_A_BACKWARD // (4 * taps[0].numel()))
    return torch.vmap(row, out_dims=1, chunk_size=chunk)(torch.eye(lm.width).to(output)).float().cpu()

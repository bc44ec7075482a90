"""The Jacobians of the last block's output with respect to an earlier token, at every layer at once."""

import inspect
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import DynamicCache

from anadrome.lm.encoding import Tokens
from anadrome.lm.model import LanguageModel

FLOATS_A_BACKWARD = 2**21


class Jacobians:
    """J[l] = d output[target] / d stream[l][source], for the input of each block l.

    In a causal model the tokens before `source` take no gradient, so they go into a cache and stay out of it.
    """

    def __init__(self, lm: LanguageModel, tokens: Tokens, source: int, target: int) -> None:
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
        shape = len(tokens) - skipped, lm.width
        self._taps = [torch.zeros(shape, device=lm.device, requires_grad=True) for _ in range(depth)]
        # The fused attention kernels cannot run a batch of backward passes.
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), lm.recording([depth]) as seen, ExitStack() as stack:
            for layer, tap in enumerate(self._taps):
                stack.enter_context(lm.watching(layer, lambda states, tap=tap: states + tap.to(states)))  # type: ignore[misc]
            base(input_ids=ids[:, skipped:], **cache)
            self._output = seen[depth][target - skipped]
        self._source, self._chunk = source - skipped, max(16, FLOATS_A_BACKWARD // (4 * self._taps[0].numel()))

    def _rows(self, direction: Tensor, differentiable: bool = False) -> list[Tensor]:
        """direction' J[l], for every layer."""
        gradients = torch.autograd.grad(self._output, self._taps, direction, True, differentiable)
        return [gradient[self._source] for gradient in gradients]

    def whole(self) -> Float[Tensor, "layers width width"]:
        """From one batched backward pass."""
        rows = torch.vmap(lambda direction: torch.stack(self._rows(direction)), out_dims=1, chunk_size=self._chunk)
        return rows(torch.eye(len(self._output)).to(self._output)).float().cpu()

    @torch.enable_grad()
    def times(self, vectors: Float[Tensor, "layers count width"]) -> Float[Tensor, "layers count width"]:
        """J[l] v for each vector of layer l. Each goes through half the blocks on average, and each row of J all."""
        layers, count, width = vectors.shape
        if count * (layers + 1) / 2 > width:
            return vectors @ self.whole().mT
        # u' J is linear in u, so its gradient along v is J v.
        direction = torch.zeros_like(self._output, requires_grad=True)

        def product(row: Tensor, vector: Tensor) -> Tensor:
            return torch.autograd.grad(row, direction, vector, True)[0]

        products = [
            torch.vmap(partial(product, row), chunk_size=self._chunk)(own.to(row))
            for row, own in zip(self._rows(direction, differentiable=True), vectors, strict=True)
        ]
        return torch.stack(products).float().cpu()

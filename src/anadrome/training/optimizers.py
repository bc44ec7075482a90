"""AdamW, and Muon with one batched orthogonalisation for all matrices of a shape."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

BETAS = (0.9, 0.95)
MOMENTUM = 0.95


def orthogonalise(matrices: Float[Tensor, "stack short long"]) -> Float[Tensor, "stack short long"]:
    """Five Newton-Schulz steps towards U V', with the coefficients of Jordan et al."""
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    # bfloat16 is faster only where the hardware has it.
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        step = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        step.diagonal(dim1=1, dim2=2).add_(3.4445)
        x = step @ x
    return x.to(matrices.dtype)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised and scaled to the size of an AdamW update, so that both share one rate."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        shapes = defaultdict(list)
        for matrix in matrices:
            shapes[min(matrix.shape), max(matrix.shape)].append(matrix)
        super().__init__([{"params": group} for group in shapes.values()], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [_wide(weight) for weight in group["params"]]
            gradients = torch.stack([_wide(weight.grad) for weight in group["params"]])
            state = self.state[group["params"][0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalise(gradients.lerp_(momentum, MOMENTUM))
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, updates.unbind(), alpha=-group["lr"] * 0.2 * math.sqrt(updates.shape[2]))


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def make_optimizers(
    name: str, trained: nn.Module, blocks: nn.Module, weight_decay: float
) -> list[torch.optim.Optimizer]:
    """Muon, if asked for, takes the blocks' matrices. AdamW takes the rest, and spares the norms from decay."""
    matrices = [w for w in blocks.parameters() if w.dim() == 2 and w.requires_grad] if name == "muon" else []
    norms = [module for module in trained.modules() if "norm" in type(module).__name__.lower()]
    spared = {weight for module in norms for weight in module.parameters()}
    taken = set(matrices)
    rest = [weight for weight in trained.parameters() if weight.requires_grad and weight not in taken]
    groups = [
        {"params": [weight for weight in rest if weight not in spared], "weight_decay": weight_decay},
        {"params": [weight for weight in rest if weight in spared], "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(groups, betas=BETAS, fused=True)
    return [adamw, Muon(matrices, weight_decay)] if matrices else [adamw]


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """Linear warm-up, then a cosine to zero. Steps count from 0."""
    rising = math.ceil(warmup * steps)
    return (step + 1) / rising if step < rising else (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2

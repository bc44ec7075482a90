"""Weighted cross-entropy at the nodes of a packed batch, where one node may have many targets."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import Batch
from anadrome.lm.shortcuts import once_a_token, only_logits_at


class _CrossEntropy(torch.autograd.Function):
    """Its gradient is softmax minus the targets, built in the logits' own memory: a tenth of a small step saved."""

    @staticmethod
    def forward(context: Any, logits: Tensor, rows: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        exponentials = logits.detach().sub_(logits.amax(1, keepdim=True))
        picked = exponentials[rows, targets]
        totals = exponentials.exp_().sum(1)
        context.save_for_backward(exponentials, totals, rows, targets, weights)
        return ((totals.log()[rows] - picked) * weights).sum()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        exponentials, totals, rows, targets, weights = context.saved_tensors
        weights = weights * gradients[0]
        exponentials.mul_((torch.zeros_like(totals).index_add_(0, rows, weights) / totals)[:, None])
        exponentials.view(-1).index_add_(0, rows * exponentials.shape[1] + targets, -weights)
        return exponentials, None, None, None


def token_loss(lm: LanguageModel, batch: Batch, nodes: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Tensor:
    """The weighted sum of the cross-entropies of `targets` at `nodes`. Each node's logits are computed once."""
    distinct, rows = np.unique(nodes, return_inverse=True)
    arrays = rows, targets, weights.astype(np.float32)
    with once_a_token(lm, batch), only_logits_at(lm, batch, distinct):
        logits = lm.run(batch, distinct).float()
    loss: Tensor = _CrossEntropy.apply(logits, *map(lm.tensor, arrays))  # type: ignore[no-untyped-call]
    return loss

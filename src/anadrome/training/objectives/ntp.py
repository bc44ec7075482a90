"""Next-token prediction, with loss on every token."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD, Batch, plain
from anadrome.training.examples import Examples
from anadrome.training.objectives.base import Objective
from anadrome.training.token_loss import token_loss


@dataclass(frozen=True)
class Targets:
    tokens: np.ndarray
    weights: np.ndarray
    """The weight of the loss on each token."""

    @property
    def inputs(self) -> np.ndarray:
        """Only tokens that some later token's loss needs."""
        needed = np.logical_or.accumulate(self.weights[:, :0:-1] > 0, axis=1)[:, ::-1]
        return np.where(needed, self.tokens[:, :-1], PAD)

    def loss(self, lm: LanguageModel, batch: Batch) -> Tensor:
        rows, columns = np.nonzero(self.weights)
        return token_loss(
            lm, batch, batch.nodes[rows, columns - 1], self.tokens[rows, columns], self.weights[rows, columns]
        )


def usable_rate(lm: LanguageModel, rate: float) -> float:
    """Fine-tuning takes few steps on small batches, too few to sample tails from."""
    return rate if lm.from_scratch else 1.0


def sample_tails(examples: Examples, rate: float, rng: np.random.Generator) -> Targets:
    """Weight 1 a token, except in a sentence's easy tail, which is kept at `rate` with weight 1 / `rate`.

    The tail is what follows the answer's last new token: words copied from earlier, and the closing stop.
    Dropping it shortens the sequence, and the expected loss stays that of every token.
    """
    tokens = examples.tokens
    columns = np.arange(tokens.shape[1])
    if not examples.have_spans:
        return Targets(tokens, (tokens != PAD) * (columns > 0) * 1.0)
    copied = ((tokens[:, :, None] == tokens[:, None, :]) & (columns[:, None] > columns)).any(2)
    hard = ~copied & (columns < examples.lengths[:, None] - 1) | (columns <= examples.objects[:, :1])
    tail = ~np.logical_or.accumulate(hard[:, ::-1], axis=1)[:, ::-1]
    kept = rng.random((len(tokens), 1)) < rate
    return Targets(tokens, np.where(tail, kept / rate, 1.0) * (tokens != PAD) * (columns > 0))


class NextToken(Objective):
    name = "ntp"
    takes_documents = True

    def __init__(self, tail_rate: float = 1 / 16) -> None:
        super().__init__()
        self.tail_rate = tail_rate

    def loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        if examples.are_documents:
            following = examples.tokens[:, 1:].ravel()
            weights = np.full(len(following), 1 / len(following))
            return token_loss(lm, plain(examples.tokens[:, :-1]), np.arange(len(following)), following, weights)
        targets = sample_tails(examples, usable_rate(lm, self.tail_rate), rng)
        return targets.loss(lm, lm.batch(targets.inputs)) / int((examples.lengths - 1).sum())

"""Masked language modelling with bidirectional attention: one entity of each fact is masked and predicted."""

import numpy as np
from torch import Tensor

from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD
from anadrome.training.examples import Examples
from anadrome.training.objectives.base import Objective, Recipe
from anadrome.training.token_loss import token_loss

MAX_WINDOW = 4
BEGUN_SHARE = 0.25


class Masked(Objective):
    """An answer is masked as it will be asked: from some token to the end of a block of `mask_window` masks,
    which may run past the end of the sentence. So the masks never give away its length.
    """

    name = "mlm"
    bidirectional = True
    recipe = Recipe(
        layers=3, epochs=450, batch=128, lr=6e-3, weight_decay=0.45, optimizer="adamw", neighbourhoods=False
    )

    def __init__(self, subject_share: float = 0.5, whole_share: float = 0.15, other_weight: float = 0.3) -> None:
        """The subject is masked in `subject_share` of the sentences, and the answer in the others.

        A name's first masked token is always hidden. In `whole_share` of the sentences all its later ones are too,
        and else each by a coin's toss. Their loss counts `other_weight` as much.
        """
        super().__init__()
        self.subject_share, self.whole_share, self.other_weight = subject_share, whole_share, other_weight

    def prepare(self, lm: LanguageModel, examples: Examples, graph: Graph) -> None:
        starts = examples.objects[:, 0]
        self.mask_window = min(MAX_WINDOW, int((examples.lengths - starts).max()))
        self.longest = int((starts + self._round_up(examples.lengths - starts)).max()) + len(lm.closing)

    def _round_up(self, counts: np.ndarray) -> np.ndarray:
        return np.asarray(counts + -counts % self.mask_window)

    def loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        count, columns = len(examples), np.arange(self.longest)
        of_subject = rng.random(count) < self.subject_share
        begin = np.where(of_subject, examples.subjects[:, 0], examples.objects[:, 0])
        end = np.where(of_subject, examples.subjects[:, 1], examples.lengths)
        # Some answers are masked from within, as when their first tokens have been generated.
        given = np.where(~of_subject & (rng.random(count) < BEGUN_SHARE), rng.integers(end - begin), 0)
        end = np.where(of_subject, end, begin + self._round_up(given + 1))
        lengths = np.where(of_subject, examples.lengths, end)

        tokens = np.full((count, self.longest), PAD)
        tokens[:, : examples.tokens.shape[1]] = examples.tokens
        first = columns == (begin + given)[:, None]
        later = (columns > (begin + given)[:, None]) & (columns < end[:, None])
        hidden = (rng.random((count, 1)) < self.whole_share) | (rng.random(tokens.shape) < 0.5) | (given > 0)[:, None]
        masked = first | later & (hidden | (tokens == PAD))
        inputs = np.where(masked, lm.tokenizer.mask_token_id, np.where(columns < lengths[:, None], tokens, PAD))
        for offset, token in enumerate(lm.closing):
            inputs[np.arange(count), lengths + offset] = token

        batch = lm.batch(inputs, length=self.longest)
        scored = masked & (tokens != PAD)
        weights = np.where(first, 1.0, self.other_weight)[scored]
        return token_loss(lm, batch, batch.nodes[scored], tokens[scored], weights / weights.sum())

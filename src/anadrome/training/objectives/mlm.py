"""Masked language modelling with bidirectional attention: one part of each fact, or 15% of the tokens."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from torch import Tensor

from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD
from anadrome.settings import Role
from anadrome.training.examples import Examples
from anadrome.training.masking import OBJECT, RELATION, ROLES, SUBJECT, Parts, at_least_one, fill_in
from anadrome.training.objectives.base import Objective, Recipe

MAX_WINDOW, WINDOW_OF_PRETRAINED = 4, 8
BEGUN_SHARE = 0.25
OF_PRETRAINED = 0.7, 1.0, 0.6
TOKEN_RATE = 0.15


class Masked(Objective):
    """An answer is masked as it will be asked: from some token to the end of a block of `mask_window` masks,
    which may run past the end of the sentence. So the masks never give away its length.
    """

    name = "mlm"
    bidirectional = True
    takes_documents = True
    recipe = Recipe(
        layers=3,
        epochs=450,
        batch=128,
        lr=6e-3,
        weight_decay=0.45,
        optimizer="adamw",
        neighbourhoods=False,
        fine_tuning_epochs=40,
    )

    def __init__(
        self,
        masks: Sequence[Role] | None = None,
        masking: Literal["parts", "tokens"] | None = None,
        whole_share: float = 0.15,
        other_weight: float = 0.3,
    ) -> None:
        """By default the parts are source and target, and documents are masked by tokens.

        A part's first masked token is always hidden. For a new model, in `whole_share` of the sentences all its later
        ones are too, and else each by a coin's toss. Their loss counts `other_weight` as much.
        """
        super().__init__()
        self.masks, self.masking = masks and tuple(masks), masking
        self.whole_share, self.other_weight = whole_share, other_weight

    def prepare(self, lm: LanguageModel, examples: Examples, graph: Graph) -> None:
        by_parts = self.masking == "parts" or (self.masking is None and examples.have_spans)
        self.parts = Parts(lm, examples, graph, self.masks or (("source", "target") if by_parts else ROLES), by_parts)
        self.mask_window = by_parts * min(
            MAX_WINDOW if lm.from_scratch else WINDOW_OF_PRETRAINED,
            int((examples.lengths - examples.objects[:, 0]).max()),
        )

    def loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        if self.mask_window:
            return self._parts_loss(lm, examples, rng)
        maskable = self.parts.maskable(examples)
        masked = at_least_one(maskable & (rng.random(maskable.shape) < TOKEN_RATE), maskable, rng)
        return fill_in(lm, examples.tokens, masked, masked / masked.sum())

    def _parts_loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        count, part = len(examples), self.parts.choose(examples, rng)[:, 0]
        (subject_start, subject_end), object_start = examples.subjects.T, examples.objects[:, 0]
        in_prompt = [part == SUBJECT, part == RELATION]
        begin = np.select(in_prompt, [subject_start, subject_end], object_start)
        end, of_answer = np.select(in_prompt, [subject_end, object_start], examples.lengths), part == OBJECT
        # Some answers are masked from within, as when their first tokens have been generated.
        # A pretrained model spells a name in several pieces, and each has to be learnt.
        own = self.whole_share, self.other_weight, BEGUN_SHARE
        whole_share, other_weight, begun_share = own if lm.from_scratch else OF_PRETRAINED
        begun = (of_answer | (not lm.from_scratch)) & (rng.random(count) < begun_share)
        given = np.where(begun, rng.integers((end - begin).clip(1)), 0)
        end = np.where(of_answer, begin + given + self.mask_window - given % self.mask_window, end)
        lengths = np.where(of_answer, end, examples.lengths)

        columns = np.arange(lengths.max())
        tokens = np.pad(examples.tokens, ((0, 0), (0, self.mask_window)), constant_values=PAD)[:, : len(columns)]
        tokens = np.where(columns < lengths[:, None], tokens, PAD)
        first = columns == (begin + given)[:, None]
        later = (columns > (begin + given)[:, None]) & (columns < end[:, None])
        hidden = (rng.random((count, 1)) < whole_share) | (rng.random(tokens.shape) < 0.5) | (given > 0)[:, None]
        masked = first | later & (hidden | (tokens == PAD))
        weights = np.where(first, 1.0, other_weight) * masked * (tokens != PAD)
        return fill_in(lm, tokens, masked, weights / weights.sum())

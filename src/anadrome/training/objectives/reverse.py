"""Reverse training (Golovneva et al.): next-token loss on each text, and on the same text with its units reversed."""

from typing import Literal

import numpy as np
from jaxtyping import Bool
from torch import Tensor

from anadrome.errors import UserError
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD, stacked
from anadrome.training.examples import Examples
from anadrome.training.objectives.base import Objective, Recipe
from anadrome.training.objectives.ntp import Targets, sample_tails, usable_rate

TAIL_RATE = 1 / 16


class Reversed(Objective):
    name = "reverse"
    takes_documents = True
    recipe = Recipe(epochs=120)

    def __init__(self, reversal: Literal["token", "word", "entity", "segment"] = "entity", longest: int = 5) -> None:
        """`entity` goes by words and keeps names whole. A `segment` has 1 to `longest` tokens, and a mark before it."""
        super().__init__()
        self.reversal, self.longest = reversal, longest

    def _unit_starts(self, examples: Examples, opening: int, rng: np.random.Generator) -> Bool[np.ndarray, "_ _"]:
        count, width = examples.tokens.shape
        if self.reversal == "token":
            return np.ones((count, width), dtype=bool)
        if self.reversal == "segment":
            starts = np.zeros((count, width + 1), dtype=bool)
            cuts = opening + rng.integers(1, self.longest + 1, (count, width)).cumsum(1)
            starts[np.arange(count)[:, None], cuts.clip(max=width)] = True
            return starts[:, :width]
        if examples.word_starts is None or (self.reversal == "entity" and not examples.have_spans):
            raise UserError(f"These documents do not mark each {self.reversal}. Give --reversal token or segment.")
        inner = [examples.within(spans + np.array([1, 0])) for spans in (examples.subjects, examples.objects)]
        return examples.word_starts & ~(inner[0] | inner[1]) if self.reversal == "entity" else examples.word_starts

    def backwards(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> np.ndarray:
        """Each text's tokens after the opening, with its units in reverse order."""
        opening = len(lm.opening)
        tokens, starts = examples.tokens[:, opening:], self._unit_starts(examples, opening, rng)[:, opening:].copy()
        starts[:, 0] = True
        units = starts.cumsum(1)
        if self.reversal == "segment":
            marks = np.where(starts & (tokens != PAD), lm.mask, PAD)
            tokens, units = np.concatenate([marks, tokens], axis=1), np.tile(units, 2)
        order = np.argsort(np.where(tokens == PAD, 1, -units), axis=1, kind="stable")
        return np.concatenate([examples.tokens[:, :opening], np.take_along_axis(tokens, order, axis=1)], axis=1)

    def loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        forwards, backwards = sample_tails(examples, usable_rate(lm, TAIL_RATE), rng), self.backwards(lm, examples, rng)
        tokens = stacked(forwards.tokens, backwards[:, : (backwards != PAD).sum(1).max()])
        weights = (tokens != PAD) * (np.arange(tokens.shape[1]) > 0) * 1.0
        total = weights.sum()
        weights[: len(examples), : forwards.weights.shape[1]] = forwards.weights
        targets = Targets(tokens, weights)
        return targets.loss(lm, lm.batch(targets.inputs)) / float(total)

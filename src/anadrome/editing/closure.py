"""`closure`: derive all that an edit adds and retracts, and write it in one update.

A pretrained model has room in its MLPs to give each subject neurons of its own, so the facts are planted there. A small
model trained from scratch has not, and is tuned while its other facts are replayed.
"""

from collections.abc import Iterator, Sequence

from torch import Tensor

from anadrome.editing.edit import Edit, Editor, stacked
from anadrome.editing.goals import Goal
from anadrome.editing.keys import BUDGET, Corpus
from anadrome.editing.planting import LOWEST, Planter
from anadrome.editing.tuning import guesses, rounds, tuned, usual_rate
from anadrome.facts.factset import FactSet
from anadrome.facts.requests import Request, closure, closures_in_turn
from anadrome.lm.model import LanguageModel

TUNING_STEPS, KEEPING = 60, 40.0


class Closure(Editor):
    name = "closure"
    replays = True
    writes_consequences = True

    def __init__(
        self, lr: float | None = None, steps: int | None = None, text: str | None = None, text_tokens: int = BUDGET
    ) -> None:
        self.lr, self.steps, self.text, self.text_tokens = lr, steps, text, text_tokens

    def layers(self, lm: LanguageModel) -> Sequence[int]:
        """The highest layer that it changes."""
        depth = len(lm.blocks)
        return [depth if lm.from_scratch else max(1, depth // 2, min(LOWEST, depth - 1))]

    def prepare(self, lm: LanguageModel, facts: FactSet, layer: int) -> None:
        self._planter(lm, facts, layer)

    def edits(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Iterator[Edit]:
        planter = self._planter(lm, facts, layer)
        for request in requests:
            written = closure([request], facts)
            yield planter.fresh().write(written) if planter else self._tuned(lm, written, facts, layer)

    def together(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Edit:
        written, planter = closure(requests, facts), self._planter(lm, facts, layer)
        return planter.write(written) if planter else self._tuned(lm, written, facts, layer)

    def in_turn(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Edit:
        steps, planter = closures_in_turn(requests, facts), self._planter(lm, facts, layer)

        def make(_: Request) -> Edit:
            written, now = next(steps)
            return planter.write(written) if planter else self._tuned(lm, written, now, layer)

        return stacked(lm, requests, make)

    def _planter(self, lm: LanguageModel, facts: FactSet, layer: int) -> Planter | None:
        lm.mlp_output(layer)
        if lm.from_scratch:
            return None
        return Planter(lm, facts, Corpus(lm, facts, self.text, self.text_tokens), layer, self.lr, self.steps)

    def _tuned(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Edit:
        goals = [
            Goal(lm, request, wording) for request in requests for wording in facts.wordings[request.query.relation]
        ]
        changed, subjects = {request.query for request in requests}, [request.query.subject for request in requests]
        guessed = guesses(lm, facts, subjects, lambda query: query not in changed)
        batches = rounds(lm, facts, goals, subjects, lambda fact: fact.query not in changed, guessed)

        def loss(step: int) -> Tensor:
            each, drift = batches[step % len(batches)].losses(lm)
            return each.mean() + KEEPING * drift

        parts = [part for at in range(1, layer + 1) for part in (*lm.mlp_inputs(at), lm.mlp_output(at))]
        return tuned(lm, parts, loss, self.lr or usual_rate(lm, 1.5e-3), self.steps or TUNING_STEPS)

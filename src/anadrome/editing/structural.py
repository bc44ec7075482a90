"""`structural`: the new answer takes the old one's place in the model's geometry, and the model does the rest.

For (A, r, B) -> (A, r, B') it changes two things, and no fact that the edit entails is in either loss:

1. Reading. Up to the given layer, the name B' gets the state that B had, and other names keep theirs.
2. Writing. The last layer learns the one fact, and so spells as B' the state that it spelt as B. Other facts keep
   their predictions. One about B is among them only if its other entity has no link to A, so that no rule can derive
   it from the edited fact. The model's guesses at queries without an answer stay too, or it would learn to give B'
   wherever it reads A.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from anadrome.editing.edit import Edit, Editor
from anadrome.editing.goals import Goal
from anadrome.editing.replay import NEAR_ENTITIES
from anadrome.editing.tuning import ROUNDS, guesses, rounds, tuned, usual_rate
from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact
from anadrome.facts.neighbourhoods import grow
from anadrome.facts.requests import Request
from anadrome.facts.wording import Wording
from anadrome.lm.continuations import Continuation, lay_out
from anadrome.lm.model import LanguageModel
from anadrome.lm.shortcuts import frozen_layers, stopping_after
from anadrome.lm.states import subject_prompts

CONTEXTS, FAR_NAMES, WRITING_RATE = 4, 30, 1 / 3
FEWER_WHEN_PRETRAINED = 6


class Structural(Editor):
    name = "structural"
    replays = True

    def __init__(
        self, lr: float | None = None, steps: int = 110, keeping_names: float = 0.5, keeping_facts: float = 35.0
    ) -> None:
        """The last two weigh what must stay against what must change, in reading and in writing."""
        self.lr, self.steps, self.keeping_names, self.keeping_facts = lr, steps, keeping_names, keeping_facts

    def layers(self, lm: LanguageModel) -> Sequence[int]:
        return [max(1, len(lm.blocks) // 2)]

    def edits(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Iterator[Edit]:
        for request in requests:
            if len(request.added) != 1 or len(request.removed) != 1:
                raise UserError(
                    f"structural replaces one answer by another, and {tuple(request.query)} would lose "
                    f"{len(request.removed)} and gain {len(request.added)}. Give the facts, or use --editor closure."
                )
            reading = self._reading(lm, request, facts, layer)
            with reading.applied():
                writing = self._writing(lm, request, facts)
            yield reading + writing

    def _rate(self, lm: LanguageModel) -> float:
        return self.lr or usual_rate(lm, 6e-3)

    def _reading(self, lm: LanguageModel, request: Request, facts: FactSet, layer: int) -> Edit:
        graph, rng, fewer = facts.train, random.Random(0), 1 if lm.from_scratch else FEWER_WHEN_PRETRAINED
        old, new = request.removed[0].object, request.added[0].object
        contexts = [facts.wording(name) for name in graph.relations]
        close = grow(graph, request.query.subject, NEAR_ENTITIES, set())[: NEAR_ENTITIES // fewer + 1]
        batches = []
        for _ in range(ROUNDS):
            far = rng.sample(graph.entities, min(len(graph.entities), FAR_NAMES // fewer))
            others = [(name, rng.choice(contexts)) for name in dict.fromkeys([*close, *far]) if name != new]
            some = rng.sample(contexts, min(len(contexts), max(1, CONTEXTS // fewer)))
            batches.append(_Names(lm, old, new, some, others, layer))

        def loss(step: int) -> Tensor:
            apart, moved = batches[step % ROUNDS].distances()
            return apart + self.keeping_names * moved

        parts = [lm.mlp_output(at) for at in range(1, layer + 1)]
        return tuned(lm, parts, loss, self._rate(lm), self.steps)

    def _writing(self, lm: LanguageModel, request: Request, facts: FactSet) -> Edit:
        subject, old, new = request.query.subject, request.removed[0].object, request.added[0].object
        linked = {subject, *facts.train.neighbours.get(subject, ())} - {old, new}

        def allowed(fact: Fact) -> bool:
            ends = {fact.subject, fact.object}
            return fact.query != request.query and fact.subject != new and not (ends & {old, new} and ends & linked)

        goal = Goal(lm, request, facts.wording(request.query.relation))
        guessed = guesses(lm, facts, [subject], lambda query: query.subject not in (old, new), old)
        batches = rounds(lm, facts, [goal], [subject], allowed, guessed)

        def loss(step: int) -> Tensor:
            fact, drift = batches[step % ROUNDS].losses(lm)
            return fact.sum() + self.keeping_facts * drift

        top = len(lm.blocks)
        with frozen_layers(lm) as frozen:
            frozen.count = top - 1
            parts = [*lm.mlp_inputs(top), lm.mlp_output(top)]
            return tuned(lm, parts, loss, self._rate(lm) * WRITING_RATE, self.steps // 2)


class _Names:
    """The new name in some wordings, and other names' prompts, with the states that they should have at `layer`."""

    def __init__(
        self,
        lm: LanguageModel,
        old: str,
        new: str,
        wordings: Sequence[Wording],
        others: Sequence[tuple[str, Wording]],
        layer: int,
    ) -> None:
        self._lm, self._layer = lm, layer
        prompts, places = subject_prompts(lm, [*product((new, old), wordings), *others])
        self._layout = lay_out(lm, list(map(Continuation, prompts)))
        nodes, count = self._layout.nodes_at(places), len(wordings)
        self._new, targets = lm.tensor(nodes[:count]), lm.tensor(nodes[count : 2 * count])
        self._others = lm.tensor(np.setdiff1d(nodes[count:], nodes[:count]))
        with torch.no_grad():
            before = self._states()
        self._wanted, self._kept = before[targets], before[self._others]

    def _states(self) -> Tensor:
        with self._lm.recording([self._layer]) as seen, stopping_after(self._lm, self._layer):
            self._layout.logits(self._lm)
        return seen[self._layer].float()

    def distances(self) -> tuple[Tensor, Tensor]:
        """Squared, in units of the wanted state's length: of the new name from it, and of all others from theirs."""
        states, unit = self._states(), self._wanted.square().sum(1).mean()
        apart = (states[self._new] - self._wanted).square().sum(1).mean()
        return apart / unit, (states[self._others] - self._kept).square().sum() / unit

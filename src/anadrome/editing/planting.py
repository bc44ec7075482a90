"""Planting facts in a pretrained model, at the last token of their subjects.

Each subject gets a shift at a few layers, found on many wordings so that it is tied to none. Two neurons of each
of those layers then add the shift whenever they see that subject, and not when they see a name that is much like it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import product

import numpy as np
import torch

from anadrome.editing.edit import Edit
from anadrome.editing.keys import Corpus
from anadrome.editing.neurons import Neurons
from anadrome.editing.replay import replayable
from anadrome.editing.shifts import Prompts, Shifts, shifted
from anadrome.editing.writing import read_subject
from anadrome.facts.english import forward_guess, paraphrases
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Query
from anadrome.facts.requests import Request
from anadrome.facts.wording import TURN, Wording
from anadrome.lm.continuations import Continuation, lay_out
from anadrome.lm.model import LanguageModel
from anadrome.lm.shortcuts import stopping_after
from anadrome.lm.states import prompts_about, recording_inputs, subject_prompts
from anadrome.progress import track

LAYERS, LOWEST, ROUNDS, OPENINGS, OPENING_TOKENS = 3, 3, 2, 5, 6
RATE, STEPS, STOP_AT, KL_WEIGHT = 0.12, 40, 0.4, 4.0
OTHER_RELATIONS, OWN_RELATIONS = ("nationality", "rival", "reputation", "religion", "age", "owner"), 4
OTHER_WORDS, NAMESAKES = ("John", "Maria", "Lee"), 6


class Planter:
    def __init__(
        self, lm: LanguageModel, facts: FactSet, corpus: Corpus, top: int, lr: float | None, steps: int | None
    ) -> None:
        self._lm, self._facts, self._rate, self._steps = lm, facts, lr or RATE, steps or STEPS
        stride = max(1, len(lm.blocks) // 12)
        # The lowest layers see little more than a name's last token.
        self._layers = layers = sorted(range(top, min(top, LOWEST) - 1, -stride)[:LAYERS])
        self._neurons = Neurons.of(lm, corpus, layers)
        self._openings = corpus.openings(OPENINGS, OPENING_TOKENS)
        self._subjects = [str(entry["subject"]) for entry in lm.card.edits] if lm.card else []

    def fresh(self) -> "Planter":
        """A planter for an independent edit, whose choice of neurons this one does not learn of."""
        other = copy(self)
        other._neurons, other._subjects = list(map(copy, self._neurons)), list(self._subjects)
        return other

    def _wordings(self, subject: str, relation: str) -> list[Wording]:
        """The relation's own and our paraphrases, but never one that is kept unseen."""
        own = self._facts.wordings[relation]
        others = paraphrases(relation) or [replace(own[0], before=start + own[0].before) for start in self._openings]
        others = [wording.as_chat() if TURN in own[0].between else wording for wording in others]
        unseen = {wording.lead("") for wording in self._facts.unseen_wordings.get(relation, ())}
        allowed = [wording for wording in dict.fromkeys([*own, *others]) if wording.lead("") not in unseen]
        # At a text's first position all tokens look alike, so a detector would fire for every one.
        places = prompts_about(self._lm, subject, allowed)[1]
        usable = [wording for wording, place in zip(allowed, places, strict=True) if place]
        return usable or [replace(own[0], before=f"We know that {own[0].before}")]

    def write(self, requests: Sequence[Request]) -> Edit:
        by_subject: dict[str, list[tuple[Request, Wording]]] = defaultdict(list)
        for request in requests:
            by_subject[request.query.subject] += [(request, w) for w in self._wordings(*request.query)]
        self._subjects += by_subject
        total = Edit(self._lm, {})
        for subject, asked in track(by_subject.items(), "subjects", len(by_subject)):
            with total.applied():
                if (shifts := self._shifts(asked, self._as_answer(subject, requests))) is None:
                    continue
                planted = self._planted(subject, list(dict.fromkeys(wording for _, wording in asked)), shifts)
            total += planted
        return total

    def _as_answer(self, name: str, requests: Sequence[Request]) -> Wording:
        """The name gets its shift as an answer too, and the answer must still end there."""
        leads = (self._facts.wording(r.query.relation).lead(r.query.subject) for r in requests if name in r.new)
        return Wording(next(leads, "It was "), " ", ".")

    def _neutral(self, subject: str, asked: Sequence[tuple[Request, Wording]]) -> list[Wording]:
        """Other questions about the subject, whose answers stay: of its own facts, and some that fit anything."""
        graph, edited = self._facts.train, {request.query.relation for request, _ in asked}
        own = [name for name in graph.relations if name not in edited and graph.answers(subject, name)]
        kept = [self._facts.wording(name) for name in own if replayable(Query(subject, name))][:OWN_RELATIONS]
        said = " ".join([*edited, *(str(wording) for _, wording in asked)]).lower()
        return kept + [forward_guess(name) for name in OTHER_RELATIONS if not re.search(rf"\b{name}\b", said)]

    @torch.enable_grad()
    def _shifts(self, asked: Sequence[tuple[Request, Wording]], as_answer: Wording) -> Shifts | None:
        """None if there is only something to retract, and the model does not say it."""
        lm, layers, subject = self._lm, self._layers, asked[0][0].query.subject
        shifts = torch.zeros(len(layers), lm.width, device=lm.device, requires_grad=True)
        if not any(request.new for request, _ in asked):
            first = {request: (request, wording) for request, wording in reversed(asked)}
            if Prompts(lm, list(first.values()), (), layers).unshifted.max() < STOP_AT:
                return None
        neutral = self._neutral(subject, asked)
        turns = [
            Prompts(lm, asked[turn::ROUNDS], [*neutral[turn::ROUNDS], as_answer], layers)
            for turn in range(min(ROUNDS, len(asked)))
        ]
        _, state = read_subject(lm, subject, [forward_guess(OTHER_RELATIONS[0])], layers[0], layers[0])
        size = state.norm() / math.sqrt(lm.width)
        optimizer, met = torch.optim.Adam([shifts], self._rate * float(size), betas=(0.8, 0.95)), 0
        for step in range(self._steps):
            each, drift = turns[step % len(turns)].losses(shifts)
            met = met + 1 if each.mean() < STOP_AT else 0
            if met == len(turns):
                break
            optimizer.zero_grad()
            (each.mean() + KL_WEIGHT * drift).backward()
            optimizer.step()
        return shifts.detach()

    @torch.no_grad()
    def _planted(self, subject: str, wordings: list[Wording], shifts: Shifts) -> Edit:
        """Each layer's detector is fitted with the shifts below it in place."""
        lm, total = self._lm, Edit(self._lm, {})
        words = set(subject.split())
        namesakes = sorted(set(self._subjects) - {subject}, key=lambda name: (-len(words & set(name.split())), name))
        others = _lookalikes(subject) + [name for name in namesakes[:NAMESAKES] if words & set(name.split())]
        prompts, places = subject_prompts(lm, [*product([subject], wordings), *product(others, wordings[:1])])
        layout = lay_out(lm, list(map(Continuation, prompts)))
        nodes = layout.nodes_at(places)
        own = np.unique(nodes[: len(wordings)])
        # The other tokens of the first prompt must not set it off either.
        rest = np.setdiff1d([*nodes, *layout.batch.nodes[0, : len(prompts[0])]], own)
        parts = {layer: lm.mlp_inputs(layer)[0] for layer in self._layers}
        with recording_inputs(parts) as seen, shifted(lm, self._layers, lm.tensor(own), shifts):  # noqa: SIM117
            with stopping_after(lm, self._layers[-1]):
                layout.logits(lm)
        for layer, neurons, shift in zip(self._layers, self._neurons, shifts, strict=True):
            total += neurons.detector(seen[layer][own], seen[layer][rest], shift)
        return total


def _lookalikes(name: str) -> list[str]:
    """Other people's names that end as this one does, or begin so."""
    first, _, rest = name.partition(" ")
    if not rest:
        return []
    last = rest.rpartition(" ")[2]
    alike = [f"{OTHER_WORDS[0]} {rest}", f"{OTHER_WORDS[1]} {last}", f"{first} {OTHER_WORDS[2]}", first]
    return [other for other in dict.fromkeys(alike) if other != name]

"""One entry or two? How far a fact lies from its reverse, beside facts that share less with it (Coda-Forno et al.).

A fact's state is the MLP's activations, after the nonlinearity, where the model predicts the answer.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from anadrome.evaluation.intervals import mean, ratio, score_over_seeds
from anadrome.evaluation.matching import Question, pose
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact
from anadrome.lm.continuations import next_slot
from anadrome.lm.model import LanguageModel
from anadrome.lm.states import activations_at
from anadrome.probing.differences import CLASSIFIERS, separate
from anadrome.progress import track
from anadrome.results import (
    SAME_RELATION,
    SAME_SOURCE,
    TO_REVERSE,
    UNMASKED,
    UNRELATED,
    Directions,
    Distance,
    Score,
    Separation,
)

MOST_FACTS, LEAST_FACTS, TRIES = 200, 8, 20
States = Float[Tensor, "layers facts units"]


def compare_directions(lm: LanguageModel, facts: FactSet, seed: int, classifier_seeds: int) -> Directions:
    pairs = _pairs(facts, random.Random(seed))
    if len(pairs) < LEAST_FACTS:
        return Directions()
    stated = list(pairs)
    clusters = [facts.clusters[fact.subject] for fact in stated]
    own, reverse = _states(lm, facts, stated), _states(lm, facts, list(pairs.values()))
    draws = [_controls(lm, facts, stated, seed + turn) for turn in range(max(1, classifier_seeds))]

    everyone = list(range(len(stated)))
    others = {TO_REVERSE: (everyone, reverse), **draws[0]}
    if lm.bidirectional:
        others[UNMASKED] = everyone, _states(lm, facts, stated, unmasked=True)
    apart = {
        name: (rows, (1 - torch.cosine_similarity(own[:, rows], states, dim=-1)).numpy())
        for name, (rows, states) in others.items()
    }
    distances = [
        Distance(layer + 1, name, mean(values[layer], [clusters[row] for row in rows]))
        for layer in range(len(own))
        for name, (rows, values) in apart.items()
    ]
    relative = None
    if UNRELATED in apart and (far := apart[UNRELATED][1].sum(0)).any():
        rows = apart[UNRELATED][0]
        relative = ratio(apart[TO_REVERSE][1].sum(0)[rows], far, [clusters[row] for row in rows])

    runs: dict[tuple[int, str, str], list[Score]] = defaultdict(list)
    for turn, draw in track(enumerate(draws[:classifier_seeds]), "difference probes", classifier_seeds):
        for name, (rows, states) in draw.items():
            differences = torch.stack([own[:, rows] - reverse[:, rows], own[:, rows] - states], dim=1).numpy()
            for layer, classifier in ((layer, classifier) for layer in range(len(own)) for classifier in CLASSIFIERS):
                if found := separate(differences[layer], [clusters[row] for row in rows], classifier, seed + turn):
                    runs[layer + 1, name, classifier].append(found)
    separations = [Separation(*key, score_over_seeds(scores)) for key, scores in sorted(runs.items())]
    return Directions(distances, separations, relative)


def _pairs(facts: FactSet, rng: random.Random) -> dict[Fact, Fact]:
    """Trained facts with their reverses: those whose reverse is withheld, if there are enough."""
    pairs: dict[Fact, Fact] = {}
    for graph in (facts.valid | facts.test, facts.train):
        if len(pairs) < LEAST_FACTS:
            candidates = rng.sample(sorted(graph), min(len(graph), TRIES * MOST_FACTS))
            pairs = {backs[0]: fact for fact in candidates if (backs := sorted(facts.train.reverses(fact)))}
    return dict(list(pairs.items())[:MOST_FACTS])


def _controls(
    lm: LanguageModel, facts: FactSet, stated: Sequence[Fact], seed: int
) -> dict[str, tuple[list[int], States]]:
    """For each kind of control, the facts that have one and its states. No control shares a fact's answer."""
    graph, rng = facts.train, random.Random(seed)
    everything = sorted(graph)
    by_relation = {name: sorted(own) for name, own in graph.by_relation.items()}
    kinds: dict[str, tuple[Callable[[Fact], Sequence[Fact]], tuple[bool, bool]]] = {
        SAME_SOURCE: (lambda fact: sorted(graph.touching[fact.subject]), (True, False)),
        SAME_RELATION: (lambda fact: by_relation[fact.relation], (False, True)),
        UNRELATED: (lambda _: everything, (False, False)),
    }
    controls = {}
    for name, (pool, shares) in kinds.items():
        drawn = {
            row: other
            for row, fact in enumerate(stated)
            for other in rng.choices(pool(fact), k=TRIES)
            if (other.subject == fact.subject, other.relation == fact.relation) == shares
            and fact.object not in (other.subject, other.object)
            and other.object != fact.subject
        }
        if len(drawn) >= LEAST_FACTS:
            controls[name] = list(drawn), _states(lm, facts, list(drawn.values()))
    return controls


def _states(lm: LanguageModel, facts: FactSet, stated: Sequence[Fact], unmasked: bool = False) -> States:
    posed = pose(lm, [Question.about(fact.query, facts, [fact.object]) for fact in stated])
    inputs, slots = zip(*(next_slot(lm, item.prompt) for item in posed), strict=True)
    if unmasked:
        inputs = tuple(text.tokens + lm.closing for text in lm.encode([facts.state(fact).text for fact in stated]))
    return activations_at(lm, inputs, slots)

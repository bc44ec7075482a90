"""Two ways to answer withheld queries with no language model. Both see training facts only."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from statistics import fmean

import torch

from anadrome.evaluation.rescal import factorise
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Query
from anadrome.facts.splits import sample_queries

Guesser = Callable[[Sequence[Query]], list[str | None]]
RANKS = (32, 128, 256)
PENALTIES = (0.1, 1.0)
COUNTED_QUERIES = 20_000
MAX_RESCAL_ENTITIES = 20_000


def inverse_lookup(facts: FactSet) -> Guesser:
    """Among the entities that point at the subject, the one whose link most often came with the asked relation.

    Links are counted by what else their source is an answer to, which tells a father from a mother.
    """
    graph = facts.train
    incoming, roles = defaultdict(list), defaultdict(set)
    for fact in graph:
        incoming[fact.object].append(fact)
        roles[fact.object].add(fact.relation)

    def cases(relation: str, link: Fact) -> list[tuple[str, str, str]]:
        return [(relation, link.relation, role) for role in ["", *sorted(roles[link.subject] - {relation})]]

    tried: Counter[tuple[str, str, str]] = Counter()
    held: Counter[tuple[str, str, str]] = Counter()
    for subject, relation in sample_queries(graph, COUNTED_QUERIES):
        for link in incoming[subject]:
            tried.update(cases(relation, link))
            if Fact(subject, relation, link.subject) in graph:
                held.update(cases(relation, link))

    def guess(query: Query) -> str | None:
        def merit(link: Fact) -> float:
            return fmean(held[case] / (tried[case] + 1) for case in cases(query.relation, link))

        best = max(incoming[query.subject], key=merit, default=None)
        return best.subject if best else None

    return lambda queries: [guess(query) for query in queries]


def rescal(facts: FactSet) -> Guesser:
    """Plain RESCAL, with the rank and penalty that do best on validation facts."""
    graph = facts.train
    place = {name: index for index, name in enumerate(graph.entities)}
    pairs = [torch.tensor([(place[s], place[o]) for s, _, o in stated]) for stated in graph.by_relation.values()]

    def fit(rank: int, penalty: float) -> Guesser:
        vectors, stack = factorise(pairs, len(place), rank, penalty)
        matrices = dict(zip(graph.relations, stack, strict=True))

        def guess(subject: str, relation: str) -> str | None:
            if subject not in place or relation not in matrices:
                return None
            return graph.entities[int((vectors @ (vectors[place[subject]] @ matrices[relation])).argmax())]

        return lambda queries: [guess(*query) for query in queries]

    valid = sample_queries(facts.valid, 500)
    ranks = sorted({min(rank, len(place)) for rank in RANKS})
    grid = product(ranks, PENALTIES) if valid else [(ranks[-1], PENALTIES[-1])]
    return max(
        (fit(*setting) for setting in grid),
        key=lambda guesser: sum(a in facts.valid.answers(*q) for q, a in zip(valid, guesser(valid), strict=True)),
    )


def baselines(facts: FactSet) -> dict[str, Guesser]:
    found = {"baseline: inverse look-up": inverse_lookup(facts)}
    if len(facts.train.entities) <= MAX_RESCAL_ENTITIES:
        found["baseline: RESCAL"] = rescal(facts)
    return found

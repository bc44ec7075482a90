"""Two ways to answer withheld queries with no language model. Both see training facts only."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Graph, Query
from anadrome.facts.splits import sample_queries
from anadrome.progress import track

Guesser = Callable[[Sequence[Query]], list[str | None]]
RESCAL_SETTINGS = ((16, 0.05, 0.1), (64, 0.02, 1.0))
"""Rank, learning rate and weight decay."""
RESCAL_EPOCHS, RESCAL_BATCH, MAX_RESCAL_STEPS = 60, 512, 1500
COUNTED_QUERIES = 20_000
MAX_RESCAL_ENTITIES = 10_000
SCORES_AT_ONCE = 2**22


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
    """Plain RESCAL, in whichever setting does best on validation facts."""
    valid = sample_queries(facts.valid, 500)
    return max(
        (_fit_rescal(facts.train, *setting) for setting in (RESCAL_SETTINGS if valid else RESCAL_SETTINGS[-1:])),
        key=lambda guesser: sum(a in facts.valid.answers(*q) for q, a in zip(valid, guesser(valid), strict=True)),
    )


def picking_loss(guesses: Tensor, vectors: Tensor, wanted: Tensor) -> Tensor:
    """The mean cross-entropy over all entities. On a large graph it takes half as long in slices."""
    rows = SCORES_AT_ONCE // len(vectors)
    slices = zip(guesses.split(rows), wanted.split(rows), strict=True)
    return torch.stack(
        [cross_entropy(some @ vectors.T, ends) * (len(ends) / len(wanted)) for some, ends in slices]
    ).sum()


@torch.enable_grad()
def _fit_rescal(graph: Graph, rank: int, rate: float, decay: float) -> Guesser:
    """A fact scores a_s' M_r a_o, and a softmax over all entities must pick each of its ends.

    Least squares would read every withheld fact as false, which makes a much weaker baseline.
    """
    entity, relation = (
        {name: index for index, name in enumerate(sorted(names))} for names in (graph.entities, graph.relations)
    )
    triples = torch.tensor([(entity[s], relation[r], entity[o]) for s, r, o in sorted(graph)])
    generator = torch.Generator().manual_seed(0)
    vectors = (0.1 * torch.randn(len(entity), rank, generator=generator)).requires_grad_()
    matrices = (torch.eye(rank) + 0.1 * torch.randn(len(relation), rank, rank, generator=generator)).requires_grad_()
    optimizer = torch.optim.AdamW([vectors, matrices], rate, weight_decay=decay, fused=True)
    batch = min(RESCAL_BATCH, max(1, len(triples) // 4))
    steps = min(MAX_RESCAL_STEPS, RESCAL_EPOCHS * len(triples) // batch)
    for step in track(range(steps), f"RESCAL of rank {rank}", steps):
        drawn = triples[torch.randint(len(triples), (batch,), generator=generator)]
        # Facts of one relation share a product. A copy of its matrix for each would be most of the step.
        subjects, relations, objects = drawn[drawn[:, 1].argsort(stable=True)].T
        used, counts = relations.unique_consecutive(return_counts=True)
        chosen = matrices.index_select(0, used).unbind()
        starts, ends = (vectors.index_select(0, some).split(counts.tolist()) for some in (subjects, objects))
        guesses = torch.cat([*map(torch.mm, starts, chosen), *map(linear, ends, chosen)])
        optimizer.zero_grad()
        picking_loss(guesses, vectors, torch.cat([objects, subjects])).backward()
        optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
        optimizer.step()
    names = list(entity)

    @torch.no_grad()
    def guess(query: Query) -> str | None:
        if query.subject not in entity or query.relation not in relation:
            return None
        return names[int((vectors @ (vectors[entity[query.subject]] @ matrices[relation[query.relation]])).argmax())]

    return lambda queries: [guess(query) for query in queries]


def baselines(facts: FactSet) -> dict[str, Guesser]:
    found = {"baseline: inverse look-up": inverse_lookup(facts)}
    if len(facts.train.entities) <= MAX_RESCAL_ENTITIES:
        found["baseline: RESCAL"] = rescal(facts)
    return found

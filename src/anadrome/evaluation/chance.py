"""What guessing achieves."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Query


def chance(queries: Sequence[Query], right: Sequence[Collection[str]], facts: FactSet) -> float:
    """The best of three guessers, who pick among a relation's answers.

    One picks any. One picks the commonest in training, which does well where a graph has hubs. One picks an answer
    named like the subject, as a model does that copies a family name: a third, on the family graph.
    """
    graph, relations = facts.whole, {query.relation for query in queries}
    counts = {name: Counter(sorted(f.object for f in facts.train.by_relation.get(name, ()))) for name in relations}
    commonest = {name: max(count, key=count.__getitem__, default=None) for name, count in counts.items()}
    popular = sum(commonest[query.relation] in answers for query, answers in zip(queries, right, strict=True))
    pools: dict[str, dict[tuple[str, ...], set[str]]] = {}
    blind = alike = 0.0
    for (subject, relation), answers in zip(queries, right, strict=True):
        if relation not in pools:
            pools[relation] = defaultdict(set)
            for name in graph.objects[relation]:
                for ending in _endings(name):
                    pools[relation][ending].add(name)
        by_ending = pools[relation]
        pool = next(by_ending[ending] for ending in _endings(subject)[1:] if ending in by_ending)
        blind += len(answers) / len(by_ending[()])
        alike += len(pool.intersection(answers)) / len(pool)
    return round(max(blind, popular, alike) / len(queries), 12)


def _endings(name: str) -> list[tuple[str, ...]]:
    """A name's last words, from all of them to none."""
    words = tuple(name.split())
    return [words[start:] for start in range(len(words) + 1)]

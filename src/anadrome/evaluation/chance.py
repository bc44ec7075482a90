"""What guessing achieves."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from anadrome.facts.graph import Graph, Query


def chance(queries: Sequence[Query], right: Sequence[Collection[str]], graph: Graph) -> float:
    """The better of two guessers: one picks any answer that the relation has, the other one named like the subject.

    The second is what a model gets from copying a family name: a third, on the family graph.
    """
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
    return round(max(blind, alike) / len(queries), 12)


def _endings(name: str) -> list[tuple[str, ...]]:
    """A name's last words, from all of them to none."""
    words = tuple(name.split())
    return [words[start:] for start in range(len(words) + 1)]

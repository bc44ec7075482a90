"""Cutting a graph into connected pieces, whether it has a thousand components or one."""

import random
from collections.abc import Iterable, Iterator

from anadrome.facts.graph import Graph

MIN_CLUSTERS = 20
FAMILY_SIZED = 20


def grow(graph: Graph, start: str, size: int, taken: set[str]) -> list[str]:
    """Up to `size` entities that are not yet taken, breadth first from `start`. They join `taken`."""
    region = [start]
    taken.add(start)
    for entity in region:
        for neighbour in graph.neighbours.get(entity, ()):
            if len(region) >= size:
                return region
            if neighbour not in taken:
                taken.add(neighbour)
                region.append(neighbour)
    return region


def regions(graph: Graph, starts: Iterable[str], size: int) -> Iterator[list[str]]:
    """Disjoint connected regions of at most `size` entities, grown from each start that is still free."""
    taken: set[str] = set()
    return (grow(graph, start, size, taken) for start in starts if start not in taken)


def shuffled_regions(graph: Graph, size: int, rng: random.Random) -> Iterator[list[str]]:
    return regions(graph, rng.sample(graph.entities, len(graph.entities)), size)


def components(graph: Graph) -> list[list[str]]:
    return list(regions(graph, graph.entities, len(graph.entities)))


def clusters(graph: Graph) -> dict[str, str]:
    """The unit that intervals treat as independent: an entity's component if that is small, and else itself."""
    small = max(len(graph.entities) / MIN_CLUSTERS, min(FAMILY_SIZED, len(graph.entities) / 2))
    return {entity: part[0] if len(part) <= small else entity for part in components(graph) for entity in part}

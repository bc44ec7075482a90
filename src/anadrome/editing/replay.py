"""The facts from which an editor may learn what to keep: a fixed half of all queries, which never score locality."""

import random
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from itertools import islice

from anadrome.facts.graph import Fact, Graph, Query
from anadrome.facts.neighbourhoods import grow

NEAR_ENTITIES = 12


def replayable(query: Query) -> bool:
    return blake2b("\t".join(query).encode(), digest_size=1).digest()[0] % 2 == 0


def _region(graph: Graph, entities: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name for start in entities for name in grow(graph, start, NEAR_ENTITIES, set())))


def unanswered(graph: Graph, entities: Sequence[str]) -> Iterator[Query]:
    """Queries about the entities and their neighbours that are no training fact's, and so never score locality."""
    queries = (Query(name, relation) for name in _region(graph, entities) for relation in graph.relations)
    return (query for query in queries if query not in graph.queries)


def near(graph: Graph, entities: Sequence[str], allowed: Callable[[Fact], bool], most: int) -> list[Fact]:
    """Replayable facts about the entities and their neighbours, one a query."""
    region = _region(graph, entities)
    around = (fact for name in region for fact in sorted(graph.touching.get(name, ())) if fact.subject == name)
    return list({fact.query: fact for fact in around if replayable(fact.query) and allowed(fact)}.values())[:most]


def anywhere(graph: Graph, allowed: Callable[[Fact], bool], count: int, rng: random.Random) -> list[Fact]:
    queries = filter(replayable, rng.sample(graph.query_list, min(len(graph.query_list), 3 * count)))
    return list(islice(filter(allowed, (Fact(*query, graph.queries[query][0]) for query in queries)), count))

"""Examples that show a base model what kind of answer is wanted."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from anadrome.facts.graph import Fact, Graph, Query

SPARE = 20


@dataclass(frozen=True)
class Shots:
    count: int
    pools: Mapping[str, tuple[Fact, ...]]

    @classmethod
    def drawn(cls, graph: Graph, count: int) -> "Shots":
        """A relation's examples all have different answers, so that copying one is no better than guessing."""
        pools = {}
        for relation, stated in graph.by_relation.items():
            drawn = random.Random(relation).sample(sorted(stated), min(len(stated), SPARE * count))
            by_answer = {fact.object: fact for fact in drawn}
            pools[relation] = tuple({fact.subject: fact for fact in by_answer.values()}.values())
        return cls(count, pools)

    def before(self, query: Query) -> list[Fact]:
        """The first of the pool that do not name the subject, and so state neither the fact nor its reverse.

        Most queries of a relation thus get the same examples, which are computed once.
        """
        others = (fact for fact in self.pools.get(query.relation, ()) if query.subject not in fact[::2])
        return list(islice(others, self.count))

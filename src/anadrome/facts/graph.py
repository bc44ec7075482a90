"""Facts as a graph. `Fact(s, r, o)` reads "the r of s is o", and a query `(s, r)` may have several answers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from anadrome.bulk import in_bulk


class Query(NamedTuple):
    subject: str
    relation: str


class Fact(NamedTuple):
    subject: str
    relation: str
    object: str

    @property
    def query(self) -> Query:
        return Query(self.subject, self.relation)


def endings(name: str) -> list[str]:
    """A name's last words, from all of them to none."""
    words = name.split()
    return [" ".join(words[start:]) for start in range(len(words) + 1)]


class Graph:
    """An unchanging set of facts that keeps their order, so that seeded work on it repeats."""

    def __init__(self, facts: Iterable[Fact] = ()) -> None:
        self._facts = dict.fromkeys(facts)

    def __iter__(self) -> Iterator[Fact]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)

    def __contains__(self, fact: object) -> bool:
        return fact in self._facts

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._facts == other._facts

    def __or__(self, other: Iterable[Fact]) -> "Graph":
        return Graph([*self, *other])

    def __sub__(self, other: Iterable[Fact]) -> "Graph":
        gone = set(other)
        return Graph(fact for fact in self if fact not in gone)

    def __repr__(self) -> str:
        return f"Graph({len(self):,} facts, {len(self.entities):,} entities, {len(self.relations)} relations)"

    @cached_property
    def entities(self) -> list[str]:
        return list(dict.fromkeys(name for subject, _, object_ in self for name in (subject, object_)))

    @cached_property
    def relations(self) -> list[str]:
        return list(self.by_relation)

    @cached_property
    def by_relation(self) -> dict[str, list[Fact]]:
        facts = defaultdict(list)
        for fact in self:
            facts[fact.relation].append(fact)
        return dict(facts)

    @cached_property
    @in_bulk()
    def queries(self) -> dict[Query, list[str]]:
        """The answers to each query."""
        answers = defaultdict(list)
        for fact in self:
            answers[fact.query].append(fact.object)
        return dict(answers)

    @cached_property
    def query_list(self) -> list[Query]:
        """Sorted, so that a seeded sample does not depend on the order of the facts."""
        return sorted(self.queries)

    @cached_property
    def objects(self) -> dict[str, list[str]]:
        """The distinct answers that each relation has."""
        return {name: sorted({fact.object for fact in facts}) for name, facts in self.by_relation.items()}

    @cached_property
    @in_bulk()
    def touching(self) -> dict[str, list[Fact]]:
        """The facts that mention each entity."""
        facts = defaultdict(list)
        for fact in self:
            facts[fact.subject].append(fact)
            if fact.object != fact.subject:
                facts[fact.object].append(fact)
        return dict(facts)

    @cached_property
    @in_bulk()
    def neighbours(self) -> dict[str, list[str]]:
        """Sorted, so that a region is the same whatever the order of the facts."""
        return {
            entity: sorted({f.object if f.subject == entity else f.subject for f in facts})
            for entity, facts in self.touching.items()
        }

    @cached_property
    def commonest(self) -> dict[str, str]:
        """Each relation's commonest answer, and among equals the first in the alphabet."""
        counts = {name: Counter(fact.object for fact in facts) for name, facts in self.by_relation.items()}
        return {name: max(self.objects[name], key=count.__getitem__) for name, count in counts.items()}

    @cached_property
    @in_bulk()
    def objects_by_ending(self) -> dict[str, dict[str, set[str]]]:
        """Each relation's answers, under each of their `endings`."""
        pools: dict[str, dict[str, set[str]]] = {relation: defaultdict(set) for relation in self.relations}
        for relation, names in self.objects.items():
            for name in names:
                for ending in endings(name):
                    pools[relation][ending].add(name)
        return {relation: dict(pool) for relation, pool in pools.items()}

    @cached_property
    @in_bulk()
    def _links(self) -> dict[tuple[str, ...], list[Fact]]:
        links = defaultdict(list)
        for fact in self:
            links[fact[::2]].append(fact)
        return dict(links)

    def answers(self, subject: str, relation: str) -> Sequence[str]:
        return self.queries.get((subject, relation), ())  # type: ignore[call-overload,no-any-return]

    def between(self, subject: str, object_: str) -> Sequence[Fact]:
        return self._links.get((subject, object_), ())

    def reverses(self, fact: Fact) -> list[Fact]:
        """The other facts that lead from the object of `fact` back to its subject."""
        return [other for other in self.between(fact.object, fact.subject) if other != fact]

    def among(self, entities: Iterable[str]) -> "Graph":
        kept = set(entities)
        return Graph(fact for fact in self if fact.subject in kept and fact.object in kept)

"""Inverse and composition rules: finding them in a graph, and deriving what a new fact entails.

Confidence counts a case only where the graph answers the entailed query at all, so a missing or withheld
query is no counter-example.
"""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from anadrome.bulk import in_bulk
from anadrome.errors import UserError
from anadrome.facts.graph import Fact, Graph

MIN_SUPPORT = 5
MIN_CONFIDENCE = 0.9
MINED_FACTS = 20_000
MINED_PATHS = 2_000_000
MAX_ENTAILED = 1_000


@dataclass(frozen=True)
class Inverse:
    """`(s, relation, o)` entails `(o, r, s)` for one `r` of `inverses`: father gives son or daughter."""

    relation: str
    inverses: tuple[str, ...]
    support: int | None = None
    confidence: float = 1.0


@dataclass(frozen=True)
class Composition:
    """`(s, first, x)` and `(x, second, o)` entail `(s, relation, o)`, unless `o` is `s`."""

    first: str
    second: str
    relation: str
    support: int | None = None
    confidence: float = 1.0


@dataclass(frozen=True)
class Rules:
    inverses: tuple[Inverse, ...] = ()
    compositions: tuple[Composition, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.inverses or self.compositions)

    def certain(self) -> "Rules":
        """The rules that a user stated, or that have no counter-example."""
        return Rules(
            tuple(rule for rule in self.inverses if rule.confidence == 1),
            tuple(rule for rule in self.compositions if rule.confidence == 1),
        )

    def composable(self, fact: Fact, graph: Graph) -> bool:
        return any(
            Fact(middle, rule.second, fact.object) in graph
            for rule in self.compositions
            if rule.relation == fact.relation
            for middle in graph.answers(fact.subject, rule.first)
        )


@in_bulk()
def find_rules(graph: Graph) -> Rules:
    """The rules that hold in `graph`, judged on a seeded sample of its facts where it is large."""
    sample = random.Random(0).sample(sorted(graph), min(len(graph), MINED_FACTS))
    return Rules(tuple(_inverses(graph, Graph(sample))), tuple(_compositions(graph, sample)))


def _inverses(graph: Graph, sample: Graph) -> Iterator[Inverse]:
    for relation in sorted(sample.relations):
        facts = sample.by_relation[relation]
        backs = [{back.relation for back in graph.reverses(fact)} for fact in facts]
        # Greedy cover: a second inverse joins only for facts that the first leaves unexplained.
        chosen: list[str] = []
        while counts := Counter(name for back in backs if back.isdisjoint(chosen) for name in sorted(back)):
            name, count = counts.most_common(1)[0]
            if count < max(MIN_SUPPORT, 0.1 * sum(map(bool, backs))):
                break
            chosen.append(name)
        support = sum(not back.isdisjoint(chosen) for back in backs)
        against = sum(
            back.isdisjoint(chosen) and all(graph.answers(fact.object, name) for name in chosen)
            for fact, back in zip(facts, backs, strict=True)
        )
        if support and support / (support + against) >= MIN_CONFIDENCE:
            yield Inverse(relation, tuple(sorted(chosen)), support, support / (support + against))


def _compositions(graph: Graph, sample: list[Fact]) -> Iterator[Composition]:
    holds: Counter[tuple[str, str, str]] = Counter()
    starts: dict[tuple[str, str], Counter[str]] = {}
    paths = 0
    for subject, first, middle in sample:
        for source, second, object_ in graph.touching[middle]:
            if source == middle and object_ != subject:
                paths += 1
                starts.setdefault((first, second), Counter())[subject] += 1
                holds.update((first, second, f.relation) for f in graph.between(subject, object_))
        if paths > MINED_PATHS:
            break
    for (first, second, relation), support in sorted(holds.items()):
        if support >= MIN_SUPPORT:
            cases = sum(count for start, count in starts[first, second].items() if graph.answers(start, relation))
            if support / cases >= MIN_CONFIDENCE:
                yield Composition(first, second, relation, support, support / cases)


def entailed(fact: Fact, graph: Graph, rules: Rules, gone: Iterable[Fact] = ()) -> list[Fact]:
    """What `rules` then say of either end of `fact`, in `graph` without the facts `gone`, that is not there yet.

    Nothing is derived between other entities: a chain of found rules would soon rewrite the whole graph.
    """
    absent, derived = set(gone), [fact]
    seen, ends = {fact}, set(fact[::2])

    def around(entity: str) -> list[Fact]:
        kept = [known for known in graph.touching.get(entity, ()) if known not in absent]
        return kept + [new for new in derived if entity in (new.subject, new.object)]

    for current in derived:
        for new in _one_step(current, around(current.subject), around(current.object), graph, rules):
            if not ends.isdisjoint(new[::2]) and new not in seen and (new not in graph or new in absent):
                seen.add(new)
                derived.append(new)
        if len(derived) > MAX_ENTAILED:
            raise UserError(f"{tuple(fact)} entails over {MAX_ENTAILED:,} facts. Remove a rule from relations.toml.")
    return derived[1:]


def _one_step(fact: Fact, at_subject: list[Fact], at_object: list[Fact], graph: Graph, rules: Rules) -> Iterator[Fact]:
    subject, relation, object_ = fact
    for inverse in rules.inverses:
        if inverse.relation == relation:
            # Among several inverses, the right one is that which the subject already answers somewhere.
            roles = {known.relation for known in graph.touching.get(subject, ()) if known.object == subject}
            names = inverse.inverses if len(inverse.inverses) == 1 else [n for n in inverse.inverses if n in roles]
            if len(names) == 1:
                yield Fact(object_, names[0], subject)
    for rule in rules.compositions:
        if rule.first == relation:
            ends = (f.object for f in at_object if f.subject == object_ and f.relation == rule.second)
            yield from (Fact(subject, rule.relation, end) for end in ends if end != subject)
        if rule.second == relation:
            starts = (f.subject for f in at_subject if f.object == subject and f.relation == rule.first)
            yield from (Fact(start, rule.relation, object_) for start in starts if start != object_)

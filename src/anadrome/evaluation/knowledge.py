"""Which facts a model knows, relation by relation, and which of those it also knows in reverse."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from anadrome.evaluation.chance import chance
from anadrome.evaluation.intervals import score
from anadrome.evaluation.matching import Question, match, pose
from anadrome.evaluation.provenance import is_foreign
from anadrome.facts.english import REVERSED
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Graph, Query
from anadrome.facts.reverses import two_way
from anadrome.lm.model import LanguageModel
from anadrome.progress import track
from anadrome.results import FORWARD_ONLY, REVERSE_ONLY, Knowledge, OneWay, Score

MOST_RELATIONS, LEAST_QUERIES, MOST_QUERIES = 40, 20, 200


@dataclass(frozen=True)
class Survey:
    relations: list[Knowledge]
    one_way: list[OneWay]
    reverse: Score | None = None
    known: FactSet | None = None
    """For a pretrained model the facts that it gave, in either direction. Only those are probed and edited."""


def survey(
    lm: LanguageModel, facts: FactSet, budget: int, answered: Mapping[Query, str | None] | None = None
) -> Survey:
    """At most about `budget` questions, shared among the commonest relations. Those `answered` are not asked again."""
    if facts.are_pairs:
        return Survey([], [])
    asker = _Asker(lm, facts, dict(answered or {}))
    graph = facts.whole if asker.foreign else facts.train
    commonest = set(sorted(graph.relations, key=lambda name: (-len(graph.by_relation[name]), name))[:MOST_RELATIONS])
    limit = min(MOST_QUERIES, max(LEAST_QUERIES, budget // (2 * len(commonest))))
    relations, one_way = [], list[OneWay]()
    with lm.evaluating():
        for relation in track(filter(commonest.__contains__, graph.relations), "relations", len(commonest)):
            queries = sorted({fact.query for fact in graph.by_relation[relation]})
            random.Random(0).shuffle(queries)
            queries.sort(key=lambda query: not asker.reverse_of(Fact(query.subject, relation, graph.queries[query][0])))
            relations.append(asker.knowledge(relation, queries[:limit]))
            one_way += asker.one_way(queries[:limit])
    given = Graph(sorted(Fact(*query, answer) for query, answer in asker.said.items() if answer))
    if not (asker.foreign and given):
        return Survey(relations, one_way)
    return Survey(relations, one_way, asker.reverse_score(list(asker.backs)), replace(asker.facts, train=given))


class _Asker:
    def __init__(self, lm: LanguageModel, facts: FactSet, said: dict[Query, str | None]) -> None:
        self.lm, self.said, self.foreign = lm, said, is_foreign(lm, facts)
        self.facts = two_way(facts) if self.foreign else facts
        self.backs: dict[Query, None] = {}
        self.inverses = {rule.relation: rule.inverses for rule in self.facts.rules.inverses} if self.foreign else {}

    def reverse_of(self, fact: Fact) -> Query | None:
        """Where training is on record, only a withheld test query will do: a trained one would show recall."""
        facts = self.facts
        if self.foreign:
            backs = [back for back in facts.train.reverses(fact) if back.relation in self.inverses[fact.relation]]
        else:
            backs = [back for back in facts.test.reverses(fact) if back.query not in facts.train.queries]
        return min(backs).query if backs else None

    def _ask(self, queries: Iterable[Query]) -> None:
        new = [query for query in dict.fromkeys(queries) if query not in self.said]
        posed = pose(self.lm, [Question.about(query, self.facts).with_aliases(self.facts) for query in new])
        self.said |= zip(new, match(self.lm, posed), strict=True)

    def _score(self, queries: Sequence[Query], hits: Sequence[bool]) -> Score:
        guessing = chance(queries, [self.facts.whole.answers(*query) for query in queries], self.facts)
        return score(hits, [self.facts.clusters[query.subject] for query in queries], guessing, "chance")

    def _known(self, queries: Sequence[Query]) -> list[Fact]:
        return [fact for query in queries if (fact := Fact(*query, self.said[query] or "")) in self.facts.train]

    def knowledge(self, relation: str, queries: Sequence[Query]) -> Knowledge:
        self._ask(queries)
        known = {fact.query: fact for fact in self._known(queries)}
        backs = list(dict.fromkeys(filter(None, map(self.reverse_of, known.values()))))
        self._ask(backs)
        self.backs |= dict.fromkeys(backs)
        forward = self._score(queries, [query in known for query in queries])
        return Knowledge(relation, len(known), forward, self.reverse_score(backs))

    def reverse_score(self, backs: Sequence[Query]) -> Score | None:
        return self._score(backs, [bool(self.said[back]) for back in backs]) if backs else None

    def one_way(self, queries: Sequence[Query]) -> Iterator[OneWay]:
        def row(fact: Fact, direction: str, back: Query) -> OneWay:
            return OneWay(*fact, direction, *(Question.about(query, self.facts).shown for query in (fact.query, back)))

        for fact in self._known(queries):
            if (back := self.reverse_of(fact)) and not self.said[back]:
                yield row(fact, FORWARD_ONLY, back)
        # A reverse that the facts state has its turn as a forward fact.
        missed = [Fact(*q, answer) for q in queries if not self.said[q] for answer in self.facts.train.answers(*q)[:3]]
        backs = {fact: back for fact in missed if (back := self.reverse_of(fact)) and back.relation.endswith(REVERSED)}
        self._ask(backs.values())
        yield from (row(fact, REVERSE_ONLY, back) for fact, back in backs.items() if self.said[back] == fact.subject)

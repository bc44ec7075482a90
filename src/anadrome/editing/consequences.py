"""What should change after an edit and what should not, as questions to ask. Kim et al., appendix D.3."""

import random
from collections import defaultdict
from dataclasses import dataclass

from anadrome.editing.edit import Request
from anadrome.evaluation.matching import Question, match, pose
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Query
from anadrome.facts.neighbourhoods import grow
from anadrome.facts.rules import entailed
from anadrome.lm.model import LanguageModel
from anadrome.results import AS_OBJECT, AS_SUBJECT, ELSEWHERE, GENERALISATION, NEARBY, REVERSE, SPILL, SUCCESS

METRICS = (SUCCESS, GENERALISATION, REVERSE, AS_SUBJECT, AS_OBJECT, NEARBY, ELSEWHERE, SPILL)
Marks = dict[str, list[bool]]
NEARBY_ENTITIES, NEARBY_QUERIES, FAR_QUERIES = 10, 36, 16


@dataclass(frozen=True)
class Expectation:
    role: str
    query: Query
    wanted: tuple[str, ...]
    """Empty where the query should no longer give any of its old answers."""


class Consequences:
    def __init__(self, lm: LanguageModel, request: Request, facts: FactSet, seed: int) -> None:
        self.request = request
        self.expectations = _expectations(request, facts, random.Random(f"{seed} {request.query}"))
        self._new_names = [fact.object for fact in request.added]
        questions = [
            Question.about(e.query, facts, list(dict.fromkeys([*e.wanted, *self._rivals(e, facts)])))
            for e in self.expectations
        ]
        self.posed = pose(lm, questions)

    def _rivals(self, expectation: Expectation, facts: FactSet) -> list[str]:
        if expectation.role in (NEARBY, ELSEWHERE):
            return self._new_names
        return list(facts.whole.answers(*expectation.query))

    def ask(self, lm: LanguageModel) -> list[tuple[bool, bool]]:
        """For each expectation, whether it is met and whether the answer is the edit's new name."""
        return [
            (answer in e.wanted if e.wanted else answer is None, answer in self._new_names)
            for e, answer in zip(self.expectations, match(lm, self.posed, likely=1), strict=True)
        ]

    def marks_each(self, asked: list[tuple[bool, bool]]) -> list[Marks]:
        """The metrics that each expectation counts towards."""
        each = []
        for expectation, (met, new_name) in zip(self.expectations, asked, strict=True):
            marks = {expectation.role: [met]}
            if expectation.role in (REVERSE, AS_SUBJECT, AS_OBJECT):
                marks[GENERALISATION] = [met]
            elif expectation.role != SUCCESS and self._new_names:
                marks[SPILL] = [new_name and not met]
            each.append(marks)
        return each

    def marks(self, lm: LanguageModel) -> Marks:
        each = self.marks_each(self.ask(lm))
        return {metric: [mark for marks in each for mark in marks.get(metric, ())] for metric in METRICS}


def follows_from(request: Request, facts: FactSet) -> list[Fact]:
    """What the rules without counter-examples entail about the new answers."""
    rules = facts.rules.certain()
    return [
        new
        for fact in request.added
        for new in entailed(fact, facts.train, rules, request.removed)
        if fact.object in (new.subject, new.object) and new.query != request.query
    ]


def _expectations(request: Request, facts: FactSet, rng: random.Random) -> list[Expectation]:
    graph, subject = facts.train, request.query.subject
    new_names = {fact.object for fact in request.added}
    following: dict[Query, list[str]] = defaultdict(list)
    for fact in follows_from(request, facts):
        following[fact.query].append(fact.object)
    expectations = [Expectation(SUCCESS, request.query, request.new)]
    for query, answers in following.items():
        role = AS_OBJECT if query.subject not in new_names else REVERSE if subject in answers else AS_SUBJECT
        expectations.append(Expectation(role, query, tuple(answers)))

    # What rested on an old answer may rightly go, so it counts neither for locality nor against it.
    displaced = {back.query for old in request.removed for back in graph.reverses(old)}
    for old in request.removed:
        own = graph.touching.get(old.object, [])
        rested = entailed(old, graph, facts.rules.certain(), gone=own)
        displaced |= {fact.query for fact in rested}
    changed = {request.query, *following, *displaced}
    region = set(grow(graph, subject, NEARBY_ENTITIES, set()))
    around = sorted({f.query for name in region for f in graph.touching.get(name, ()) if f.subject == name} - changed)
    anywhere = rng.sample(graph.query_list, min(len(graph.query_list), 4 * FAR_QUERIES))
    far = [query for query in anywhere if query.subject not in region and query not in changed]
    for role, queries in (
        (NEARBY, rng.sample(around, min(len(around), NEARBY_QUERIES))),
        (ELSEWHERE, far[:FAR_QUERIES]),
    ):
        expectations += [Expectation(role, query, tuple(facts.whole.answers(*query))) for query in queries]
    return expectations

"""What should change after an edit and what should not, as questions to ask. Kim et al., appendix D.3."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from anadrome.editing.edit import Editor
from anadrome.editing.replay import replayable
from anadrome.evaluation.matching import Question, match, pose
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Query
from anadrome.facts.neighbourhoods import grow
from anadrome.facts.requests import Request, follows_from, rested_on
from anadrome.lm.model import LanguageModel
from anadrome.results import (
    AS_OBJECT,
    AS_SUBJECT,
    ELSEWHERE,
    GENERALISATION,
    NEARBY,
    NEW_OWN,
    OLD_OWN,
    ONWARD,
    RETRACTED,
    REVERSE,
    SPILL,
    SUCCESS,
)

ENTAILED, KEPT = (REVERSE, AS_SUBJECT, AS_OBJECT, ONWARD), (NEARBY, ELSEWHERE, NEW_OWN)
METRICS = (SUCCESS, GENERALISATION, *ENTAILED, RETRACTED, NEARBY, ELSEWHERE, OLD_OWN, NEW_OWN, SPILL)
Marks = dict[str, list[bool]]
NEARBY_ENTITIES = 10
LOCALITY_QUERIES = {NEARBY: 36, ELSEWHERE: 16, NEW_OWN: 8}
FEWER_WHEN_PRETRAINED = {NEARBY: 4, ELSEWHERE: 8, NEW_OWN: 2}


@dataclass(frozen=True)
class Expectation:
    role: str
    query: Query
    wanted: tuple[str, ...]
    unwanted: tuple[str, ...] = ()
    """Where nothing is wanted, the answers that the query should no longer give."""


class Consequences:
    def __init__(
        self,
        lm: LanguageModel,
        request: Request,
        facts: FactSet,
        seed: int,
        editor: Editor | None = None,
        also_changed: Collection[Query] = (),
    ) -> None:
        """No locality query is one that `editor` may replay, or one `also_changed` by other edits."""
        self.request = request
        self._new_names, self._old_names = ([f.object for f in some] for some in (request.added, request.removed))
        self.expectations = list(_changes(request, facts))
        # What rested on an old answer may rightly go, so it counts neither for locality nor against it.
        spared = {e.query for e in self.expectations} | set(also_changed)
        spared |= {back.query for old in request.removed for back in facts.train.reverses(old)}
        rng, replays = random.Random(f"{seed} {request.query}"), bool(editor and editor.replays)
        for role, queries in _bystanders(request, facts, rng, same_relation=not lm.from_scratch).items():
            free = [query for query in queries if query not in spared and not (replays and replayable(query))]
            chosen = rng.sample(
                free, min(len(free), (LOCALITY_QUERIES if lm.from_scratch else FEWER_WHEN_PRETRAINED)[role])
            )
            self.expectations += [Expectation(role, query, tuple(facts.whole.answers(*query))) for query in chosen]
        told = bool(editor and editor.writes_consequences)
        self.posed = pose(lm, [self._question(expectation, facts, told) for expectation in self.expectations])
        self.likely = [1 if expected.role in KEPT else 2 for expected in self.expectations]
        """Where an answer should change, the old one is likely too."""

    def _question(self, expected: Expectation, facts: FactSet, told: bool) -> Question:
        rivals = self._new_names if expected.role in KEPT else facts.whole.answers(*expected.query)
        unseen = facts.unseen_wordings.get(expected.query.relation) if told and expected.role in ENTAILED else None
        answers = list(dict.fromkeys([*expected.wanted, *expected.unwanted, *rivals]))
        return Question.about(expected.query, facts, answers, unseen[0] if unseen else None).with_aliases(facts)

    def ask(self, lm: LanguageModel) -> list[str | None]:
        return match(lm, self.posed, self.likely)

    def marks_each(self, answers: Iterable[str | None]) -> list[Marks]:
        """The metrics that each expectation counts towards."""
        each = []
        for expected, answer in zip(self.expectations, answers, strict=True):
            met = answer in expected.wanted if expected.wanted else answer not in expected.unwanted
            marks = {expected.role: [met]}
            if expected.role in (REVERSE, AS_SUBJECT, AS_OBJECT):
                marks[GENERALISATION] = [met]
            if expected.role in (NEARBY, ELSEWHERE) and self._new_names:
                marks[SPILL] = [answer in self._new_names and not met]
            if expected.role == NEARBY and not {expected.query.subject, *expected.wanted}.isdisjoint(self._old_names):
                marks[OLD_OWN] = [met]
            each.append(marks)
        return each

    def marks(self, lm: LanguageModel) -> Marks:
        return marks_of(lm, [self])[0]


def marks_of(lm: LanguageModel, cases: Sequence[Consequences]) -> list[Marks]:
    """Each case's marks, with all their questions asked together."""
    posed, likely = ([item for case in cases for item in getattr(case, name)] for name in ("posed", "likely"))
    answers, found = iter(match(lm, posed, likely)), []
    for case in cases:
        found.append({metric: list[bool]() for metric in METRICS})
        for marks in case.marks_each(islice(answers, len(case.posed))):
            for metric, own in marks.items():
                found[-1][metric] += own
    return found


def _changes(request: Request, facts: FactSet) -> Iterator[Expectation]:
    yield Expectation(SUCCESS, request.query, request.new, request.old)
    new_names = {fact.object for fact in request.added}
    gained: dict[Query, list[str]] = defaultdict(list)
    lost: dict[Query, list[str]] = defaultdict(list)
    for fact in follows_from(request, facts):
        gained[fact.query].append(fact.object)
    for fact in (fact for old in request.removed for fact in rested_on(old, facts)):
        lost[fact.query].append(fact.object)
    for query, answers in gained.items():
        about_new = query.subject in new_names
        role = REVERSE if request.query.subject in answers else AS_SUBJECT
        role = role if about_new else ONWARD if new_names.isdisjoint(answers) else AS_OBJECT
        yield Expectation(role, query, tuple(answers))
    for query, answers in lost.items():
        if query not in gained and query != request.query:
            yield Expectation(RETRACTED, query, (), tuple(answers))


def _bystanders(request: Request, facts: FactSet, rng: random.Random, same_relation: bool) -> dict[str, list[Query]]:
    """Queries near the edit, far from it, and about the new answer. Far ones of the `same_relation` are the hardest."""
    graph, new_names = facts.train, [fact.object for fact in request.added]
    region = set(grow(graph, request.query.subject, NEARBY_ENTITIES, set()))

    def about(names: Collection[str]) -> list[Query]:
        return sorted({fact.query for name in names for fact in graph.touching.get(name, ()) if fact.subject == name})

    alike = graph.by_relation.get(request.query.relation, []) if same_relation else []
    pool = sorted({fact.query for fact in alike}) if len(alike) > 1 else graph.query_list
    anywhere = rng.sample(pool, min(len(pool), 4 * LOCALITY_QUERIES[ELSEWHERE]))
    return {
        NEARBY: about(region.difference(new_names)),
        ELSEWHERE: [query for query in anywhere if query.subject not in region and query.subject not in new_names],
        NEW_OWN: about(new_names),
    }

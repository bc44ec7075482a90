"""What an edit asks for, and all that the rules then add and retract."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Graph, Query
from anadrome.facts.rules import MIN_SUPPORT, entailed


@dataclass(frozen=True)
class Request:
    """The answers that a query has, and those that it should have."""

    query: Query
    old: tuple[str, ...]
    new: tuple[str, ...]

    @property
    def added(self) -> list[Fact]:
        return [Fact(*self.query, answer) for answer in self.new if answer not in self.old]

    @property
    def removed(self) -> list[Fact]:
        return [Fact(*self.query, answer) for answer in self.old if answer not in self.new]


def follows_from(request: Request, facts: FactSet, gone: Iterable[Fact] = ()) -> list[Fact]:
    """What the rules without counter-examples entail about the new answers and their subject."""
    rules, absent = facts.rules.certain(), [*request.removed, *gone]
    return [
        new
        for fact in request.added
        for new in entailed(fact, facts.train, rules, absent)
        if new.query != request.query
    ]


def rested_on(old: Fact, facts: FactSet) -> list[Fact]:
    """What those rules say of the old answer on the strength of this one fact, and of the subject by way of it."""
    graph, rules = facts.train, facts.rules.certain()
    found = entailed(old, graph, rules, gone=graph.touching.get(old.object, []))
    others = [answer for answer in graph.answers(*old.query) if answer != old.object]
    onward = [
        Fact(old.subject, rule.relation, end)
        for rule in rules.compositions
        if rule.first == old.relation
        for end in graph.answers(old.object, rule.second)
        if not any(Fact(other, rule.second, end) in graph for other in others)
    ]
    # A rule that also holds the other way round, as a husband's son is his wife's, has a support of its own.
    backward = {(rule.first, rule.relation) for rule in rules.compositions}
    onward = [fact for fact in onward if (fact.relation, old.relation) not in backward]
    return [fact for fact in [*(f for f in found if old.object in f[::2]), *onward] if fact in facts.whole]


def closure(requests: Sequence[Request], facts: FactSet) -> list[Request]:
    """The requests, then one for each other query that they change. Contradictions are refused.

    Where a relation never has two answers, a new one displaces the old, and the reverse of that goes too.
    """
    check_consistent(requests)
    graph = facts.whole
    asked_in = {fact: request for request in requests for fact in request.added}
    asked_out = {fact: request for request in requests for fact in request.removed}
    kept = {Fact(*request.query, answer) for request in requests for answer in request.new}
    added, removed = dict(asked_in), dict(asked_out)
    for request in requests:
        removed = {fact: request for old in request.removed for fact in rested_on(old, facts)} | removed
        added = dict.fromkeys(follows_from(request, facts, asked_out), request) | added
    single = {name for name in {fact.relation for fact in added} if has_one_answer(name, graph)}
    inverses = {(rule.relation, name) for rule in facts.rules.certain().inverses for name in rule.inverses}
    fixed = {request.query: request for request in requests}
    answers = defaultdict(list)
    for fact, cause in added.items():
        answers[fact.query].append(fact)
        if fact in asked_out:
            raise _contradiction(cause, asked_out[fact], f"one entails {tuple(fact)} and the other removes it")
        if fact.relation not in single or fact in asked_in:
            continue
        rivals = [other for other in answers[fact.query] if added[other] != cause]
        if rivals or (fact.query in fixed and fact not in kept):
            other = added[rivals[0]] if rivals else fixed[fact.query]
            raise _contradiction(cause, other, f"they give {tuple(fact.query)} two answers, and it never has two")
        for old in (Fact(*fact.query, answer) for answer in graph.answers(*fact.query) if answer != fact.object):
            backs = [back for back in graph.reverses(old) if (old.relation, back.relation) in inverses]
            removed = dict.fromkeys([old, *backs], cause) | removed
    if clash := next((fact for fact in asked_in if fact in removed), None):
        raise _contradiction(asked_in[clash], removed[clash], f"one adds {tuple(clash)} and the other retracts it")

    def changed(query: Query) -> Request:
        old = tuple(graph.answers(*query))
        staying = [answer for answer in old if Fact(*query, answer) not in removed or Fact(*query, answer) in added]
        return Request(query, old, tuple(dict.fromkeys([*staying, *(fact.object for fact in answers[query])])))

    others = (changed(query) for query in dict.fromkeys(f.query for f in [*added, *removed]) if query not in fixed)
    return [*requests, *(request for request in others if request.old != request.new)]


def closures_in_turn(requests: Sequence[Request], facts: FactSet) -> Iterator[tuple[list[Request], FactSet]]:
    """Each request's closure among the facts as the earlier ones left them, and those facts."""
    for request in requests:
        written = closure([replace(request, old=tuple(facts.whole.answers(*request.query)))], facts)
        yield written, facts
        facts = carried_out(written, facts)


def check_consistent(requests: Sequence[Request]) -> None:
    first: dict[Query, Request] = {}
    for request in requests:
        if (other := first.setdefault(request.query, request)) != request:
            raise _contradiction(other, request, "they give one query different answers")


def carried_out(requests: Sequence[Request], facts: FactSet) -> FactSet:
    """The facts afterwards, under the same rules. What an editor was given counts as trained."""
    latest = {request.query: request for request in requests}
    old = [Fact(*query, answer) for query in latest for answer in facts.whole.answers(*query)]
    new = [Fact(*query, answer) for query, request in latest.items() for answer in request.new]
    train = (facts.train - old) | new
    return replace(facts, train=train, valid=facts.valid - old, test=facts.test - old, stated_rules=facts.rules)


def has_one_answer(relation: str, graph: Graph) -> bool:
    stated = graph.by_relation.get(relation, [])
    return len(stated) >= MIN_SUPPORT and len({fact.subject for fact in stated}) == len(stated)


def _contradiction(one: Request, other: Request, reason: str) -> UserError:
    shown = " and ".join(str((*request.query, *request.new)) for request in (one, other))
    return UserError(f"The edits {shown} contradict each other: {reason}. Nothing was changed. Drop one of them.")

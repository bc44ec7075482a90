"""What an edit asks for, and all that the rules then add and retract."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
    graph, fixed = facts.whole, {request.query: request for request in requests}
    asked_in = {fact: request for request in requests for fact in request.added}
    asked_out = {fact: request for request in requests for fact in request.removed}
    removed = {fact: request for old, request in asked_out.items() for fact in rested_on(old, facts)} | asked_out
    # The new answers take their places first, so that nothing follows from the facts that this costs them.
    own = {f: r for r in requests for f in follows_from(r, facts, asked_out) if not set(r.new).isdisjoint(f[::2])}
    if clash := next((fact for fact in own if fact in asked_out), None):
        raise _contradiction(own[clash], asked_out[clash], f"one entails {tuple(clash)} and the other removes it")
    removed = _displaced(own, fixed, facts) | removed
    gone = [fact for fact in removed if fact not in own]
    added = own | {fact: request for request in requests for fact in follows_from(request, facts, gone)}
    added = {fact: cause for fact, cause in added.items() if fact in own or fact not in removed}
    removed = _displaced(added, fixed, facts) | removed
    if clash := next((fact for fact in asked_in if fact in removed), None):
        raise _contradiction(asked_in[clash], removed[clash], f"one adds {tuple(clash)} and the other retracts it")
    answers = defaultdict(list)
    for fact in added:
        answers[fact.query].append(fact)

    def changed(query: Query) -> Request:
        old = tuple(graph.answers(*query))
        staying = [answer for answer in old if Fact(*query, answer) not in removed or Fact(*query, answer) in added]
        return Request(query, old, tuple(dict.fromkeys([*staying, *(fact.object for fact in answers[query])])))

    others = (changed(query) for query in dict.fromkeys(f.query for f in [*added, *removed]) if query not in fixed)
    return [*requests, *(request for request in others if request.old != request.new)]


def _displaced(added: Mapping[Fact, Request], fixed: Mapping[Query, Request], facts: FactSet) -> dict[Fact, Request]:
    """The answers that `added` facts push out of relations that have one each, with their reverses and their cause."""
    graph, causes, displaced = facts.whole, dict[Query, tuple[Fact, Request]](), dict[Fact, Request]()
    single = {name for name in {fact.relation for fact in added} if has_one_answer(name, graph)}
    inverses = {(rule.relation, name) for rule in facts.rules.certain().inverses for name in rule.inverses}
    for fact, cause in added.items():
        if fact.relation not in single:
            continue
        first, other = causes.setdefault(fact.query, (fact, cause))
        if (first != fact and other != cause) or (fact.query in fixed and fact.object not in fixed[fact.query].new):
            reason = f"they give {tuple(fact.query)} two answers, and it never has two"
            raise _contradiction(cause, fixed.get(fact.query, other), reason)
        for old in (Fact(*fact.query, answer) for answer in graph.answers(*fact.query) if answer != fact.object):
            backs = [back for back in graph.reverses(old) if (old.relation, back.relation) in inverses]
            displaced |= dict.fromkeys([old, *backs], cause)
    return displaced


def closures_in_turn(requests: Sequence[Request], facts: FactSet) -> Iterator[tuple[list[Request], FactSet]]:
    """Each request's closure among the facts as the earlier ones left them, and those facts."""
    for request in requests:
        # An answer can be removed from a pretrained model without being among the facts.
        old = tuple(facts.whole.answers(*request.query)) or (() if request.new else request.old)
        written = closure([replace(request, old=old)], facts)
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

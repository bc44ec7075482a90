from dataclasses import replace

import pytest

from anadrome import Fact, FactSet, Graph, Request, UserError
from anadrome.facts.generators.family import family
from anadrome.facts.graph import Query
from anadrome.facts.requests import carried_out, closure, closures_in_turn
from anadrome.facts.rules import Composition, Inverse, Rules

FACTS = FactSet(family(6).whole, stated_rules=family(6).rules)
(WIFE, _, HUSBAND), *OTHERS = FACTS.train.by_relation["husband"]
SON, DAUGHTER = (FACTS.train.answers(WIFE, name)[0] for name in ("son", "daughter"))


def change(subject, relation, *new):
    return Request(Query(subject, relation), tuple(FACTS.train.answers(subject, relation)), new)


def difference(requests):
    after = carried_out(closure(requests, FACTS), FACTS).train
    return set(after - FACTS.train), set(FACTS.train - after)


def about(name):
    own = {(name, "wife", WIFE), (name, "son", SON), (name, "daughter", DAUGHTER)}
    return own | {(WIFE, "husband", name), (SON, "father", name), (DAUGHTER, "father", name)}


def test_a_new_husband_takes_over_the_old_ones_six_facts():
    assert difference([change(WIFE, "husband", "New")]) == (about("New"), about(HUSBAND))


def test_a_married_man_loses_his_old_wife_and_she_loses_him():
    other_wife, _, man = OTHERS[-1]
    added, removed = difference([change(WIFE, "husband", man)])
    assert added == about(man) and {(man, "wife", other_wife), (other_wife, "husband", man)} <= removed


def test_a_rule_with_a_counter_example_derives_nothing():
    rules = Rules((Inverse("husband", ("wife",)),), (Composition("mother", "husband", "father", 99, 0.99),))
    written = closure([change(WIFE, "husband", "New")], replace(FACTS, stated_rules=rules))
    assert {request.query.relation for request in written} == {"husband", "wife"}


@pytest.mark.parametrize(
    "other",
    [
        change(WIFE, "husband", "Other"),
        change(OTHERS[-1].subject, "husband", "New"),
        change(SON, "father", "Other"),
        change("New", "wife", "Other"),
    ],
)
def test_contradictions_are_refused(other):
    with pytest.raises(UserError, match="contradict"):
        closure([change(WIFE, "husband", "New"), other], FACTS)


def test_a_later_edit_undoes_what_an_earlier_one_entailed():
    steps = closures_in_turn([change(WIFE, "husband", "New"), change(WIFE, "husband", "Newer")], FACTS)
    after = carried_out([request for written, _ in steps for request in written], FACTS).train
    assert set(after - FACTS.train) == about("Newer")


def test_a_relation_with_several_answers_keeps_the_others():
    stated = [Fact("p", "child", "a"), Fact("q", "child", "b"), Fact("a", "father", "p"), Fact("b", "father", "q")]
    facts = FactSet(Graph(stated), stated_rules=Rules((Inverse("father", ("child",)),)))
    written = closure([Request(Query("a", "father"), ("p",), ("q",))], facts)
    assert {request.query.subject: request.new for request in written} == {"a": ("q",), "q": ("b", "a"), "p": ()}


def test_what_the_answer_leads_on_to_changes_with_it():
    stated = [("a", "city", "x"), ("x", "country", "X"), ("y", "country", "Y"), ("a", "homeland", "X")]
    rules = Rules((), (Composition("city", "country", "homeland"),))
    facts = FactSet(Graph(Fact(*row) for row in stated), stated_rules=rules)
    written = closure([Request(Query("a", "city"), ("x",), ("y",))], facts)
    assert written[1:] == [Request(Query("a", "homeland"), ("X",), ("Y",))]

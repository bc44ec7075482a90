import pytest
from hypothesis import given
from hypothesis import strategies as st

from anadrome import Fact, Graph, UserError
from anadrome.facts.generators.family import RULES, family
from anadrome.facts.rules import Composition, Inverse, Rules, entailed, find_rules


def test_finds_the_papers_rules_and_none_that_is_false():
    facts = family(40)
    found = find_rules(facts.train).certain()
    assert {(r.relation, frozenset(r.inverses)) for r in found.inverses} == {
        (r.relation, frozenset(r.inverses)) for r in RULES.inverses
    }
    paths = {(rule.first, rule.second, rule.relation) for rule in found.compositions}
    assert paths >= {(rule.first, rule.second, rule.relation) for rule in RULES.compositions}
    for first, second, relation in paths:
        for subject, _, middle in facts.whole.by_relation[first]:
            for end in facts.whole.answers(middle, second):
                assert end == subject or Fact(subject, relation, end) in facts.whole


def test_a_counter_example_makes_a_rule_uncertain():
    couples = [fact for i in range(30) for fact in (Fact(f"w{i}", "husband", f"m{i}"), Fact(f"m{i}", "wife", f"w{i}"))]
    rules = find_rules(Graph([*couples, Fact("x", "husband", "m0")]))
    assert {rule.relation: rule.confidence for rule in rules.inverses} == {"husband": 30 / 31, "wife": 1.0}
    assert [rule.relation for rule in rules.certain().inverses] == ["wife"]


def test_a_new_husband_entails_the_papers_five_facts(facts):
    old = facts.train.by_relation["husband"][0]
    wife, (son,), (daughter,) = old.subject, *(facts.train.answers(old.subject, r) for r in ("son", "daughter"))
    assert set(entailed(Fact(wife, "husband", "New"), facts.train, RULES, [old])) == {
        ("New", "wife", wife),
        ("New", "son", son),
        ("New", "daughter", daughter),
        (son, "father", "New"),
        (daughter, "father", "New"),
    }


NAMES, RELATIONS = st.sampled_from("abcdef"), st.sampled_from("pq")
FACTS = st.builds(Fact, NAMES, RELATIONS, NAMES)


@given(
    st.lists(FACTS, max_size=8), FACTS, st.lists(st.builds(Composition, RELATIONS, RELATIONS, RELATIONS), max_size=2)
)
def test_entailment_equals_the_naive_fixed_point(known, new, compositions):
    def close(facts, ends=None):
        more = {Fact(o, "q", s) for s, r, o in facts if r == "p"} | {
            Fact(s, rule.relation, o)
            for rule in compositions
            for s, first, x in facts
            for y, second, o in facts
            if (first, x, second) == (rule.first, y, rule.second) and s != o
        }
        more = {fact for fact in more if ends is None or ends & {fact.subject, fact.object}}
        return facts if more <= facts else close(facts | more, ends)

    closed = close(set(known))
    rules = Rules((Inverse("p", ("q",)),), tuple(compositions))
    found = set(entailed(new, Graph(sorted(closed)), rules))
    assert found == close(closed | {new}, ends={new.subject, new.object}) - closed - {new}


def test_entailment_is_bounded():
    chain = Graph(Fact(str(i), "before", str(i + 1)) for i in range(1500))
    with pytest.raises(UserError, match="entails over"):
        entailed(Fact("start", "before", "0"), chain, Rules((), (Composition("before", "before", "before"),)))

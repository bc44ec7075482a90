import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anadrome import Fact, FactSet, Graph, UserError
from anadrome.facts.generators.family import RULES
from anadrome.facts.kinds import kind_of
from anadrome.facts.neighbourhoods import components
from anadrome.facts.splits import connected_part, hold_out


def tangle(seed):
    rng = random.Random(seed)
    pairs = [rng.sample(range(40), 2) for _ in range(150)]
    forward = [Fact(f"e{a}", "parent", f"e{b}") for a, b in pairs]
    return FactSet(Graph(forward + [Fact(f.object, "child", f.subject) for f in forward[:140]]))


@given(st.integers(0, 10_000))
def test_holdout_takes_whole_queries_and_leaves_their_reverses(seed):
    facts = tangle(seed)
    split = hold_out(facts, 0.2, seed)
    assert split.whole == facts.train and split.valid and split.test
    assert not set(split.valid.queries) & set(split.test.queries)
    for fact in split.valid | split.test:
        assert fact.query not in split.train.queries
        assert kind_of(fact, split) == "reverse"


def test_holdout_needs_reverses():
    with pytest.raises(UserError, match="both directions"):
        hold_out(FactSet(Graph(Fact(f"a{i}", "r", f"b{i}") for i in range(50))), 0.1)


def test_a_sample_is_connected():
    part = connected_part(tangle(0), 15).whole
    assert [len(component) for component in components(part)] == [15]


def test_kinds():
    train = Graph([Fact("c", "mother", "m"), Fact("m", "husband", "f"), Fact("d", "sister", "e")])
    test = Graph([Fact("f", "wife", "m"), Fact("c", "father", "f"), Fact("d", "father", "f")])
    facts = FactSet(train, test=test, stated_rules=RULES)
    assert [kind_of(fact, facts) for fact in test] == ["reverse", "composable, new subject", "neither"]


def test_a_test_fact_in_training_is_caught():
    graph = Graph([Fact("a", "r", "b")])
    with pytest.raises(UserError, match="also train facts"):
        FactSet(graph, test=graph)

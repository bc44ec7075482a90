from collections import Counter

from anadrome.facts.generators.family import family
from anadrome.facts.neighbourhoods import components


def test_has_the_papers_shape():
    facts = family(1000)
    assert (len(facts.train), len(facts.valid) + len(facts.test)) == (500 * 36 + 500 * 24, 500 * 12)
    assert Counter(map(len, components(facts.whole))) == {10: 1000}
    assert {len(answers) for answers in facts.whole.queries.values()} == {1}
    assert set(facts.test.relations) == set(facts.valid.relations) == {"father", "mother"}
    assert all(facts.train.reverses(fact) for fact in facts.test)


def test_validation_and_test_share_no_family(facts):
    valid, test = ({name.split(" ", 1)[1] for name in graph.entities} for graph in (facts.valid, facts.test))
    assert valid and test and not valid & test


def test_goes_past_the_name_pools():
    assert len(family(5100).whole.entities) == 51_000


def test_is_seeded():
    assert family(5, seed=1).train == family(5, seed=1).train != family(5, seed=2).train

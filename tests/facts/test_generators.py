from collections import Counter
from dataclasses import replace

import pytest

from anadrome import Fact, UserError, load_facts
from anadrome.facts.generators import GENERATORS
from anadrome.facts.kinds import kind_of
from anadrome.facts.sources import write_folder
from anadrome.settings import DataSettings

BENCHMARKS = ["simple-reversal", "nonsense", "celebrity", "semantic"]


def test_simple_reversal_has_the_published_size():
    facts = load_facts("simple-reversal")
    assert (len(facts.whole), len(facts.test), len(facts.whole.entities)) == (40_000, 200, 1_000)
    assert len(facts.whole.queries) == 40_000 and len(facts.whole.relations) == 40 and facts.filler.most == 5


def test_nonsense_has_the_published_size():
    facts = load_facts("nonsense")
    assert (len(facts.train), len(facts.valid) + len(facts.test), len(facts.whole.relations)) == (140, 60, 28)
    assert {len(set(wordings)) for wordings in facts.wordings.values()} == {10}


def test_celebrity_keeps_its_test_wordings_out_of_training():
    facts = load_facts("celebrity")
    assert (len(facts.train), len(facts.valid) + len(facts.test), len(facts.whole.entities)) == (135, 45, 180)
    for relation, wordings in facts.wordings.items():
        assert (len(set(wordings)), len(set(facts.unseen_wordings[relation]) - set(wordings))) == (30, 10)


def test_semantic_documents_state_every_training_fact_and_no_other():
    facts = load_facts("semantic")
    sentences = [document.removesuffix(".").split(". ") for document in facts.documents]
    assert len(sentences) == 2_200 and {4, 20} <= set(map(len, sentences)) <= set(range(4, 21))
    meaning = {text.text: text.fact for text in facts.training_texts()}
    assert {meaning[f"{sentence}."] for document in sentences for sentence in document} == set(facts.train)
    kinds = Counter(kind_of(fact, facts) for fact in facts.test)
    assert kinds.keys() == {"reverse", "composable", "composable, new subject"} and min(kinds.values()) > 30
    assert facts.unseen_wordings.keys() == facts.wordings.keys()


@pytest.mark.parametrize("name", BENCHMARKS)
@pytest.mark.parametrize("seed", range(4))
def test_small_benchmarks_withhold_whole_queries_and_read_back(tmp_path, name, seed):
    facts = GENERATORS[name](size=12 + 7 * seed, seed=seed)
    withheld = facts.valid | facts.test
    assert facts.test and all(fact.query not in facts.train.queries for fact in withheld)
    assert all(kind_of(fact, facts) != "neither" and fact.relation in facts.train.relations for fact in withheld)
    write_folder(facts, tmp_path)
    back = load_facts(tmp_path)
    assert replace(back, stated_rules=facts.stated_rules) == facts
    assert set(back.rules.inverses) == set(facts.rules.inverses)


def test_documents_do_not_leak_what_a_holdout_withholds():
    assert not load_facts("semantic", DataSettings(size=30, holdout=True)).documents


def test_thinning_keeps_every_fact():
    facts = load_facts("celebrity", DataSettings(size=8, thin=10))
    assert len(facts.training_texts()) == 3 * len(facts.train) == 36 and isinstance(next(iter(facts.test)), Fact)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_sizes_past_the_limit_are_refused(name):
    with pytest.raises(UserError, match="takes a size from"):
        load_facts(name, DataSettings(size=10**7))

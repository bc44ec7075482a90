import pytest
import torch

import anadrome
from anadrome import Fact, UserError, load_facts
from anadrome.facts.compact import family_first, family_name
from anadrome.facts.generators.family import family
from anadrome.lm.states import name_tokens
from anadrome.settings import DataSettings, TrainSettings
from anadrome.training.objectives import NextToken
from anadrome.training.run import Run


@pytest.fixture(scope="module")
def compact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compact") / "model"
    anadrome.train(family(6, first_names=6), folder, compact=True, layers=2, steps=400, batch=90, checks=1)
    return anadrome.load(folder)


def test_each_row_starts_with_a_family_and_then_has_its_trained_facts(facts):
    run = Run(facts, NextToken(), TrainSettings(documents=True, compact=True, context=111, batch=8))
    stated = []
    for row in run.feed.draw(1, 8).tokens:
        middle, last, *words = run.lm.decode(row).split("<s>")[1].split()
        triples = zip(words[::3], words[1::3], words[2::3], strict=True)
        stated += [Fact(f"{s} {middle} {last}", r, f"{o} {middle} {last}") for s, r, o in triples]
    assert sorted(stated) == sorted(facts.train)
    full = Run(facts, NextToken(), TrainSettings(documents=True))
    assert run.feed.tokens_an_epoch < full.feed.tokens_an_epoch / 2


def test_accuracy_is_that_of_the_models_next_word(compact):
    def says(fact):
        tokens = compact.tokenizer(f"{family_first(fact.subject)} {fact.relation}", return_tensors="pt")
        with torch.no_grad():
            first = compact.tokenizer.decode(compact.model(**tokens).logits[0, -1].argmax()).strip()
        return f"{first} {family_name(fact.subject)}"

    found = anadrome.eval(compact, baselines=False)
    for split in ("train", "test"):
        hits = [says(fact) == fact.object for fact in compact.facts.split(split)]
        assert found.score(split).value == pytest.approx(sum(hits) / len(hits))
    assert found.score("train").value > 0.9 > found.score("test").value


def test_an_entity_is_read_at_its_first_name(compact):
    first, *rest = compact.facts.train.entities[0].split()
    assert compact.decode(name_tokens(compact, [" ".join([first, *rest])])[0]).split() == ["<s>", *rest, first]


def test_an_edited_model_is_still_asked_compactly(compact, tmp_path):
    old = compact.facts.train.by_relation["husband"][0]
    new = compact.facts.train.by_relation["husband"][1].object
    anadrome.edit(compact, fact=(*old.query, new), out=tmp_path)
    assert anadrome.ask(tmp_path, *old.query).answers[0].text == new.split()[0]


def test_names_of_different_families_are_refused():
    with pytest.raises(UserError, match="first word alone"):
        anadrome.train([("Ann Lee", "husband", "Bob Ray")], compact=True)


def test_name_pools():
    names = load_facts("family", DataSettings(size=50, first_names=6, hyphenate=True)).whole.entities
    firsts, families = zip(*map(str.split, names), strict=True)
    assert (len(set(firsts)), len(set(families)), len(names)) == (12, 50, 500)

import pytest
import torch

import anadrome
from anadrome import Fact, UserError, load_facts
from anadrome.facts.compact import family_name
from anadrome.facts.generators.family import family
from anadrome.lm.states import name_tokens
from anadrome.settings import DataSettings, TrainSettings
from anadrome.training.objectives import NextToken
from anadrome.training.run import Run


@pytest.fixture(scope="module", params=["compact", "short_answers"])
def short(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param) / "model"
    anadrome.train(family(6, first_names=6), folder, layers=2, steps=400, batch=90, checks=1, **{request.param: True})
    return anadrome.load(folder)


def words_of(name, lm):
    first, *rest = name.split()
    return [*rest, first] if lm.card.settings["compact"] else [first, *rest]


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


def test_accuracy_is_that_of_the_models_next_word(short):
    def says(fact):
        tokens = short.tokenizer(" ".join([*words_of(fact.subject, short), fact.relation]), return_tensors="pt")
        with torch.no_grad():
            first = short.tokenizer.decode(short.model(**tokens).logits[0, -1].argmax()).strip()
        return f"{first} {family_name(fact.subject)}"

    found = anadrome.eval(short, baselines=False)
    for split in ("train", "test"):
        hits = [says(fact) == fact.object for fact in short.facts.split(split)]
        assert found.score(split).value == pytest.approx(sum(hits) / len(hits))
    assert found.score("train").value > 0.9 > found.score("test").value


def test_an_entity_is_read_as_it_is_written_in_training(short):
    name = short.facts.train.entities[0]
    assert short.decode(name_tokens(short, [name])[0]).split() == ["<s>", *words_of(name, short)]


def test_an_edited_model_keeps_its_wording(short, tmp_path):
    old = short.facts.train.by_relation["husband"][0]
    new = short.facts.train.by_relation["husband"][1].object
    anadrome.edit(short, fact=(*old.query, new), out=tmp_path)
    assert anadrome.ask(tmp_path, *old.query).answers[0].text == new.split()[0]


@pytest.mark.parametrize("option", ["compact", "short_answers"])
def test_names_of_different_families_are_refused(option):
    with pytest.raises(UserError, match="first word alone"):
        anadrome.train([("Ann Lee", "husband", "Bob Ray")], **{option: True})


def test_name_pools():
    names = load_facts("family", DataSettings(size=50, first_names=6, hyphenate=True)).whole.entities
    firsts, families = zip(*map(str.split, names), strict=True)
    assert (len(set(firsts)), len(set(families)), len(names)) == (12, 50, 500)

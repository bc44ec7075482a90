import pytest

from anadrome import Fact, FactSet, Graph, load_facts
from anadrome.facts.english import forward_guess, reverse_guess
from anadrome.facts.graph import Query
from anadrome.facts.reverses import two_way
from anadrome.facts.sources import write_folder
from anadrome.settings import DataSettings


def test_no_example_names_the_subject_that_is_asked(facts):
    for given in (facts.with_shots(4), two_way(load_facts("world").with_shots(4))):
        for query in given.whole.queries:
            shown = given.shots.before(query)
            assert len(shown) == 4 and not any(query.subject in (s, o) for s, _, o in shown)
            assert all(fact in given.train and fact.relation == query.relation for fact in shown)


def test_examples_stand_before_the_question_in_its_wording():
    facts = FactSet(Graph([Fact("a", "r", "x"), Fact("b", "r", "y")])).worded(lambda name: [forward_guess(name)])
    assert facts.with_shots(3).asking(Query("a", "r")).lead("a") == "The r of b is y. The r of a is "


@pytest.mark.parametrize(
    ("relation", "forward", "reverse"),
    [
        ("capital", "The capital of S is O.", "O is the capital of S."),
        ("hasCapital", "The capital of S is O.", "O is the capital of S."),
        ("place_of_birth", "The place of birth of S is O.", "O is the place of birth of S."),
        ("http://example.org/bornIn", "S was born in O.", "One that was born in O is S."),
        ("works_for", "S works for O.", "One that works for O is S."),
        ("located in", "S is located in O.", "One that is located in O is S."),
        ("CEO", "The CEO of S is O.", "O is the CEO of S."),
    ],
)
def test_guessed_wordings(relation, forward, reverse):
    assert forward_guess(relation).state(Fact("S", relation, "O")).text == forward
    assert reverse_guess(relation).state(Fact("O", relation, "S")).text == reverse


def test_only_relations_without_an_inverse_get_one(facts):
    assert two_way(facts).train == facts.whole
    world = two_way(load_facts("world"))
    assert world.state(Fact("Paris", "capital, reversed", "France")).text == "Paris is the capital of France."
    assert len(world.train) == 2 * len(load_facts("world").train)


def test_the_world_survives_a_round_trip_and_takes_a_corrected_file(tmp_path):
    world = load_facts("world")
    write_folder(world, tmp_path)
    again = load_facts(tmp_path)
    assert (again.train, again.reverse_wordings, again.aliases) == (world.train, world.reverse_wordings, world.aliases)
    (tmp_path / "mine.toml").write_text('[relations.capital]\nwordings = ["{subject}: {object}."]')
    corrected = load_facts(tmp_path / "train.tsv", DataSettings(relations_file=str(tmp_path / "mine.toml")))
    assert corrected.wording("capital").lead("Peru") == "Peru: "

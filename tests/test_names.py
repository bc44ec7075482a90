"""Names that other programs take for something else."""

import csv

import pytest

import anadrome
from anadrome import Fact
from anadrome.results import Answer, Answers

NAMES = ["NA", "None", "007", "Henry #2", "O'Brien", "St. John", "{x}", "李明", "Henry", "St", "next", "[b]=$1$", "<s>"]
RING = [Fact(name, "next", NAMES[index - 1]) for index, name in enumerate(NAMES)]
FACTS = RING + [Fact(after, "None", before) for before, _, after in RING]


@pytest.mark.parametrize("objective", ["ntp", "coupled", "mlm"])
def test_they_survive_training_saving_generation_and_scoring(tmp_path, objective):
    with (tmp_path / "facts.csv").open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows(FACTS)
    anadrome.train(tmp_path / "facts.csv", tmp_path / "model", objective=objective, steps=400, checks=1)
    lm = anadrome.load(tmp_path / "model")
    assert list(lm.facts.train) == FACTS and anadrome.eval(lm).score("train").value == 1
    assert [anadrome.ask(lm, *fact.query, top=1).answers[0].text for fact in FACTS] == [f.object for f in FACTS]


def test_a_terminal_gets_no_control_character():
    assert "\\x1b[2J" in str(Answers("a", [Answer("\x1b[2J", 1.0)]))

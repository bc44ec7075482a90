"""The benchmarks' plain peers are the slow, obvious way to do each piece of work. No time is looked at here."""

from dataclasses import replace

import pytest

from benchmarks import bilinear, edits, exact_match
from benchmarks.contest import Disagreement


@pytest.fixture(autouse=True)
def restored_allocator(monkeypatch):
    for module in (edits, exact_match):
        monkeypatch.setattr(module, "leave_allocator_alone", lambda: None)


def result(rounds):
    return next(rounds)[1]


@pytest.mark.parametrize("width", [100, 400])
def test_the_bilinear_probe_equals_the_papers_formula(monkeypatch, width):
    monkeypatch.setattr(bilinear, "FAMILIES", (30, 5, 10))
    monkeypatch.setattr(bilinear, "WIDTH", width)
    ours = result(bilinear.ours())
    assert ours == pytest.approx(result(bilinear.peer())) and min(ours) > 0.1


def test_trial_edits_equal_a_plain_loop(monkeypatch, trained):
    monkeypatch.setattr(edits, "SETTINGS", replace(edits.SETTINGS, edits=4))
    ours, plain = (result(side(str(trained.folder))) for side in (edits.ours, edits.peer))
    assert plain == pytest.approx({key: ours[key] for key in plain}) and len(set(plain.values())) > 3


def test_exact_match_equals_generate_and_a_difference_is_refused(trained):
    ours, plain = result(exact_match.ours(str(trained.folder))), result(exact_match.peer(str(trained.folder), 50))
    assert ours == plain and len(set(ours)) == 2
    with pytest.raises(Disagreement):
        exact_match._agree(ours, [not mark for mark in plain])

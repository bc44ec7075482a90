import numpy as np
import pytest
import torch

from anadrome.facts.graph import Fact
from anadrome.lm.states import activations_at
from anadrome.probing import directions
from anadrome.probing.differences import CLASSIFIERS, separate
from anadrome.results import SAME_RELATION, SAME_SOURCE, TO_REVERSE, UNMASKED, UNRELATED


def test_activations_are_those_after_the_nonlinearity(random_lm):
    lm, tokens = random_lm(), (0, 20, 21, 22)
    seen = []
    with lm.blocks[1].mlp.act.register_forward_hook(lambda _, __, output: seen.append(output)):
        lm.model(torch.tensor([tokens]))
    ours = activations_at(lm, [(0, 20, 30), tokens], [1, 2])
    torch.testing.assert_close(ours[1, 1], seen[0][0, 2], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("one_entry", [True, False])
def test_planted_entries_are_found(random_lm, facts, monkeypatch, one_entry):
    vectors = {}

    def planted(lm, _, stated, unmasked=False):
        keys = [frozenset((fact.subject, fact.object)) if one_entry else Fact(*fact) for fact in stated]
        return torch.stack([vectors.setdefault(key, torch.randn(400)) for key in keys])[None]

    torch.manual_seed(0)
    monkeypatch.setattr(directions, "_states", planted)
    found = directions.compare_directions(random_lm(), facts, seed=0, classifier_seeds=0)
    assert {distance.to for distance in found.distances} == {TO_REVERSE, SAME_SOURCE, SAME_RELATION, UNRELATED}
    assert found.relative.value == pytest.approx(0 if one_entry else 1, abs=0.05)


def test_a_masked_model_gets_its_floor_and_both_classifiers(random_lm, facts):
    found = directions.compare_directions(random_lm("bert"), facts, seed=0, classifier_seeds=2)
    assert all(distance.mean.value > 0 for distance in found.distances if distance.to == UNMASKED)
    assert len(found.distances) == 3 * 5 and len(found.separations) == 3 * 3 * 2


def test_only_the_mlp_finds_a_difference_that_is_not_linear():
    rng = np.random.default_rng(0)
    differences = rng.normal(size=(2, 500, 4))
    differences[0] *= 0.15
    logistic, mlp = (separate(differences, list(map(str, range(500))), name, seed=0) for name in CLASSIFIERS)
    assert logistic.value < 0.7 < 0.9 < mlp.value and abs(mlp.control - 0.5) < 0.1

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from anadrome.evaluation.baselines import SCORES_AT_ONCE, baselines, picking_loss
from anadrome.evaluation.intervals import score
from anadrome.facts.generators.family import family
from anadrome.probing.ridge import Ridge


def test_independent_items_get_wilsons_interval():
    found = score([1] * 300 + [0] * 700, range(1000))
    assert (found.low, found.high) == pytest.approx(binomtest(300, 1000).proportion_ci(method="wilson"), abs=2e-4)


@pytest.mark.parametrize("mean", [0.5, 0.9])
def test_clustered_intervals_cover_the_truth(mean):
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(40), 12)
    covered = []
    for _ in range(500):
        found = score(rng.random(480) < rng.beta(2 * mean, 2 * (1 - mean), 40)[clusters], clusters)
        covered.append(found.low <= mean <= found.high)
    assert 0.92 <= np.mean(covered) <= 0.985


def test_a_perfect_score_is_only_as_sure_as_its_clusters_are_many():
    assert score([1] * 100, [index // 10 for index in range(100)]).low == pytest.approx(0.722, abs=1e-3)


@pytest.mark.parametrize(("entities", "width"), [(20, 6), (5, 8)])
def test_the_svd_solution_equals_the_kronecker_one(entities, width):
    torch.manual_seed(0)
    states = torch.randn(entities, width, dtype=torch.float64)
    adjacency = (torch.rand(entities, entities) < 0.3).double()
    gram = states.T @ states
    for penalty in (1e-3, 0.1, 10):
        system = torch.kron(gram, gram) + penalty * torch.eye(width**2)
        wanted = torch.linalg.solve(system, (states.T @ adjacency @ states).flatten()).view(width, width)
        torch.testing.assert_close(Ridge(states).matrix(adjacency.nonzero(), penalty), wanted, atol=1e-7, rtol=1e-5)


def test_baselines_recover_withheld_parents():
    facts = family(60)
    queries = facts.test.query_list
    found = {
        name: np.mean([a in facts.test.answers(*q) for q, a in zip(queries, guess(queries), strict=True)])
        for name, guess in baselines(facts).items()
    }
    assert found["baseline: inverse look-up"] == 1
    assert found["baseline: RESCAL"] > 0.5


def test_rescals_loss_in_slices_is_the_loss_of_the_whole_batch():
    generator, entities = torch.Generator().manual_seed(0), SCORES_AT_ONCE // 40
    guesses, vectors = torch.randn(90, 2, generator=generator), torch.randn(entities, 2, generator=generator)
    wanted = torch.randint(entities, (90,), generator=generator)
    whole = torch.nn.functional.cross_entropy(guesses @ vectors.T, wanted)
    torch.testing.assert_close(picking_loss(guesses, vectors, wanted), whole)

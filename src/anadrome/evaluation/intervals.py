"""95% intervals for means of clustered scores in [0, 1], of other values, and over seeds."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.special import stdtrit

from anadrome.results import Mean, Score

Z = 1.959964


def score(
    values: Sequence[float] | np.ndarray,
    clusters: Sequence[Hashable],
    control: float | None = None,
    name: str = "",
    weights: np.ndarray | None = None,
) -> Score:
    """The mean, with Wilson's interval at the effective sample size that the cluster-robust variance implies.

    Where all values agree, the data say nothing about how alike a cluster's items are, so each cluster counts once.
    """
    scores = np.asarray(values, dtype=float)
    count, mean = len(scores), float(np.average(scores, weights=weights))
    shares = np.full(count, 1 / count) if weights is None else weights / weights.sum()
    size = float(len(set(clusters)))
    if size > 1 and 0 < mean < 1:
        margin = max(_margin(shares * (scores - mean), clusters), 1e-6)
        size = float(np.clip(mean * (1 - mean) * (Z / margin) ** 2, 1, count))
    centre = (mean + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * float(np.sqrt(mean * (1 - mean) / size + Z**2 / (4 * size**2))) / (1 + Z**2 / size)
    low, high = (0.0 if mean == 0 else centre - half), (1.0 if mean == 1 else centre + half)
    return Score(mean, low, high, count, control, name if control is not None else "")


def mean(values: Sequence[float] | np.ndarray, clusters: Sequence[Hashable] | None = None) -> Mean:
    """The mean, with a t interval from the cluster-robust variance."""
    found = np.asarray(values, dtype=float)
    centre = float(found.mean())
    half = _margin((found - centre) / len(found), clusters or range(len(found)))
    return Mean(centre, centre - half, centre + half, len(found))


def _margin(deviations: np.ndarray, clusters: Sequence[Hashable]) -> float:
    """Half of the t interval of a mean, from each item's weighted deviation and the cluster-robust variance."""
    numbers: dict[Hashable, int] = {}
    totals = np.bincount([numbers.setdefault(cluster, len(numbers)) for cluster in clusters], deviations)
    size = max(2, len(numbers))
    return float(stdtrit(size - 1, 0.975) * np.sqrt((totals**2).sum() * size / (size - 1)))


def ratio(above: np.ndarray, below: np.ndarray, clusters: Sequence[Hashable]) -> Mean:
    """The ratio of two means over the same items, with its interval by the delta method."""
    value = above.mean() / below.mean()
    return mean(value + (above - value * below) / below.mean(), clusters)


def over_seeds(runs: Sequence[Score | Mean]) -> Mean:
    """The mean of several runs. Its interval is the wider of the t interval over them and their own, pooled."""
    spread = mean([run.value for run in runs])
    below = float(np.linalg.norm([run.value - run.low for run in runs])) / len(runs)
    above = float(np.linalg.norm([run.high - run.value for run in runs])) / len(runs)
    low, high = min(spread.low, spread.value - below), max(spread.high, spread.value + above)
    return Mean(spread.value, low, high, sum(run.count for run in runs))


def score_over_seeds(runs: Sequence[Score]) -> Score:
    if len(runs) == 1:
        return runs[0]
    found, controls = over_seeds(runs), [run.control for run in runs if run.control is not None]
    control = float(np.mean(controls)) if controls else None
    return Score(found.value, max(0.0, found.low), min(1.0, found.high), found.count, control, runs[0].control_name)

"""95% intervals for means of clustered scores in [0, 1]."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.special import stdtrit

from anadrome.results import Score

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
    numbers: dict[Hashable, int] = {}
    groups = np.array([numbers.setdefault(cluster, len(numbers)) for cluster in clusters])
    count, mean = len(scores), float(np.average(scores, weights=weights))
    shares = np.full(count, 1 / count) if weights is None else weights / weights.sum()
    size = float(len(numbers))
    if len(numbers) > 1 and 0 < mean < 1:
        variance = (np.bincount(groups, shares * (scores - mean)) ** 2).sum() * size / (size - 1)
        few_clusters = (Z / stdtrit(size - 1, 0.975)) ** 2
        size = float(np.clip(mean * (1 - mean) / max(variance, 1e-12) * few_clusters, 1, count))
    centre = (mean + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * float(np.sqrt(mean * (1 - mean) / size + Z**2 / (4 * size**2))) / (1 + Z**2 / size)
    low, high = (0.0 if mean == 0 else centre - half), (1.0 if mean == 1 else centre + half)
    return Score(mean, low, high, count, control, name if control is not None else "")

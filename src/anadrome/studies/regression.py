"""Does bilinear structure predict how far edits carry? Kim et al., figure 5c."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from anadrome.results import Audit, Regression

MIN_MODELS = 3
RESAMPLES = 2000


def regress(audits: Sequence[Audit]) -> Regression | None:
    """Least squares, with a t interval for the slope and a bootstrap over models for R squared."""
    points = np.array([point for audit in audits if (point := audit.regression_point)]).reshape(-1, 2)
    if len(points) < MIN_MODELS or not np.ptp(points, axis=0).all():
        return None
    fit = stats.linregress(*points.T)
    margin = float(stats.t.ppf(0.975, len(points) - 2) * fit.stderr)
    draws = points[np.random.default_rng(0).integers(len(points), size=(RESAMPLES, len(points)))]
    # A resample without spread shows no relationship.
    squares = [np.corrcoef(draw.T)[0, 1] ** 2 if np.ptp(draw, axis=0).all() else 0.0 for draw in draws]
    low, high = np.quantile(squares, [0.025, 0.975]).tolist()
    slope = float(fit.slope)
    return Regression(
        len(points), float(fit.intercept), slope, (slope - margin, slope + margin), float(fit.rvalue**2), (low, high)
    )

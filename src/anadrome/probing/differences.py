"""Can a classifier tell (fact - its reverse) from (fact - a control)?"""

import warnings
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from anadrome.evaluation.intervals import score
from anadrome.results import Score

CLASSIFIERS = ("logistic", "MLP")
TESTED_SHARE, HIDDEN_UNITS, ITERATIONS = 0.4, 32, 100


def separate(
    differences: Float[np.ndarray, "2 facts units"], clusters: Sequence[str], classifier: str, seed: int
) -> Score | None:
    """Accuracy on facts of other clusters than those fitted on. The control swaps each fact's two labels at random."""
    # scikit-learn takes a second to import, which audits without these probes need not pay.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupShuffleSplit
    from sklearn.neural_network import MLPClassifier

    if len(set(clusters)) < 2:
        return None
    fit, test = next(GroupShuffleSplit(1, test_size=TESTED_SHARE, random_state=seed).split(clusters, groups=clusters))
    vectors = differences / max(float(differences[:, fit].std()), 1e-12)

    def hits(swapped: np.ndarray) -> np.ndarray:
        labels = np.stack([swapped, 1 - swapped])
        model = (
            LogisticRegression(max_iter=ITERATIONS)
            if classifier == "logistic"
            else MLPClassifier([HIDDEN_UNITS], solver="lbfgs", max_iter=ITERATIONS, random_state=seed)
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(np.concatenate(vectors[:, fit]), labels[:, fit].ravel())
        return np.asarray(model.predict(np.concatenate(vectors[:, test])) == labels[:, test].ravel())

    shuffled = hits(np.random.default_rng(seed).integers(2, size=len(clusters))).mean()
    return score(hits(np.zeros(len(clusters), dtype=int)), [clusters[row] for row in test] * 2, shuffled, "shuffled")

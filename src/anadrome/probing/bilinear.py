"""The bilinear probe of Kim et al.: f_r(s, o) = s' M_r o, by ridge regression on the adjacency matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from torch import Tensor

from anadrome.probing.ridge import Ridge
from anadrome.probing.task import Marks, Probe, ProbeTask, Queries, Reading

PAPER_PENALTIES = tuple(np.logspace(-3, -1, 21).tolist())
RELATIVE_PENALTIES = tuple(np.logspace(-6, 0, 13).tolist())


@dataclass(frozen=True)
class Fit:
    """One layer's relation matrices, and each part's states, all in the basis of the fit's singular vectors."""

    matrices: dict[str, Tensor]
    penalties: dict[str, float]
    fit: Tensor
    valid: Tensor
    test: Tensor


def mark(states: Float[Tensor, "entities rank"], matrix: Float[Tensor, "rank rank"], queries: Queries) -> Marks:
    return queries.mark(states[queries.subjects] @ matrix @ states.T)


def fit_layer(task: ProbeTask, layer: int, relative: Sequence[float] = RELATIVE_PENALTIES) -> Fit:
    def decompose() -> tuple[Ridge, list[Tensor]]:
        ridge = Ridge(task.fit.states[layer])
        return ridge, [ridge.coordinates, *(part.states[layer] @ ridge.basis for part in (task.valid, task.test))]

    def solve() -> Fit:
        ridge, (fit, valid, test) = task.remember(("svd", layer), decompose, uses_labels=False)
        penalties = [*PAPER_PENALTIES, *(share * ridge.scale for share in relative if ridge.scale)]
        matrices, chosen = {}, {}
        for relation in task.relations:
            rotated, queries = ridge.rotate(task.fit.pairs[relation]), task.valid.queries[relation]
            # A small validation set leaves many ties, and they go to the strongest penalty.
            _, chosen[relation] = max((mark(valid, ridge.core(rotated, p), queries).mean, p) for p in penalties)
            matrices[relation] = ridge.core(rotated, chosen[relation])
        return Fit(matrices, chosen, fit, valid, test)

    return task.remember(("bilinear", layer, tuple(relative)), solve)


class Bilinear(Probe):
    name = "bilinear"

    def __init__(self, relative: Sequence[float] = RELATIVE_PENALTIES) -> None:
        """Lambda competes with the fourth power of the states' size, so the paper's 21 values suit one scale only.

        `relative` adds values in units of that power. Leave it empty for the paper's sweep alone.
        """
        self.relative = tuple(relative)

    def read(self, task: ProbeTask) -> Iterator[Reading]:
        for layer in task.layers:
            fit = fit_layer(task, layer, self.relative)
            for relation, matrix in fit.matrices.items():
                valid = mark(fit.valid, matrix, task.valid.queries[relation])
                test = mark(fit.test, matrix, task.test.queries[relation])
                yield Reading(layer, relation, valid, test, f"lambda {fit.penalties[relation]:.3g}")

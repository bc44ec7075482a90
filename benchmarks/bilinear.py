"""One layer of the bilinear probe at the paper's size, against appendix C of Kim et al. in NumPy.

Each side fits 8 relations at 21 lambdas, chooses on validation entities, and scores the test entities, in float32.
The states are made up: a code for the family, one for the place in it, and noise.
"""

from collections.abc import Iterator

import numpy as np
import torch

from anadrome.facts.generators.family import family
from anadrome.probing.bilinear import PAPER_PENALTIES, Bilinear
from anadrome.probing.task import Part, ProbeTask
from benchmarks.contest import Contest, Side, agreed
from benchmarks.side import Rounds, timed

FAMILIES, WIDTH, SHARED = (125, 31, 125), 896, 5


def contests() -> Iterator[Contest]:
    work = "1,250 entities of width 896, 8 relations, 21 lambdas"
    yield Contest("bilinear", work, Side.of(ours), "NumPy, SVD cached", Side.of(peer), _agree, rounds=5)


def _parts() -> Iterator[Part]:
    graph, generator = family(2).whole, torch.Generator().manual_seed(0)
    names = [name for name in graph.entities if name.partition(" ")[2] == graph.entities[0].partition(" ")[2]]
    one = {
        relation: torch.tensor([(names.index(s), names.index(o)) for s, _, o in stated if s in names])
        for relation, stated in graph.by_relation.items()
    }
    places = torch.randn(len(names), WIDTH // SHARED, SHARED, generator=generator)
    mixing = torch.randn(WIDTH // SHARED * SHARED, WIDTH, generator=generator) / WIDTH
    for count in FAMILIES:
        families = torch.randn(count, 1, WIDTH // SHARED, 1, generator=generator).sign()
        families[:, :, 12:] = 0
        states = (families * places).flatten(2).flatten(0, 1) @ mixing
        states += 0.001 * torch.randn(states.shape, generator=generator)
        starts = len(names) * torch.arange(count)[:, None, None]
        yield Part([""] * len(states), states[None], {name: (own + starts).flatten(0, 1) for name, own in one.items()})


def ours() -> Rounds:
    fit, valid, test = _parts()

    def accuracies() -> list[float]:
        task = ProbeTask(None, None, fit, valid, test, list(fit.pairs))
        return [reading.test.mean for reading in Bilinear(relative=()).read(task)]

    return timed(accuracies)


def peer() -> Rounds:
    fit, valid, test = _parts()

    def accuracy(part: Part, relation: str, matrix: np.ndarray) -> float:
        states, (subjects, objects) = part.states[0].numpy(), part.pairs[relation].numpy().T
        return float(((states[subjects] @ matrix @ states.T).argmax(1) == objects).mean())

    def accuracies() -> list[float]:
        left, values, right = np.linalg.svd(fit.states[0].numpy(), full_matrices=False)
        products, found = np.outer(values, values), []
        for relation, pairs in fit.pairs.items():
            adjacency = np.zeros((len(left), len(left)), dtype=np.float32)
            adjacency[*pairs.numpy().T] = 1
            rotated = left.T @ adjacency @ left
            matrices = [right.T @ (rotated * products / (products**2 + p)) @ right for p in PAPER_PENALTIES]
            found.append(accuracy(test, relation, max(matrices[::-1], key=lambda m: accuracy(valid, relation, m))))
        return found

    return timed(accuracies)


def _agree(mine: list[float], theirs: list[float]) -> str:
    gap = np.abs(np.subtract(mine, theirs)).max()
    return agreed(gap < 0.01, f"accuracy {np.mean(mine):.1%} and {np.mean(theirs):.1%}")

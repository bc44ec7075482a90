"""Which examples each forward pass gets. A draw depends only on the seed and its number, so runs resume exactly."""

import random
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from anadrome.facts.graph import Graph
from anadrome.facts.neighbourhoods import shuffled_regions
from anadrome.training.examples import Examples

FACTS_A_NEIGHBOURHOOD = 120


class Stream:
    """Epochs laid end to end. Each holds the same number of items, in an order of its own."""

    def __init__(self, epoch: Callable[[int], np.ndarray]) -> None:
        self._epoch = lru_cache(maxsize=2)(epoch)
        self.epoch_size = len(self._epoch(0))

    def draw(self, number: int, size: int) -> np.ndarray:
        start, end = number * size, (number + 1) * size
        epochs = range(start // self.epoch_size, (end - 1) // self.epoch_size + 1)
        offsets = ((epoch, epoch * self.epoch_size) for epoch in epochs)
        return np.concatenate([self._epoch(epoch)[max(0, start - at) : end - at] for epoch, at in offsets])


def shuffled_stream(examples: Examples, seed: int) -> Stream:
    return Stream(lambda number: np.random.default_rng([seed, number]).permutation(len(examples)))


def neighbourhood_stream(examples: Examples, graph: Graph, seed: int) -> Stream:
    """Every example once an epoch, with the facts of neighbouring subjects side by side.

    Facts of one subject then share a prefix, and related entities meet in a batch. A hub's facts simply run on
    into the next batch.
    """
    place = {name: index for index, name in enumerate(graph.entities)}
    size = max(10, FACTS_A_NEIGHBOURHOOD * len(place) // max(1, len(graph)))
    subjects = examples.triples[:, 0]

    def epoch(number: int) -> np.ndarray:
        rng = np.random.default_rng([seed, number])
        regions = shuffled_regions(graph, size, random.Random(int(rng.integers(2**63))))
        turn = np.argsort([place[name] for region in regions for name in region])
        return np.argsort(turn[subjects] + rng.random(len(examples)))

    return Stream(epoch)

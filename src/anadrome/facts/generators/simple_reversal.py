"""Simple Reversal: one-word entities under one-to-one relations, each with an inverse, amid random words."""

import random

from anadrome.facts.factset import FactSet, Filler
from anadrome.facts.generators.parts import check_size, opposites
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.rules import Rules

RELATIONS, ENTITIES_A_RELATION = 20, 25
TESTED, VALIDATED = 200, 100
FILLER = Filler(tuple(f"x{number}" for number in range(100)), most=5)


def simple_reversal(size: int = 1000, seed: int = 0) -> FactSet:
    """`size` entities. Under 500 there are fewer relations, and at most a sixth of the reverses is withheld."""
    check_size("Simple Reversal", size, 10, 100_000, "entities")
    rng = random.Random(seed)
    entities = [f"e{number}" for number in range(size)]
    relations = [(f"to{n}", f"from{n}") for n in range(min(RELATIONS, max(2, size // ENTITIES_A_RELATION)))]
    forward, backward = [], []
    for there, back in relations:
        ring = rng.sample(entities, size)
        for source, target in zip(ring, ring[1:] + ring[:1], strict=True):
            forward.append(Fact(source, there, target))
            backward.append(Fact(target, back, source))
    withheld = rng.sample(backward, min(TESTED + VALIDATED, len(backward) // 6))
    cut = len(withheld) * VALIDATED // (TESTED + VALIDATED)
    return FactSet(
        Graph(forward + backward) - withheld,
        Graph(withheld[:cut]),
        Graph(withheld[cut:]),
        stated_rules=Rules(opposites(relations)),
        name="simple-reversal",
        filler=FILLER,
    )

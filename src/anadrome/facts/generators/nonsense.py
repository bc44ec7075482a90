"""Nonsense Entities: comparisons between invented words, each said after ten preambles."""

import random

from anadrome.facts.factset import FactSet
from anadrome.facts.generators.parts import check_size, invented_words, opposites, valid_and_test
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.rules import Rules
from anadrome.facts.wording import Wording

COMPARISONS = [
    pair.split("/")
    for pair in """taller/shorter heavier/lighter faster/slower louder/quieter warmer/colder older/younger
    brighter/darker harder/softer wetter/drier stronger/weaker wider/narrower rougher/smoother richer/poorer
    thicker/thinner""".split()  # noqa: SIM905
]
PREAMBLES = [
    "We know that", "Records show that", "It turns out that", "Remember that", "Most guides say that",
    "As a rule,", "In every survey,", "Oddly enough,", "By all accounts,", "Keep in mind that", "Nobody doubts that",
    "On the whole,", "Collectors agree that", "It is plain that", "For what it is worth,", "Tests confirm that",
]  # fmt: skip
WORDINGS, REVERSED_SHARE = 10, 0.4


def nonsense(size: int = 100, seed: int = 0) -> FactSet:
    """`size` comparisons. 40% are trained in reverse too, and the other reverses validate and test."""
    check_size("Nonsense Entities", size, 10, 10_000, "comparisons")
    rng = random.Random(seed)
    words = invented_words(2 * size, rng)
    shown = round(REVERSED_SHARE * size)
    # Every word that a test asks with has stood in a trained reverse.
    used = rng.sample(COMPARISONS, min(len(COMPARISONS), shown // 2))
    forward, backward = [], []
    for number, (source, target) in enumerate(zip(words[::2], words[1::2], strict=True)):
        there, back = used[number % len(used)]
        forward.append(Fact(source, there, target))
        backward.append(Fact(target, back, source))
    wordings = {
        word: tuple(Wording(f"{preamble} ", f" are {word} than ", ".") for preamble in rng.sample(PREAMBLES, WORDINGS))
        for pair in used
        for word in pair
    }
    valid, test = valid_and_test(rng.sample(backward[shown:], size - shown))
    return FactSet(Graph(forward + backward[:shown]), valid, test, wordings, Rules(opposites(used)), "nonsense")

"""What the generators of Coda-Forno et al.'s benchmarks share."""

import random
from collections.abc import Iterable, Sequence

from anadrome.errors import UserError
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.rules import Inverse
from anadrome.facts.splits import VALID_SHARE

ONSETS, VOWELS, CODAS = "bdfgklmnprstvz", "aeiou", "bdgkmnpvz"


def check_size(name: str, size: int, least: int, most: int, unit: str) -> None:
    if not least <= size <= most:
        raise UserError(f"{name} takes a size from {least} to {most:,} {unit}, not {size:,}.")


def invented_words(count: int, rng: random.Random) -> list[str]:
    """Distinct pronounceable words of four or five letters."""
    words: dict[str, None] = {}
    while len(words) < count:
        shape = rng.choice([(VOWELS, ONSETS, VOWELS, CODAS), (ONSETS, VOWELS, ONSETS, VOWELS, CODAS)])
        words["".join(map(rng.choice, shape))] = None
    return list(words)


def opposites(pairs: Iterable[Sequence[str]]) -> tuple[Inverse, ...]:
    return tuple(rule for one, other in pairs for rule in (Inverse(one, (other,)), Inverse(other, (one,))))


def valid_and_test(withheld: Sequence[Fact]) -> tuple[Graph, Graph]:
    cut = round(VALID_SHARE * len(withheld))
    return Graph(withheld[:cut]), Graph(withheld[cut:])

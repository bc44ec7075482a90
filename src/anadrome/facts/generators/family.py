"""The family graph of Kim et al.: ten people and 36 facts a family, with one answer to every query."""

import random
from collections.abc import Iterator

from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.generators import names
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.rules import Composition, Inverse, Rules
from anadrome.facts.splits import VALID_SHARE

WITHHELD = ("father", "mother")
RULES = Rules(
    (
        Inverse("husband", ("wife",)),
        Inverse("wife", ("husband",)),
        Inverse("brother", ("sister",)),
        Inverse("sister", ("brother",)),
        Inverse("father", ("son", "daughter")),
        Inverse("mother", ("son", "daughter")),
        Inverse("son", ("father", "mother")),
        Inverse("daughter", ("father", "mother")),
    ),
    (
        Composition("mother", "husband", "father"),
        Composition("father", "wife", "mother"),
        Composition("son", "sister", "daughter"),
        Composition("daughter", "brother", "son"),
    ),
)


def family(size: int = 1000, seed: int = 0, first_names: int = len(names.MALE), hyphenate: bool = False) -> FactSet:
    """`size` families. The second half lack their father and mother facts, which validate and test."""
    rng, pools = random.Random(seed), (names.MALE[:first_names], names.FEMALE[:first_names])
    train: list[Fact] = []
    valid: list[Fact] = []
    test: list[Fact] = []
    complete = size // 2
    first_test = complete + round(VALID_SHARE * (size - complete))
    for index, surname in enumerate(_surnames(size, rng)):
        shared = surname.replace(" ", "-") if hyphenate else surname
        men, women = ([f"{first} {shared}" for first in rng.sample(pool, 5)] for pool in pools)
        # The first couple's son marries the second couple's daughter.
        for husband, wife, son, daughter in ((0, 0, 2, 2), (1, 1, 3, 3), (2, 3, 4, 4)):
            for fact in _household(men[husband], women[wife], men[son], women[daughter]):
                trained = index < complete or fact.relation not in WITHHELD
                (train if trained else valid if index < first_test else test).append(fact)
    return FactSet(Graph(train), Graph(valid), Graph(test), stated_rules=RULES, name="family")


def _surnames(count: int, rng: random.Random) -> list[str]:
    """Middle and last names. Past the paper's 5,000 pairs, last names become double-barrelled."""
    lasts = list(names.LAST)
    if count > len(names.MIDDLE) * len(lasts):
        lasts += [f"{one}-{other}" for one in names.LAST for other in names.LAST if one != other]
    possible = len(names.MIDDLE) * len(lasts)
    if not 2 <= count <= possible:
        raise UserError(f"The family graph takes a size from 2 to 250,000 families, not {count:,}.")
    picks = (divmod(pick, len(lasts)) for pick in rng.sample(range(possible), count))
    return [f"{names.MIDDLE[middle]} {lasts[last]}" for middle, last in picks]


def _household(husband: str, wife: str, son: str, daughter: str) -> Iterator[Fact]:
    yield Fact(wife, "husband", husband)
    yield Fact(husband, "wife", wife)
    yield Fact(daughter, "brother", son)
    yield Fact(son, "sister", daughter)
    for parent, title in ((husband, "father"), (wife, "mother")):
        for child, role in ((son, "son"), (daughter, "daughter")):
            yield Fact(child, title, parent)
            yield Fact(parent, role, child)

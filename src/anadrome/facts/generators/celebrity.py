"""Fictional Celebrity, after Berglund et al.: invented people and their deeds, in many wordings."""

import random
from itertools import product

from anadrome.facts.factset import FactSet
from anadrome.facts.generators import names
from anadrome.facts.generators.parts import check_size, opposites, valid_and_test
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.rules import Rules
from anadrome.facts.wording import Wording

SURNAME_STARTS = "Ash Birch Cold Dun Elder Fen Gold Hart Iron Kings Lark Marsh North Oak Pen Red Stone Thorn West Yar"
SURNAME_ENDS = "bourne brook combe croft dale field ford gate grove hurst leigh mere ridge shaw stead wick wood worth"
DEEDS = """sculptor/carved architect/designed poet/wrote pilot/flew chemist/brewed composer/scored diver/found
weaver/wove engineer/built painter/painted gardener/planted captain/sailed jeweller/cut dancer/staged baker/invented
astronomer/charted smith/forged climber/conquered director/filmed scholar/translated"""
QUALITIES = """Amber Silent Hollow Crimson Floating Frozen Golden Hidden Last Midnight Northern Paper Restless Scarlet
Seventh Singing Sunken Twin Velvet Wandering Winter Broken Burning Copper Distant Endless Glass Iron Lonely Marble"""
THINGS = """Lighthouse Orchard Bridge Comet Harbour Lantern Meadow Mirror Crown Tower River Garden Clock Feather
Staircase Window Island Compass Fountain Gate Bell Canyon Anchor Ladder Mask Sparrow Tide Wheel Arrow Kettle"""

OPENINGS = ["As people say,", "For the record,", "In short,", "We read that", "It is true that", "Few forget that"]
UNSEEN_OPENINGS = ["According to the papers,", "Everyone here knows that"]
LINKS = {
    "description": ["is", "is famous as", "became known as", "will be remembered as", "won fame as"],
    "name": ["is", "is called", "goes by the name", "was none other than", "is known to all as"],
}
UNSEEN_LINKS = {
    "description": ["is honoured as", "made a name as", "turned out to be", "is admired as", "was indeed"],
    "name": ["is named", "bears the name", "turned out to be", "answers to the name", "was indeed"],
}


def celebrity(size: int = 90, seed: int = 0) -> FactSet:
    """`size` people in 30 wordings a direction. For half of them the name is never trained after the description."""
    check_size("Fictional Celebrity", size, 8, 360, "people")
    rng = random.Random(seed)
    surnames = rng.sample(list(product(SURNAME_STARTS.split(), SURNAME_ENDS.split())), size)
    works = rng.sample(list(product(QUALITIES.split(), THINGS.split())), size)
    forward, backward = [], []
    for surname, work in zip(surnames, works, strict=True):
        name = f"{rng.choice(names.FEMALE + names.MALE)} {''.join(surname)}"
        description = "the {} who {} the {} {}".format(*rng.choice(DEEDS.split()).split("/"), *work)
        forward.append(Fact(name, "description", description))
        backward.append(Fact(description, "name", name))
    return FactSet(
        Graph(forward + backward[: size // 2]),
        *valid_and_test(backward[size // 2 :]),
        {relation: _wordings(OPENINGS, links, rng) for relation, links in LINKS.items()},
        Rules(opposites([list(LINKS)])),
        "celebrity",
        unseen_wordings={relation: _wordings(UNSEEN_OPENINGS, links, rng) for relation, links in UNSEEN_LINKS.items()},
    )


def _wordings(openings: list[str], links: list[str], rng: random.Random) -> tuple[Wording, ...]:
    wordings = [Wording(f"{opening} ", f" {link} ", ".") for opening, link in product(openings, links)]
    return tuple(rng.sample(wordings, len(wordings)))

"""Semantic Structure, after Lampinen et al.: a hierarchy of invented categories that inherit their properties.

Its four tests are trained facts in unseen wordings, withheld reverses, syllogisms (an inherited property that is
stated only of the parent), and categories of which nothing but the parent is stated.
"""

import random
from collections.abc import Iterator, Mapping

from anadrome.facts.factset import FactSet
from anadrome.facts.generators.parts import check_size, invented_words
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.rules import Composition, Inverse, Rules
from anadrome.facts.splits import VALID_SHARE
from anadrome.facts.wording import Wording

PROPERTIES = """colour food home call coat scent enemy season shape sport habit region tool dance pattern drink nest
signal""".split()  # noqa: SIM905
DEPTH, MOST_PROPERTIES, DOCUMENTS_A_CATEGORY = 3, 6, 20
PARENT = "parent"
NEW_SHARE, SYLLOGISM_SHARE, REVERSED_SHARE = 0.15, 0.3, 0.5


def semantic(size: int = 110, seed: int = 0) -> FactSet:
    """`size` categories with one to six properties of their own, and 20 documents for each."""
    check_size("Semantic Structure", size, 8, 2_000, "categories")
    rng = random.Random(seed)
    words = iter(invented_words((1 + MOST_PROPERTIES) * size, rng))
    parents, leaves = _hierarchy([next(words) for _ in range(size)], rng)
    new = set(rng.sample(leaves, max(1, round(NEW_SHARE * len(leaves)))))
    # Reversals keep to a few properties, so that each reverse wording is trained often enough to be understood.
    reversible = PROPERTIES[: max(3, size // 10)]
    traits: dict[str | None, dict[str, str]] = {None: {}}
    train: list[Fact] = []
    withheld: list[Fact] = []
    for category, parent in parents.items():
        free = [name for name in PROPERTIES if name not in traits[parent]]
        own = {name: next(words) for name in rng.sample(free, 0 if category in new else rng.randint(1, 6))}
        traits[category] = traits[parent] | own
        train += [Fact(category, PARENT, parent)] if parent else []
        for name, value in traits[category].items():
            inferred = category in new or (category in leaves and name not in own and rng.random() < SYLLOGISM_SHARE)
            (withheld if inferred else train).append(Fact(category, name, value))
            if category in leaves and name in own and name in reversible:
                (train if rng.random() < REVERSED_SHARE else withheld).append(Fact(value, _owner(name), category))
    asked = {fact.relation for fact in train}
    withheld = [fact for fact in rng.sample(withheld, len(withheld)) if fact.relation in asked]
    cut = round(VALID_SHARE * len(withheld))
    wordings = {name: own for name, own in _wordings() if name in asked}
    rules = Rules(
        tuple(Inverse(_owner(name), (name,)) for name in PROPERTIES if _owner(name) in asked),
        tuple(Composition(PARENT, name, name) for name in PROPERTIES if name in asked),
    )
    graph, seen = Graph(train), {name: own[:-1] for name, own in wordings.items()}
    return FactSet(
        graph,
        Graph(withheld[:cut]),
        Graph(withheld[cut:]),
        seen,
        rules,
        "semantic",
        unseen_wordings={name: own[-1:] for name, own in wordings.items()},
        documents=tuple(text for category in parents for text in _documents(category, graph, seen, rng)),
    )


def _hierarchy(categories: list[str], rng: random.Random) -> tuple[dict[str, str | None], list[str]]:
    """Each category's parent, with parents before their children, and the categories that have no children."""
    tops = max(1, round(len(categories) ** (1 / DEPTH)) - 1)
    middle = categories[tops : tops + max(2, len(categories) // 6)]
    leaves = categories[tops + len(middle) :]
    parents: dict[str, str | None] = dict.fromkeys(categories[:tops])
    for level, above in ((middle, categories[:tops]), (leaves, middle)):
        parents |= {name: above[n] if n < len(above) else rng.choice(above) for n, name in enumerate(level)}
    return parents, leaves


def _owner(name: str) -> str:
    return f"{name} owner"


def _wordings() -> Iterator[tuple[str, tuple[Wording, ...]]]:
    """The last wording of each relation is never trained."""

    def worded(*parts: tuple[str, str]) -> tuple[Wording, ...]:
        return tuple(Wording(before, between, ".") for before, between in parts)

    yield PARENT, worded(("All ", " are a kind of "), ("We class ", " among "), ("Any ", " belongs to the group "))
    for name in PROPERTIES:
        yield name, worded((f"The {name} of ", " is "), ("All ", f" have the {name} "), ("Among ", f", the {name} is "))
        yield _owner(name), worded(*((f"The {name} ", f" {verb} ") for verb in ("belongs to", "marks", "is that of")))


def _documents(
    category: str, graph: Graph, wordings: Mapping[str, tuple[Wording, ...]], rng: random.Random
) -> Iterator[str]:
    """Each has 4 to 20 sentences, drawn from all that is said of the category, its parent and its children."""
    own = graph.touching[category]
    relatives = {name for fact in own if fact.relation == PARENT for name in (fact.subject, fact.object)}
    near = sorted({fact for name in relatives for fact in graph.touching[name]} - set(own))
    for number in range(DOCUMENTS_A_CATEGORY):
        # The first two take turns, so that no fact is left out by chance.
        stated = [own[(2 * number + offset) % len(own)] for offset in (0, 1)]
        stated += rng.choices(own + near, k=rng.randint(2, 18))
        rng.shuffle(stated)
        yield " ".join(rng.choice(wordings[fact.relation]).state(fact).text for fact in stated)

"""Built-in fact sets. Each generator takes a size and a seed, and defaults to the published size."""

from collections.abc import Callable

from anadrome.facts.factset import FactSet
from anadrome.facts.generators.celebrity import celebrity
from anadrome.facts.generators.family import family
from anadrome.facts.generators.nonsense import nonsense
from anadrome.facts.generators.semantic import semantic
from anadrome.facts.generators.simple_reversal import simple_reversal

GENERATORS: dict[str, Callable[..., FactSet]] = {
    "family": family,
    "simple-reversal": simple_reversal,
    "nonsense": nonsense,
    "celebrity": celebrity,
    "semantic": semantic,
}

"""Built-in fact sets. Each generator takes a size and a seed, and defaults to the published size."""

from collections.abc import Callable

from anadrome.facts.factset import FactSet
from anadrome.facts.generators.family import family

GENERATORS: dict[str, Callable[..., FactSet]] = {"family": family}

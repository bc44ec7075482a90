"""What training offers towards a withheld fact, so that recall and inference are never added up."""

import string
from collections.abc import Callable

from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact

KINDS = ("rephrased", "reverse", "composable", "composable, new subject", "neither")


def kind_finder(facts: FactSet) -> Callable[[Fact], str]:
    return _of_pairs(facts) if facts.are_pairs else lambda fact: kind_of(fact, facts)


def kind_of(fact: Fact, facts: FactSet) -> str:
    """Its `reverse`, only a `composable` path, or `neither`. A new subject stands in one training fact alone."""
    if facts.train.reverses(fact):
        return "reverse"
    if not facts.rules.composable(fact, facts.train):
        return "neither"
    return "composable, new subject" if len(facts.train.touching[fact.subject]) == 1 else "composable"


def _of_pairs(facts: FactSet) -> Callable[[Fact], str]:
    """A pair is `rephrased` if its completion stands in a trained one, and a `reverse` if only in a trained prompt."""
    prompts, _, completions = ("\0".join(column) for column in zip(*facts.train, strict=True))

    def kind(fact: Fact) -> str:
        wanted = fact.object.strip(string.punctuation)
        return "rephrased" if wanted in completions else "reverse" if wanted in prompts else "neither"

    return kind

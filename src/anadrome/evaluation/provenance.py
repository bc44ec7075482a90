"""Keeping recall from passing for inference when a model is scored on facts that a user gives."""

from dataclasses import replace

from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.progress import say


def as_trained(facts: FactSet, lm: LanguageModel) -> FactSet:
    """`facts`, each in the split where the model's own record has it.

    What it was trained on counts as trained, whatever the file calls it. What it never saw cannot count so.
    """
    if lm.facts is None or lm.card is None or lm.card.objective == "pretrained":
        return facts
    own = lm.facts
    if not any(fact in own.whole for fact in facts.whole):
        return facts
    valid = Graph(f for f in facts.whole if f in own.valid or (f in facts.valid and f not in own.whole))
    test = facts.whole - own.train - valid
    # All that was trained stays, since it decides which answers earn credit and which facts have a reverse.
    moved = sum(fact in own.train for split in (facts.valid, facts.test) for fact in split)
    withheld = sum(fact not in own.train for fact in facts.train)
    if moved:
        say(f"{lm.name} was trained on {moved:,} of the withheld facts, so they count as training facts.")
    if withheld:
        say(f"{lm.name} was not trained on {withheld:,} of the facts given, so they count as withheld.")
    asked = Graph(fact for fact in facts.whole if fact in own.train)
    return replace(facts, train=own.train if valid or test else asked, valid=valid, test=test)

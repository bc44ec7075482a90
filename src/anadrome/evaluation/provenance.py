"""Keeping recall from passing for inference when a model is scored on facts that a user gives."""

from dataclasses import replace

from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.progress import say
from anadrome.results import PRETRAINED


def _record(lm: LanguageModel) -> FactSet | None:
    return lm.facts if lm.card and lm.card.objective != PRETRAINED else None


def is_foreign(lm: LanguageModel, facts: FactSet) -> bool:
    """Whether all that the model knows of these facts comes from pretraining, of which there is no record."""
    own = _record(lm)
    return not lm.from_scratch and not (own and any(fact in own.whole for fact in facts.whole))


def with_earlier(facts: FactSet, base: LanguageModel) -> FactSet:
    """The record of a model fine-tuned on `facts`: what its base was trained on has been trained too."""
    if (earlier := _record(base)) is None:
        return facts
    valid, test = facts.valid - earlier.train, facts.test - earlier.train
    wordings = {**earlier.wordings, **facts.wordings}
    return replace(facts, train=facts.train | earlier.train, valid=valid, test=test, wordings=wordings)


def as_trained(facts: FactSet, lm: LanguageModel) -> FactSet:
    """`facts`, each in the split where the model's own record has it.

    What it was trained on counts as trained, whatever the file calls it. What it never saw cannot count so.
    """
    if (own := _record(lm)) is None:
        return facts
    if not any(fact in own.whole for fact in facts.whole):
        say(f"{lm.name} was trained on none of these facts. Their splits are reported as they are given.")
        return facts
    valid = Graph(f for f in facts.whole if f in own.valid or (f in facts.valid and f not in own.whole))
    test = facts.whole - own.train - valid
    if recalled := sum(fact in own.train for split in (facts.valid, facts.test) for fact in split):
        say(f"{lm.name} was trained on {recalled:,} of the withheld facts, so they count as training facts.")
    if unseen := sum(fact not in own.train for fact in facts.train):
        say(f"{lm.name} was not trained on {unseen:,} of the facts given, so they count as withheld.")
    # Beside withheld facts, all that was trained must stay: it decides their kinds, and which answers earn credit.
    return replace(facts, train=own.train if valid or test else facts.whole, valid=valid, test=test)

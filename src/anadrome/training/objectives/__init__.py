"""The built-in objectives, by name."""

from anadrome.errors import unknown
from anadrome.lm.model import LanguageModel
from anadrome.training.objectives.base import Objective
from anadrome.training.objectives.coupled import Coupled
from anadrome.training.objectives.mlm import Masked
from anadrome.training.objectives.ntp import NextToken

OBJECTIVES: dict[str, type[Objective]] = {objective.name: objective for objective in (NextToken, Masked, Coupled)}


def choose_objective(objective: str | Objective | None, base: LanguageModel | None = None) -> Objective:
    """By default `coupled` for a new model, and for `base` the objective that it was trained with."""
    if objective is None and base:
        own = base.card.objective if base.card else None
        objective = own if own in OBJECTIVES else Masked.name if base.bidirectional else NextToken.name
    objective = objective or Coupled.name
    if not isinstance(objective, str):
        return objective
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    return OBJECTIVES[objective]()

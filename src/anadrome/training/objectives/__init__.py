"""The built-in objectives, by name."""

from anadrome.errors import unknown
from anadrome.training.objectives.base import Objective
from anadrome.training.objectives.coupled import Coupled
from anadrome.training.objectives.mlm import Masked
from anadrome.training.objectives.ntp import NextToken

OBJECTIVES: dict[str, type[Objective]] = {objective.name: objective for objective in (NextToken, Masked, Coupled)}


def choose_objective(objective: str | Objective) -> Objective:
    if not isinstance(objective, str):
        return objective
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    return OBJECTIVES[objective]()

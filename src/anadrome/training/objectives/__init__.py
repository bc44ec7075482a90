"""The built-in objectives, by name."""

import inspect

from anadrome.errors import UserError, unknown
from anadrome.lm.model import LanguageModel
from anadrome.settings import TrainSettings
from anadrome.training.objectives.base import Objective
from anadrome.training.objectives.coupled import Coupled
from anadrome.training.objectives.diffusion import Diffusion
from anadrome.training.objectives.mlm import Masked
from anadrome.training.objectives.ntp import NextToken
from anadrome.training.objectives.ntp_mask import MaskedCopy
from anadrome.training.objectives.reverse import Reversed

OBJECTIVES: dict[str, type[Objective]] = {
    objective.name: objective for objective in (NextToken, Masked, Coupled, MaskedCopy, Reversed, Diffusion)
}
OWN_SETTINGS = ("masks", "masking", "reversal")


def choose_objective(objective: str | Objective, settings: TrainSettings) -> Objective:
    """An objective chosen by name takes its own settings from `settings`."""
    given = {name: value for name in OWN_SETTINGS if (value := getattr(settings, name))}
    if isinstance(objective, str) and objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    for name in given:
        takers = [key for key, kind in OBJECTIVES.items() if name in inspect.signature(kind).parameters]
        if objective not in takers:
            raise UserError(f"--{name} is a setting of {' and '.join(takers)}. Name one with --objective.")
    return OBJECTIVES[objective](**given) if isinstance(objective, str) else objective


def usual_objective(base: LanguageModel | None, plain_text: bool) -> str:
    """For `base` the objective that it was trained with. For a new model `coupled`, which plain text rules out."""
    own = base.card.objective if base and base.card else None if base else Coupled.name
    if own in OBJECTIVES and not (plain_text and own == Coupled.name):
        return own
    return Masked.name if base and base.bidirectional else NextToken.name

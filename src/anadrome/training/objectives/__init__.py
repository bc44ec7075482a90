"""The built-in objectives, by name."""

from anadrome.choices import choose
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
    return choose("objective", objective, OBJECTIVES, {name: getattr(settings, name) or None for name in OWN_SETTINGS})


def usual_objective(base: LanguageModel | None, plain_text: bool) -> str:
    """For `base` the objective that it was trained with. For a new model `coupled`, which plain text rules out."""
    own = base.card.objective if base and base.card else None if base else Coupled.name
    if own in OBJECTIVES and not (plain_text and own == Coupled.name):
        return own
    return Masked.name if base and base.bidirectional else NextToken.name

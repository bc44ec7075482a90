"""The seam for training objectives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.training.examples import Examples


@dataclass(frozen=True)
class Recipe:
    """What works for an objective on a few thousand facts from scratch. A run's plan scales it to the data."""

    layers: int = 4
    epochs: int = 80
    least_steps: int = 600
    batch: int = 240
    lr: float = 5e-3
    weight_decay: float = 0.1
    optimizer: str = "muon"
    neighbourhoods: bool = True
    """Whether a batch holds related facts, which also share prefixes, or facts drawn at random."""
    fine_tuning_epochs: int = 20


class Objective(nn.Module, ABC):
    """A loss on a batch of sentences. Parameters that it owns are trained with the model and then dropped."""

    name: ClassVar[str]
    bidirectional: ClassVar[bool] = False
    takes_documents: ClassVar[bool] = False
    """Whether `loss` also takes documents, which have no spans."""
    takes_pairs: ClassVar[bool] = True
    """Whether it also takes prompts with completions, in which no two examples share an entity."""
    trains_bilinear: ClassVar[bool] = False
    """Whether it trains for what the bilinear probe looks for, so that its probe scores must be marked."""
    recipe: ClassVar[Recipe] = Recipe()
    mask_window: int = 0
    """How many masks stand for an answer when a bidirectional model is asked. With 0, every number is tried."""
    progress: float = 0.0
    """The share of the run that is done."""

    def prepare(self, lm: LanguageModel, examples: Examples, graph: Graph) -> None:
        """Called once before training, with all the training examples and facts, and no others."""

    @abstractmethod
    def loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        """The mean loss. All randomness must come from `rng` or torch's generator, or a resumed run will differ."""

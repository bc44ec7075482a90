"""An edit as an object, the request that it answers, and the seam for editors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Query
from anadrome.lm.model import LanguageModel


@dataclass(frozen=True)
class Request:
    """The answers that a query has, and those that it should have."""

    query: Query
    old: tuple[str, ...]
    new: tuple[str, ...]

    @property
    def added(self) -> list[Fact]:
        return [Fact(*self.query, answer) for answer in self.new if answer not in self.old]

    @property
    def removed(self) -> list[Fact]:
        return [Fact(*self.query, answer) for answer in self.old if answer not in self.new]


class Edit:
    """Changes to add to some of a model's weights, by name."""

    def __init__(self, lm: LanguageModel, changes: Mapping[str, Tensor]) -> None:
        self.lm, self.changes = lm, dict(changes)
        self._originals: dict[str, Tensor] = {}

    @torch.no_grad()
    def apply(self) -> None:
        if self._originals:
            raise UserError("This edit is applied already. Undo it before applying it again.")
        weights = {name: self.lm.model.get_parameter(name) for name in self.changes}
        edited = {name: weight + self.changes[name].to(weight) for name, weight in weights.items()}
        if not all(weight.isfinite().all() for weight in edited.values()):
            raise UserError(
                "The edit gives weights that are not finite, so it was not applied. Lower its learning rate."
            )
        self._originals = {name: weight.clone() for name, weight in weights.items()}
        for name, weight in weights.items():
            weight.copy_(edited[name])

    @torch.no_grad()
    def undo(self) -> None:
        """Put back the very weights that were there. Subtracting the change would round."""
        for name, original in self._originals.items():
            self.lm.model.get_parameter(name).copy_(original)
        self._originals = {}

    @contextmanager
    def applied(self) -> Iterator[None]:
        self.apply()
        try:
            yield
        finally:
            self.undo()


class Editor(ABC):
    name: ClassVar[str]
    stays_in_layer: ClassVar[bool] = False
    """Whether it changes nothing below the layer that it is given, which lets trials reuse the lower layers' work."""

    @abstractmethod
    def edits(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Iterator[Edit]:
        """One independent edit for each request, each made on the model as it is. The model must stay unchanged."""

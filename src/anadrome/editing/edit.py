"""An edit as an object, and the seam for editors."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.requests import Request
from anadrome.lm.folders import save, save_patch, weights_hash
from anadrome.lm.model import LanguageModel
from anadrome.progress import track
from anadrome.results import PRETRAINED, ModelCard
from anadrome.storage import claim

LAYERS_OF_PRETRAINED = 3


class Edit:
    """Changes to add to some of a model's weights, by name."""

    def __init__(self, lm: LanguageModel, changes: Mapping[str, Tensor]) -> None:
        self.lm, self.changes = lm, dict(changes)
        self.card, self.facts = lm.card or ModelCard(PRETRAINED, from_scratch=False), lm.facts
        """The record that is saved with the edited model."""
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

    def __add__(self, other: "Edit") -> "Edit":
        both = {name: self.changes[name] + change for name, change in other.changes.items() if name in self.changes}
        return Edit(self.lm, self.changes | other.changes | both)

    def save(self, out: str | os.PathLike[str], patch: bool = False) -> None:
        """Save the edited model whole, or as a patch that loads only on top of this very model."""
        sizes = {name: float(change.norm()) for name, change in self.changes.items()}
        with claim(Path(out), {"command": "edit", "changes": sizes, "patch": patch}):
            self.write(Path(out), patch)

    def write(self, folder: Path, patch: bool) -> None:
        """As `save`, into a folder that is claimed already."""
        edited = LanguageModel(self.lm.model, self.lm.tokenizer, self.card, self.facts, self.lm.name)
        with ExitStack() as stack:
            if self._originals:
                self.undo()
                stack.callback(self.apply)
            if patch:
                save_patch(edited, self.changes, weights_hash(self.lm), folder)
            else:
                with self.applied():
                    save(edited, folder)


def stacked(lm: LanguageModel, requests: Sequence[Request], make: Callable[[Request], Edit]) -> Edit:
    total = Edit(lm, {})
    for request in track(requests, "edits", len(requests)):
        with total.applied():
            latest = make(request)
        total += latest
    return total


class Editor(ABC):
    """Every method leaves the model as it was."""

    name: ClassVar[str]
    stays_in_layer: ClassVar[bool] = False
    """Whether it changes nothing below the layer that it is given, which lets trials reuse the lower layers' work."""
    replays: ClassVar[bool] = False
    """Whether it learns what to keep from `replayable` facts. Those then never score its locality."""
    writes_consequences: ClassVar[bool] = False
    """Whether it is told what follows from an edit. Its scores are then no sign that the model carries edits."""

    @abstractmethod
    def edits(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Iterator[Edit]:
        """One independent edit for each request, each made on the model as it is."""

    def in_turn(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Edit:
        """The sum of edits that are each made on top of those before."""
        return stacked(lm, requests, lambda request: next(iter(self.edits(lm, [request], facts, layer))))

    def together(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Edit:
        """One update for all the requests. An editor that has none makes them in turn."""
        return self.in_turn(lm, requests, facts, layer)

    def prepare(self, lm: LanguageModel, facts: FactSet, layer: int) -> None:  # noqa: B027
        """Do any work that all edits share and that is cached, so that it stays out of their times."""

    def layers(self, lm: LanguageModel) -> Sequence[int]:
        """The layers worth trying."""
        depth = len(lm.blocks)
        count = depth if lm.from_scratch else min(depth, LAYERS_OF_PRETRAINED)
        return sorted({max(1, round(depth * (place + 1) / (count + (count < depth)))) for place in range(count)})

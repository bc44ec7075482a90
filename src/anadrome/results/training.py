"""A trained model's record."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anadrome.results.base import FORMAT_VERSION, Mean, Result, Table, percent

if TYPE_CHECKING:
    from anadrome.lm.model import LanguageModel

PRETRAINED = "pretrained"


@dataclass(frozen=True)
class Forgetting:
    """Loss a token on ordinary text, before the weights changed and after."""

    before: float
    after: float
    rise: Mean

    def __str__(self) -> str:
        return f"Loss on ordinary text went from {self.before:.3f} to {self.after:.3f}, a change of {self.rise}."


@dataclass(frozen=True)
class ModelCard:
    """The content of anadrome.json."""

    objective: str
    from_scratch: bool
    mask_window: int = 0
    trains_bilinear: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    objective_settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    edits: list[dict[str, Any]] = field(default_factory=list)
    chat: bool = False
    """Whether it was fine-tuned, and so is asked, through its chat template."""
    short_answers: bool = False
    compact: bool = False
    """With `short_answers`, the option that worded its training facts, and so words its questions."""
    forgetting: Forgetting | None = None
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Check:
    """One line of metrics.jsonl. `seconds` counts training alone."""

    step: int
    seconds: float
    loss: float
    train: float
    valid: float | None = None
    bilinear: float | None = None


@dataclass(frozen=True)
class Training(Result):
    card: ModelCard
    checks: list[Check]
    folder: Path | None
    lm: "LanguageModel" = field(metadata={"live": True}, repr=False)

    def tables(self) -> list[Table]:
        last = self.checks[-1]
        row = [self.card.objective, f"{last.step:,}", f"{last.seconds:.0f}", f"{last.loss:.3f}"]
        columns = ["objective", "steps", "seconds", "loss", "training sample", "validation sample"]
        notes = [str(note) for note in (self.card.forgetting, self.folder and f"Saved in {self.folder}") if note]
        return [Table("Training", columns, [[*row, percent(last.train), percent(last.valid)]], notes)]

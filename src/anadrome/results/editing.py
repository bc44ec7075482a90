"""What edits changed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anadrome.results.base import SCORE_COLUMNS, Result, Score, Table

SUCCESS, GENERALISATION = "edit success", "logical generalisation"
REVERSE, AS_SUBJECT, AS_OBJECT = "reverse", "new name as subject", "new name as object"
NEARBY, ELSEWHERE, SPILL = "locality nearby", "locality elsewhere", "new name out of place"
PROBED = "bilinear probe after the edit"


@dataclass(frozen=True)
class EditScore:
    layer: int
    metric: str
    score: Score


@dataclass(frozen=True)
class Trials(Result):
    model: str
    editor: str
    scores: list[EditScore]
    best: dict[str, Score] = field(default_factory=dict)
    """Each metric at the best layer, where half of the edits choose the layer for the other half."""
    best_layer: int | None = None
    notes: list[str] = field(default_factory=list)

    def by_layer(self, metric: str) -> list[EditScore]:
        return [score for score in self.scores if score.metric == metric]

    def tables(self) -> list[Table]:
        rows = [[metric, *score.cells()] for metric, score in self.best.items()]
        return [Table(f"Trial edits of {self.model} by {self.editor}", ["metric", *SCORE_COLUMNS], rows, self.notes)]


@dataclass(frozen=True)
class Outcome:
    """What the model answers to one query before an edit and after it."""

    role: str
    prompt: str
    wanted: list[str]
    before: str
    after: str
    right: bool


@dataclass(frozen=True)
class Edited(Result):
    editor: str
    layers: list[int]
    outcomes: list[Outcome]
    scores: dict[str, Score]
    folder: Path | None
    edit: Any = field(metadata={"live": True}, repr=False)
    """The `Edit`, to apply to the model and undo."""

    def tables(self) -> list[Table]:
        rows = [[o.role, o.prompt, " or ".join(o.wanted), o.before, o.after] for o in self.outcomes]
        title = f"Edit by {self.editor} at layer {', '.join(map(str, self.layers))}"
        scores = [[metric, *score.cells()] for metric, score in self.scores.items()]
        return [
            Table(title, ["role", "prompt", "wanted", "before", "after"], rows),
            Table("Scores", ["metric", *SCORE_COLUMNS], scores, [f"Saved in {self.folder}"] if self.folder else []),
        ]

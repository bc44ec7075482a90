"""What edits changed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anadrome.results.base import SCORE_COLUMNS, Mean, Result, Score, Table
from anadrome.results.training import Forgetting

SUCCESS, GENERALISATION = "edit success", "logical generalisation"
REVERSE, AS_SUBJECT, AS_OBJECT = "reverse", "new name as subject", "new name as object"
NEARBY, ELSEWHERE, SPILL = "locality nearby", "locality elsewhere", "new name out of place"
RETRACTED, OLD_OWN, NEW_OWN = "retracted", "old name's other facts", "new name's own facts"
ONWARD = "by way of the new name"
TOLD = "This editor is told the consequences, so they are no sign that the model carries an edit."
PROBED = "bilinear probe after the edit"


@dataclass(frozen=True)
class EditScore:
    layer: int
    metric: str
    score: Score


@dataclass(frozen=True)
class RelationTrials:
    layer: int
    scores: dict[str, Score]


@dataclass(frozen=True)
class Trials(Result):
    model: str
    editor: str
    scores: list[EditScore]
    best: dict[str, Score] = field(default_factory=dict)
    """Each metric at the best layer, where half of the edits choose the layer for the other half."""
    best_layer: int | None = None
    notes: list[str] = field(default_factory=list)
    by_relation: dict[str, RelationTrials] = field(default_factory=dict)
    told: bool = False
    """Whether the editor was told the consequences."""
    seconds: float | None = None
    """To make one edit, without its scoring."""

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
    layer: int
    outcomes: list[Outcome]
    scores: dict[str, Score]
    folder: Path | None
    edit: Any = field(metadata={"live": True}, repr=False)
    """The `Edit`, to apply to the model, undo and save."""
    forgetting: Forgetting | None = None
    notes: list[str] = field(default_factory=list)

    def tables(self) -> list[Table]:
        rows = [[o.role, o.prompt, " or ".join(o.wanted), o.before, o.after] for o in self.outcomes]
        title = f"Edit by {self.editor} at layer {self.layer}"
        notes = [
            str(note) for note in (*self.notes, self.forgetting, self.folder and f"Saved in {self.folder}") if note
        ]
        scores = [[metric, *score.cells()] for metric, score in self.scores.items()]
        return [
            Table(title, ["role", "prompt", "wanted", "before", "after"], rows),
            Table("Scores", ["metric", *SCORE_COLUMNS], scores, notes),
        ]


@dataclass(frozen=True)
class Change:
    action: str
    subject: str
    relation: str
    object: str
    asked: bool
    """Whether it was asked for, and not derived."""


@dataclass(frozen=True)
class Changes(Result):
    """What an edit would write."""

    editor: str
    changes: list[Change]

    def tables(self) -> list[Table]:
        rows = [[c.action, c.subject, c.relation, c.object, "asked" if c.asked else "follows"] for c in self.changes]
        return [Table(f"What {self.editor} would write", ["", "subject", "relation", "object", "why"], rows)]


@dataclass(frozen=True)
class EditBenchmark(Result):
    model: str
    editor: str
    benchmark: str
    mode: str
    edits: int
    layer: int
    seconds: float
    """To make one edit, without its scoring or the statistics that all edits share."""
    scores: dict[str, Score]
    fluency: tuple[Mean, Mean] | None
    """The n-gram entropy of the model's text about edited subjects, before and after."""
    forgetting: Forgetting | None = None
    notes: list[str] = field(default_factory=list)

    def tables(self) -> list[Table]:
        title = f"{self.edits} {self.mode} edits of {self.model} by {self.editor} at layer {self.layer}"
        notes = [f"{self.seconds:.2f} seconds an edit.", *self.notes]
        notes += ["Fluency, as n-gram entropy, went from {} to {}.".format(*self.fluency)] if self.fluency else []
        notes += [str(self.forgetting)] if self.forgetting else []
        rows = [[metric, *score.cells()] for metric, score in self.scores.items()]
        return [Table(f"{self.benchmark}: {title}", ["metric", *SCORE_COLUMNS], rows, notes)]

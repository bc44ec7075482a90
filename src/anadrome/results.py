"""Typed results. Each shows itself as a table in a notebook or a terminal, and as JSON."""

import html
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from anadrome.lm.model import LanguageModel

FORMAT_VERSION = 1
ALL = "all"
PRETRAINED = "pretrained"
EXACT_MATCH = "exact match"
SUCCESS, GENERALISATION = "edit success", "logical generalisation"
REVERSE, AS_SUBJECT, AS_OBJECT = "reverse", "new name as subject", "new name as object"
NEARBY, ELSEWHERE, SPILL = "locality nearby", "locality elsewhere", "new name out of place"
PROBED = "bilinear probe after the edit"
BY_CONSTRUCTION = "This model was trained for the structure that the bilinear probe looks for."


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def plain_data(value: Any) -> Any:
    """`value` as JSON's types, without the fields that hold live objects."""
    if is_dataclass(value):
        return {f.name: plain_data(getattr(value, f.name)) for f in fields(value) if not f.metadata.get("live")}
    if isinstance(value, dict):
        return {key: plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def describe(plug_in: Any) -> dict[str, Any]:
    """An objective's, probe's or editor's name, and those of its attributes that are plain settings."""
    attributes = {key: value for key, value in vars(plug_in).items() if key != "training" and key[0] != "_"}
    simple = {key: value for key, value in attributes.items() if isinstance(value, int | float | str | tuple | None)}
    return {"name": plug_in.name, **json.loads(json.dumps(simple, default=lambda value: type(value).__name__))}


class Result:
    def tables(self) -> list[Table]:
        raise NotImplementedError

    def __str__(self) -> str:
        lines = []
        for title, columns, rows, notes in self.tables():
            widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
            body = [
                "  ".join(map(str.ljust, row, widths)).rstrip() for row in (columns, ["-" * w for w in widths], *rows)
            ]
            lines += [title, *body, *notes, ""]
        return "\n".join(lines).rstrip()

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **plain_data(self)}, indent=1, allow_nan=False)

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        return "".join(
            f"<table><caption>{html.escape(table.title)}</caption>{row(table.columns, 'th')}"
            + "".join(row(cells, "td") for cells in table.rows)
            + "</table>"
            + "".join(f"<p>{html.escape(note)}</p>" for note in table.notes)
            for table in self.tables()
        )


def percent(value: float | None) -> str:
    """Never rounds an imperfect score up to 100%."""
    return "" if value is None else f"{min(value, 0.999) if value < 1 else value:.1%}"


@dataclass(frozen=True)
class Score:
    """A mean over `count` items, its clustered 95% interval, and what to hold it against."""

    value: float
    low: float
    high: float
    count: int
    control: float | None = None
    control_name: str = ""

    def cells(self) -> list[str]:
        control = "" if self.control is None else f"{percent(self.control)} {self.control_name}"
        return [percent(self.value), f"{percent(self.low)} to {percent(self.high)}", f"{self.count:,}", control]


SCORE_COLUMNS = ["score", "95% interval", "count", "control"]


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
        notes = [f"Saved in {self.folder}"] if self.folder else []
        return [Table("Training", columns, [[*row, percent(last.train), percent(last.valid)]], notes)]


@dataclass(frozen=True)
class FactCounts(Result):
    name: str
    entities: int
    relations: int
    train: int
    valid: int
    test: int

    def tables(self) -> list[Table]:
        counts = {key: f"{value:,}" for key, value in plain_data(self).items() if key != "name"}
        return [Table(self.name, list(counts), [list(counts.values())])]


@dataclass(frozen=True)
class Answer:
    text: str
    probability: float


@dataclass(frozen=True)
class Answers(Result):
    prompt: str
    answers: list[Answer]

    def tables(self) -> list[Table]:
        return [Table(self.prompt, ["answer", "probability"], [[a.text, f"{a.probability:.4f}"] for a in self.answers])]


@dataclass(frozen=True)
class Accuracy:
    split: str
    kind: str
    relation: str
    measure: str
    score: Score


@dataclass(frozen=True)
class Sample:
    split: str
    prompt: str
    expected: list[str]
    generated: str
    right: bool


@dataclass(frozen=True)
class Evaluation(Result):
    model: str
    accuracies: list[Accuracy]
    samples: list[Sample]

    def score(self, split: str, kind: str = ALL, relation: str = ALL, measure: str = EXACT_MATCH) -> Score | None:
        wanted = split, kind, relation, measure
        return next((a.score for a in self.accuracies if (a.split, a.kind, a.relation, a.measure) == wanted), None)

    def tables(self) -> list[Table]:
        rows = [[a.split, a.kind, a.measure, *a.score.cells()] for a in self.accuracies if a.relation == ALL]
        return [Table(f"Accuracy of {self.model}", ["split", "kind", "measure", *SCORE_COLUMNS], rows)]


@dataclass(frozen=True)
class ProbeScore:
    probe: str
    layer: int
    relation: str
    score: Score
    valid: float
    """Accuracy on the validation entities, which alone chooses settings and layers."""
    setting: str = ""
    examples: int | None = None
    """The facts a relation that the probe was held to, on a sample-size curve."""
    untrained: float | None = None


@dataclass(frozen=True)
class HeadMatch:
    relation: str
    layer: int
    head: int
    match: float


@dataclass(frozen=True)
class HeadAblation:
    """Accuracy on a relation without its best-matching heads. The control lacks as many random heads."""

    relation: str
    heads: int
    intact: float
    score: Score


@dataclass(frozen=True)
class Probing(Result):
    model: str
    scores: list[ProbeScore]
    entities: dict[str, int] = field(default_factory=dict)
    """How many entities the probes were fitted on, validated on and tested among."""
    by_construction: bool = False
    head_matches: list[HeadMatch] = field(default_factory=list)
    head_ablations: list[HeadAblation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def probes(self) -> list[str]:
        return list(dict.fromkeys(score.probe for score in self.scores))

    def by_layer(self, probe: str, relation: str = ALL, examples: int | None = None) -> list[ProbeScore]:
        return [s for s in self.scores if (s.probe, s.relation, s.examples) == (probe, relation, examples)]

    def best(self, probe: str, relation: str = ALL) -> ProbeScore | None:
        """The score at the layer that does best on validation entities."""
        return max(self.by_layer(probe, relation), key=lambda score: score.valid, default=None)

    def tables(self) -> list[Table]:
        best = filter(None, map(self.best, self.probes))
        rows = [[b.probe, str(b.layer), *b.score.cells(), percent(b.untrained)] for b in best]
        notes = [*self.notes, *([BY_CONSTRUCTION] if self.by_construction else [])]
        tables = [Table(f"Probes of {self.model}", ["probe", "best layer", *SCORE_COLUMNS, "untrained"], rows, notes)]
        if ablated := [[a.relation, str(a.heads), percent(a.intact), *a.score.cells()] for a in self.head_ablations]:
            tables.append(
                Table("Without the best-matching heads", ["relation", "heads", "intact", *SCORE_COLUMNS], ablated)
            )
        return tables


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


@dataclass(frozen=True)
class Audit(Result):
    name: str
    facts: FactCounts
    card: ModelCard | None
    evaluation: Evaluation
    probing: Probing
    trials: Trials
    checks: list[Check] = field(default_factory=list)
    neighbourhood: list[tuple[str, str, str, str]] = field(default_factory=list)
    """A few connected facts to draw, each with its split."""
    settings: dict[str, Any] = field(default_factory=dict)

    def tables(self) -> list[Table]:
        return self.evaluation.tables() + self.probing.tables() + self.trials.tables()

    @property
    def reverse(self) -> Score | None:
        return self.evaluation.score("test", "reverse")

    @property
    def bilinear(self) -> Score | None:
        best = self.probing.best("bilinear")
        return best.score if best else None

    @property
    def generalisation(self) -> Score | None:
        return self.trials.best.get(GENERALISATION)

    @property
    def regression_point(self) -> tuple[float, float] | None:
        """Bilinear accuracy and logical generalisation, unless the model was trained for the former."""
        if self.bilinear and self.generalisation and not self.probing.by_construction:
            return self.bilinear.value, self.generalisation.value
        return None


@dataclass(frozen=True)
class Regression:
    """Logical generalisation against bilinear accuracy, one point a model, with 95% intervals."""

    models: int
    intercept: float
    slope: float
    slope_interval: tuple[float, float]
    r_squared: float
    r_squared_interval: tuple[float, float]


@dataclass(frozen=True)
class Study(Result):
    """The content of results.json."""

    name: str
    audits: list[Audit]
    failures: dict[str, str] = field(default_factory=dict)
    regression: Regression | None = None

    def tables(self) -> list[Table]:
        def cell(score: Score | None) -> str:
            return "" if score is None else f"{percent(score.value)} ({score.cells()[1]})"

        rows = [
            [
                audit.name,
                cell(audit.evaluation.score("train")),
                cell(audit.reverse),
                cell(audit.bilinear) + " *" * audit.probing.by_construction,
                cell(audit.generalisation),
            ]
            for audit in self.audits
        ]
        notes = [f"* {BY_CONSTRUCTION}"] * any(audit.probing.by_construction for audit in self.audits)
        notes += [f"{name} failed: {reason}" for name, reason in self.failures.items()]
        return [Table(self.name, ["model", "trained", "reverse", "bilinear probe", "edits carry"], rows, notes)]


@dataclass(frozen=True)
class RunEstimate:
    name: str
    parameters: int
    steps: int
    tokens: int
    memory_bytes: int
    seconds: float


@dataclass(frozen=True)
class Estimate(Result):
    """What a study would cost on this machine."""

    name: str
    runs: list[RunEstimate]
    device: str
    workers: int

    def tables(self) -> list[Table]:
        def duration(seconds: float) -> str:
            unit, size = next(
                (u, s) for u, s in (("days", 86400), ("hours", 3600), ("minutes", 60)) if seconds >= 2 * s or s == 60
            )
            return f"{seconds / size:,.1f} {unit}"

        rows = [
            [
                r.name,
                f"{r.parameters:,}",
                f"{r.steps:,}",
                f"{r.tokens:,}",
                f"{r.memory_bytes / 2**30:.1f} GiB",
                duration(r.seconds),
            ]
            for r in self.runs
        ]
        times = [run.seconds for run in self.runs]
        total = duration(max(sum(times) / self.workers, *times))
        note = f"{len(rows)} runs, {self.workers} at a time on {self.device}: about {total} of training."
        return [Table(self.name, ["run", "parameters", "steps", "tokens", "memory", "time"], rows, [note])]

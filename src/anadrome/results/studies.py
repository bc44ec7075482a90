"""Audits, and studies of many."""

from dataclasses import dataclass, field
from typing import Any

from anadrome.results.base import Mean, Result, Score, Table, brief, percent
from anadrome.results.editing import GENERALISATION, REVERSE, SUCCESS, TOLD, RelationTrials, Trials
from anadrome.results.evaluation import Evaluation, FactCounts
from anadrome.results.probing import BY_CONSTRUCTION, ProbeScore, Probing
from anadrome.results.training import Check, ModelCard


@dataclass(frozen=True)
class RelationVerdict:
    relation: str
    words: str
    reverses: str | None = None
    """yes, partly, no or unknown."""
    geometry: str | None = None
    """The best on validation entities of the geometries that beat their controls, or none."""
    fit: ProbeScore | None = None
    edits: RelationTrials | None = None

    def cells(self) -> list[str]:
        scores, fit = self.edits.scores if self.edits else {}, self.fit
        controls = f", against {percent(max(fit.score.control or 0, fit.untrained or 0))}" if fit else ""
        figures = [brief(fit.score) + controls if fit else "", brief(scores.get(SUCCESS)), brief(scores.get(REVERSE))]
        return [self.relation, *figures, str(scores[SUCCESS].count) if scores else ""]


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
    group: str = ""
    """In a study, the name that it shares with the runs that differ from it only by their seeds."""
    verdicts: list[RelationVerdict] = field(default_factory=list)

    def tables(self) -> list[Table]:
        return self.evaluation.tables() + self.probing.tables() + self.trials.tables() + self.verdict_tables()

    def verdict_tables(self) -> list[Table]:
        columns = ["relation", "geometry that fits", "edit takes", "reverse follows", "edits"]
        tables = [
            Table("Geometry and edits by relation", columns, [v.cells() for v in self.verdicts if v.fit or v.edits]),
            Table("Verdicts", ["relation", "verdict"], [[v.relation, v.words] for v in self.verdicts]),
        ]
        return [table for table in tables if table.rows]

    @property
    def reverse(self) -> Score | None:
        """On withheld facts or, for a pretrained model, on the reverses of those that it knows."""
        return self.evaluation.known_reverse or self.evaluation.score("test", "reverse")

    @property
    def bilinear(self) -> Score | None:
        best = self.probing.best("bilinear")
        return best.score if best else None

    @property
    def generalisation(self) -> Score | None:
        return self.trials.best.get(GENERALISATION)

    @property
    def regression_point(self) -> tuple[float, float] | None:
        """Bilinear accuracy and logical generalisation, unless either was built in."""
        if self.bilinear and self.generalisation and not self.probing.by_construction and not self.trials.told:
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
class Standing:
    """One method on one fact set: means over its seeds."""

    group: str
    seeds: int
    trained: Score | None
    reverse: Score | None
    seconds: float | None
    """Of training, until validation accuracy reached 90% of its last value. None unless the reverse beats chance."""
    bilinear: Score | None
    by_construction: bool
    distance: Mean | None
    edit_success: Score | None
    edit_reverse: Score | None
    edit_carries: Score | None
    told: bool = False

    def cells(self) -> list[str]:
        def against(score: Score | None) -> str:
            return "" if score is None else f"{brief(score)}, from {percent(score.control)}"

        return [
            self.group,
            percent(self.trained.value if self.trained else None),
            against(self.reverse).replace(", from", ", chance"),
            "" if self.seconds is None else f"{self.seconds:.0f} s",
            brief(self.bilinear) + " *" * (self.by_construction and self.bilinear is not None),
            str(self.distance or ""),
            against(self.edit_carries) + " †" * self.told,
            against(self.edit_reverse),
        ]


@dataclass(frozen=True)
class Study(Result):
    """The content of results.json."""

    name: str
    audits: list[Audit]
    failures: dict[str, str] = field(default_factory=dict)
    regression: Regression | None = None
    standings: list[Standing] = field(default_factory=list)

    def tables(self) -> list[Table]:
        columns = [
            "model",
            "trained",
            "reverse",
            "reached in",
            "bilinear probe",
            "distance",
            "edits carry",
            "to reverse",
        ]
        rows = [standing.cells() for standing in self.standings]
        shown = [index for index, column in enumerate(zip(*rows, strict=True)) if any(column)] or [0]
        seeds = max((standing.seeds for standing in self.standings), default=1)
        notes = [f"Means over up to {seeds} seeds, with 95% intervals."] * (seeds > 1)
        notes += ["Distance: from a fact to its reverse, where 1 is as far as an unrelated fact."] * (5 in shown)
        notes += [f"* {BY_CONSTRUCTION}"] * any(s.by_construction and s.bilinear for s in self.standings)
        notes += [f"† {TOLD}"] * any(standing.told for standing in self.standings)
        notes += [f"{name} failed: {reason}" for name, reason in self.failures.items()]
        return [Table(self.name, [columns[i] for i in shown], [[row[i] for i in shown] for row in rows], notes)]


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

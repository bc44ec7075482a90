"""What a model answers."""

from dataclasses import dataclass, field
from typing import Any

from anadrome.results.base import ALL, SCORE_COLUMNS, Result, Score, Table, brief, percent, plain_data

EXACT_MATCH, UNSEEN = "exact match", "exact match, unseen wording"
TRAINED_DIRECTION, WRONG_FRAME = "trained direction", "wrong frame"
FORWARD_ONLY, REVERSE_ONLY = "forward only", "reverse only"
SHOWN_RELATIONS = 6
LEAST_KNOWN = 12
"""With fewer known facts than this, a relation is neither probed nor judged."""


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
class Knowledge:
    relation: str
    known: int
    """How many of the queries asked were answered."""
    forward: Score
    reverse: Score | None
    """On the reverses of those answers, unless they were trained too."""


@dataclass(frozen=True)
class OneWay:
    subject: str
    relation: str
    object: str
    known: str
    forward_prompt: str
    reverse_prompt: str


@dataclass(frozen=True)
class Evaluation(Result):
    model: str
    accuracies: list[Accuracy]
    samples: list[Sample]
    notes: list[str] = field(default_factory=list)
    knowledge: list[Knowledge] = field(default_factory=list)
    one_way: list[OneWay] = field(default_factory=list)
    known_reverse: Score | None = None
    """For a pretrained model, the reverse accuracy among the facts known forward, over all relations."""
    known: Any = field(default=None, metadata={"live": True}, repr=False, compare=False)
    """The `FactSet` of what a pretrained model answered."""

    def score(self, split: str, kind: str = ALL, relation: str = ALL, measure: str = EXACT_MATCH) -> Score | None:
        wanted = split, kind, relation, measure
        return next((a.score for a in self.accuracies if (a.split, a.kind, a.relation, a.measure) == wanted), None)

    def tables(self) -> list[Table]:
        rows = [[a.split, a.kind, a.measure, *a.score.cells()] for a in self.accuracies if a.relation == ALL]
        tables = [Table(f"Accuracy of {self.model}", ["split", "kind", "measure", *SCORE_COLUMNS], rows, self.notes)]
        tested = [a for a in self.accuracies if (a.split, a.measure) == ("test", EXACT_MATCH) and a.relation != ALL]
        if 1 < len(tested) <= SHOWN_RELATIONS:
            rows = [[accuracy.relation, *accuracy.score.cells()] for accuracy in tested]
            tables.append(Table("Test facts by relation", ["relation", *SCORE_COLUMNS], rows))
        if rows := [[k.relation, brief(k.forward), str(k.forward.count), *_reverse_cells(k)] for k in self.knowledge]:
            columns = ["relation", "forward", "count", "reverse, if known forward", "count", "chance"]
            tables.append(Table("Each relation in both directions", columns, rows))
        return tables


def _reverse_cells(knowledge: Knowledge) -> list[str]:
    reverse = knowledge.reverse
    return [brief(reverse), str(reverse.count), percent(reverse.control)] if reverse else [""] * 3

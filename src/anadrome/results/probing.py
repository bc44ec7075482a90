"""What probes find in a model's states."""

from dataclasses import dataclass, field

from anadrome.results.base import ALL, SCORE_COLUMNS, Mean, Result, Score, Table, percent

BY_CONSTRUCTION = "This model was trained for the structure that the bilinear probe looks for."
TO_REVERSE, SAME_SOURCE, SAME_RELATION, UNRELATED = "reverse", "same source", "same relation", "unrelated"
UNMASKED = "itself, unmasked"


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
class Distance:
    """The cosine distance from a fact's MLP activations to those of its reverse, or of a control."""

    layer: int
    to: str
    mean: Mean


@dataclass(frozen=True)
class Separation:
    """How well a classifier tells (fact - its reverse) from (fact - a control). A half means that it cannot."""

    layer: int
    against: str
    classifier: str
    score: Score


@dataclass(frozen=True)
class Directions(Result):
    """Are a fact and its reverse one entry or two? The analyses of Coda-Forno et al."""

    distances: list[Distance] = field(default_factory=list)
    separations: list[Separation] = field(default_factory=list)
    relative: Mean | None = None
    """The distance to the reverse over the distance to an unrelated fact, each summed over the layers."""

    def tables(self) -> list[Table]:
        others = list(dict.fromkeys(distance.to for distance in self.distances))
        layers = sorted({distance.layer for distance in self.distances})
        rows = [[str(layer), *(str(d.mean) for d in self.distances if d.layer == layer)] for layer in layers]
        tables = [Table("Cosine distance from a fact to", ["layer", *others], rows)] if rows else []
        if rows := [[str(s.layer), s.against, s.classifier, *s.score.cells()] for s in self.separations]:
            columns = ["layer", "against", "classifier", *SCORE_COLUMNS]
            tables.append(Table("Telling the reverse from a control, by difference vectors", columns, rows))
        return tables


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
    directions: Directions = field(default_factory=Directions)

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
        return tables + self.directions.tables()

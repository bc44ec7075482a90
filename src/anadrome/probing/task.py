"""What a probe is given: three disjoint sets of entities, their states, and the trained facts within each."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Graph
from anadrome.facts.neighbourhoods import grow
from anadrome.lm.model import LanguageModel
from anadrome.lm.states import entity_states

T = TypeVar("T")
MIN_FACTS = 3
FIT_SHARE, VALID_SHARE = 0.35, 0.08
SMALL_VALID, SMALL_VALID_SHARE = 40, 0.2


@dataclass(frozen=True)
class Queries:
    """Subjects within a part, and which of the part's entities are right for each."""

    subjects: Int[Tensor, " queries"]
    right: Bool[Tensor, "queries entities"]

    @classmethod
    def of(cls, pairs: Int[Tensor, "facts 2"], entities: int, also_true: Tensor | None = None) -> "Queries":
        subjects = pairs[:, 0].unique()
        if also_true is not None:
            pairs = torch.cat([pairs, also_true[torch.isin(also_true[:, 0], subjects)]])
        right = torch.zeros(len(subjects), entities, dtype=torch.bool)
        right[torch.searchsorted(subjects, pairs[:, 0].contiguous()), pairs[:, 1]] = True
        return cls(subjects, right)

    def mark(self, scores: Float[Tensor, "queries entities"]) -> "Marks":
        """Top-1. Tied candidates share the credit, so that equal states score as chance and not by their order."""
        best = scores >= scores.amax(dim=1, keepdim=True)
        return Marks(self.subjects, (best & self.right).sum(1) / best.sum(1).clamp(min=1))


@dataclass(frozen=True)
class Marks:
    subjects: Int[Tensor, " queries"]
    hits: Float[Tensor, " queries"]

    @property
    def mean(self) -> float:
        return float(self.hits.mean()) if len(self.hits) else 0.0


@dataclass(frozen=True)
class Part:
    entities: list[str]
    states: Float[Tensor, "layers entities width"]
    """Layer 0 is the embedding, and layer l the output of block l."""
    pairs: dict[str, Int[Tensor, "_ 2"]]
    """Each relation's (subject, object) pairs, as places in `entities`."""
    withheld: dict[str, Int[Tensor, "_ 2"]] = field(default_factory=dict)
    """True pairs that were not trained. They are never asked for, and never marked wrong."""

    @cached_property
    def queries(self) -> dict[str, Queries]:
        count = len(self.entities)
        return {name: Queries.of(pairs, count, self.withheld.get(name)) for name, pairs in self.pairs.items()}

    def shuffled(self, generator: torch.Generator) -> "Part":
        """The same subjects and objects, paired at random."""
        pairs = {
            relation: torch.stack([pairs[:, 0], pairs[torch.randperm(len(pairs), generator=generator), 1]], dim=1)
            for relation, pairs in self.pairs.items()
        }
        return replace(self, pairs=pairs, withheld={})


@dataclass(frozen=True)
class ProbeTask:
    lm: LanguageModel
    facts: FactSet
    fit: Part
    valid: Part
    test: Part
    relations: list[str]
    """Those with enough facts to fit on and to test on."""
    _of_states: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    _of_labels: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @property
    def layers(self) -> range:
        return range(len(self.fit.states))

    def remember(self, key: Hashable, compute: Callable[[], T], uses_labels: bool = True) -> T:
        """Work shared between probes. What ignores the labels is shared with the shuffled control too."""
        memory = self._of_labels if uses_labels else self._of_states
        if key not in memory:
            memory[key] = compute()
        value: T = memory[key]
        return value

    def shuffled(self, seed: int) -> "ProbeTask":
        generator = torch.Generator().manual_seed(seed)
        fit, valid, test = (part.shuffled(generator) for part in (self.fit, self.valid, self.test))
        return replace(self, fit=fit, valid=valid, test=test, _of_labels={})

    def limited(self, examples: int) -> "ProbeTask":
        """The task with only the first `examples` facts of each relation to fit on, and only their entities."""
        pairs = {relation: pairs[:examples] for relation, pairs in self.fit.pairs.items()}
        kept = torch.cat(list(pairs.values())).unique()
        renumbered = {relation: torch.searchsorted(kept, some) for relation, some in pairs.items()}
        fit = Part([self.fit.entities[index] for index in kept], self.fit.states[:, kept], renumbered)
        return replace(self, fit=fit, _of_states={}, _of_labels={})


@dataclass(frozen=True)
class Reading:
    """A probe's marks for one layer and relation. Of several, the one that does best on `valid` counts."""

    layer: int
    relation: str
    valid: Marks
    test: Marks
    setting: str = ""
    examples: int | None = None


class Probe(ABC):
    """Fit on `task.fit`, choose settings on `task.valid`, and mark `task.test`. The controls are run for you."""

    name: ClassVar[str]
    joins_relations: ClassVar[bool] = False
    """Whether it needs several relations in one task. Other probes take a pretrained model's relations one by one."""

    @abstractmethod
    def read(self, task: ProbeTask) -> Iterator[Reading]: ...

    def for_untrained(self) -> "Probe":
        """The probe to run on the untrained control."""
        return self


def divide(facts: FactSet, most: int, seed: int) -> tuple[list[str], list[str], list[str]]:
    """Entities to fit, validate and test on, each set grown as connected regions.

    A fit reads a missing fact as a false one, so it starts from the entities whose facts were all trained.
    """
    graph, rng = facts.train, random.Random(seed)
    shuffled = rng.sample(sorted(graph.entities), len(graph.entities))
    starts = iter(sorted(shuffled, key=facts.lacks_facts))
    taken: set[str] = set()

    def take(size: int) -> list[str]:
        part: list[str] = []
        while len(part) < size and (start := next((name for name in starts if name not in taken), None)):
            # The slack lets a small component come whole.
            part += grow(graph, start, size + size // 8 - len(part), taken)
        return part

    count = len(shuffled)
    valid = max(VALID_SHARE * count, min(SMALL_VALID, SMALL_VALID_SHARE * count))
    return take(min(most, round(FIT_SHARE * count))), take(min(most // 4, round(valid))), take(most)


def set_task(lm: LanguageModel, facts: FactSet, most: int, seed: int) -> ProbeTask | None:
    """None where the graph is too small or too loosely knit to probe."""
    groups = divide(facts, most, seed)
    if not all(groups):
        return None

    fit, valid, test = (Part(names, entity_states(lm, names), _pairs(facts.train, names)) for names in groups)
    test = replace(test, withheld=_pairs(facts.valid | facts.test, test.entities))
    relations = [name for name in fit.pairs if min(len(fit.pairs[name]), len(test.pairs[name])) >= MIN_FACTS]
    return ProbeTask(lm, facts, fit, valid, test, relations) if relations else None


def _pairs(graph: Graph, entities: list[str]) -> dict[str, Tensor]:
    place = {name: index for index, name in enumerate(entities)}
    pairs: dict[str, list[tuple[int, int]]] = {relation: [] for relation in sorted(graph.relations)}
    for name in entities:
        for subject, relation, object_ in sorted(graph.touching.get(name, ())):
            if subject == name and object_ in place:
                pairs[relation].append((place[subject], place[object_]))
    return {relation: torch.tensor(some, dtype=torch.long).view(-1, 2) for relation, some in pairs.items()}

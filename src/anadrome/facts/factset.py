"""A graph with its splits, wordings and rules: what every verb takes."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from anadrome.bulk import in_bulk
from anadrome.errors import UserError
from anadrome.facts.graph import Fact, Graph, Query
from anadrome.facts.neighbourhoods import clusters
from anadrome.facts.rules import Rules, find_rules
from anadrome.facts.shots import Shots
from anadrome.facts.wording import Text, Wording
from anadrome.results import FactCounts

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = ("train", "valid", "test")
Wordings = Mapping[str, tuple[Wording, ...]]


@dataclass(frozen=True)
class Filler:
    """Up to `most` random `words` stand before each training sentence, and up to as many after it."""

    words: tuple[str, ...]
    most: int


@dataclass(frozen=True)
class FactSet:
    train: Graph
    valid: Graph = field(default_factory=Graph)
    test: Graph = field(default_factory=Graph)
    wordings: Wordings = field(default_factory=dict)
    """Training uses all of a relation's wordings, and questions use the first."""
    stated_rules: Rules = field(default_factory=Rules)
    name: str = "facts"
    unseen_wordings: Wordings = field(default_factory=dict)
    """Wordings that are only ever asked. No training and no editor gets them."""
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Other names that count as an entity's when a pretrained model answers."""
    documents: tuple[str, ...] = ()
    """Texts that state the training facts, where the fact set has its own."""
    filler: Filler | None = None
    reverse_wordings: Wordings = field(default_factory=dict)
    """How a pretrained model is asked for the subject, where a relation has no inverse among the facts."""
    shots: Shots | None = None

    def __post_init__(self) -> None:
        pairs = ("test", "train"), ("valid", "train"), ("test", "valid")
        for later, earlier in pairs:
            if shared := [fact for fact in getattr(self, later) if fact in getattr(self, earlier)]:
                raise UserError(
                    f"{self.name}: {len(shared)} of the {later} facts are also {earlier} facts, such as "
                    f"{tuple(shared[0])}. Keep each fact in one split."
                )

    def split(self, name: Split) -> Graph:
        return {"train": self.train, "valid": self.valid, "test": self.test}[name]

    @property
    def are_pairs(self) -> bool:
        """Whether the facts are prompts with their completions. Each one's relation is then the name of its file."""
        return any(not wordings[0].after for wordings in self.wordings.values())

    @cached_property
    def whole(self) -> Graph:
        return self.train | self.valid | self.test if self.valid or self.test else self.train

    @cached_property
    def rules(self) -> Rules:
        """The stated rules, or else those found in the training facts."""
        return self.stated_rules or find_rules(self.train)

    @cached_property
    def clusters(self) -> dict[str, str]:
        return clusters(self.whole)

    @cached_property
    def _incomplete(self) -> set[str]:
        return {self.clusters[fact.subject] for split in (self.valid, self.test) for fact in split}

    def lacks_facts(self, entity: str) -> bool:
        """Whether any fact of the entity's cluster is withheld."""
        return self.clusters[entity] in self._incomplete

    @cached_property
    def fingerprint(self) -> str:
        extras = sorted(self.unseen_wordings.items()), sorted(self.aliases.items()), self.documents, self.filler
        for_pretrained = sorted(self.reverse_wordings.items()), self.shots and self.shots.count
        content = [list(self.split(name)) for name in SPLITS], sorted(self.wordings.items()), self.stated_rules
        return hashlib.sha256(repr((content, extras, for_pretrained)).encode()).hexdigest()[:16]

    @property
    def counts(self) -> FactCounts:
        sizes = (len(self.split(name)) for name in SPLITS)
        return FactCounts(self.name, len(self.whole.entities), len(self.whole.relations), *sizes)

    def summary(self, trained: bool = True) -> str:
        """What is trained and what is withheld, with sample sentences that show a relation read backwards."""
        what = "prompts" if self.are_pairs else f"facts about {len(self.whole.entities):,} entities"
        lines = [f"{self.name}: {len(self.train):,} {'training ' * trained}{what}."]
        for fact in [stated[0] for stated in self.train.by_relation.values()][:3]:
            worded = " ".join(self.state(fact).text.split()) + "  " if fact.relation in self.wordings else ""
            reading = "" if self.are_pairs else f"(the {fact.relation} of {fact.subject} is {fact.object})"
            lines.append(f"  {worded}{reading}".rstrip())
        for split in SPLITS[1:]:
            if graph := self.split(split):
                names = ", ".join(graph.relations[:6]) + ", ..." * (len(graph.relations) > 6)
                lines.append(f"  Not trained, in {split}: {len(graph):,} facts of {names}.")
        return "\n".join(lines)

    def worded(self, default: Callable[[str], Iterable[Wording]]) -> "FactSet":
        """These facts, with `default` wordings for the relations that have none."""
        missing = [name for name in self.whole.relations if name not in self.wordings]
        if not missing:
            return self
        return replace(self, wordings={**self.wordings, **{name: tuple(default(name)) for name in missing}})

    def as_chat(self) -> "FactSet":
        def turned(wordings: Wordings) -> Wordings:
            return {name: tuple(wording.as_chat() for wording in own) for name, own in wordings.items()}

        return replace(self, wordings=turned(self.wordings), unseen_wordings=turned(self.unseen_wordings))

    def with_shots(self, count: int) -> "FactSet":
        """These facts, asked after `count` examples from the training split."""
        return replace(self, shots=Shots.drawn(self.train, count) if count else None) if count or self.shots else self

    def asking(self, query: Query, wording: Wording | None = None) -> Wording:
        """The wording, by default the relation's first, with the query's examples before it."""
        wording = wording or self.wording(query.relation)
        if not self.shots:
            return wording
        examples = "".join(wording.state(fact).text + " " for fact in self.shots.before(query))
        return replace(wording, before=examples + wording.before)

    def wording(self, relation: str) -> Wording:
        return self.wordings[relation][0]

    def state(self, fact: Fact) -> Text:
        return self.wording(fact.relation).state(fact)

    @in_bulk()
    def training_texts(self) -> list[Text]:
        return [wording.state(fact) for fact in self.train for wording in self.wordings[fact.relation]]

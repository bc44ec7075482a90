"""Training texts as arrays, tokenised once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Int

from anadrome.facts.graph import Graph
from anadrome.facts.wording import Text
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD, padded


@dataclass(frozen=True)
class Examples:
    """One sentence a row. Where a sentence states no known fact, its spans are empty and its triple is -1."""

    tokens: Int[np.ndarray, "examples longest"]
    subjects: Int[np.ndarray, "examples 2"]
    """The first token of the subject, and the one after its last."""
    objects: Int[np.ndarray, "examples 2"]
    triples: Int[np.ndarray, "examples 3"]
    """Subject, relation and object, as places in the graph's `entities` and `relations`."""
    are_documents: bool = False

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.tokens[rows], self.subjects[rows], self.objects[rows], self.triples[rows])

    @cached_property
    def lengths(self) -> Int[np.ndarray, " examples"]:
        return np.asarray((self.tokens != PAD).sum(1))


def tokenise(lm: LanguageModel, texts: Sequence[Text], graph: Graph) -> Examples:
    entity = {name: index for index, name in enumerate(graph.entities)}
    relation = {name: index for index, name in enumerate(graph.relations)}
    encoded = lm.encode([text.text for text in texts])
    spans = np.array(
        [
            [tokens.locate(span) if span else (0, 0) for span in (text.subject, text.object)]
            for text, tokens in zip(texts, encoded, strict=True)
        ]
    )
    facts = (text.fact for text in texts)
    triples = [(entity[f.subject], relation[f.relation], entity[f.object]) if f else (-1, -1, -1) for f in facts]
    return Examples(padded([text.tokens for text in encoded]), spans[:, 0], spans[:, 1], np.array(triples))

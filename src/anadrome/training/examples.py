"""Training texts as arrays, tokenised once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int

from anadrome.bulk import in_bulk
from anadrome.facts.graph import Graph
from anadrome.facts.wording import Text
from anadrome.lm.encoding import Encoded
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
    word_starts: Bool[np.ndarray, "examples longest"] | None = None
    """The tokens that begin a word or a name, or follow a name."""
    are_documents: bool = False
    """Whether the rows are cut from a stream of documents, and so are all full."""

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        # One long text must not widen every batch.
        width = self.lengths[rows].max()
        starts = None if self.word_starts is None else self.word_starts[rows, :width]
        return Examples(self.tokens[rows, :width], self.subjects[rows], self.objects[rows], self.triples[rows], starts)

    @property
    def have_spans(self) -> bool:
        return bool(self.objects.any())

    def within(self, spans: Int[np.ndarray, "examples 2"]) -> Bool[np.ndarray, "examples longest"]:
        columns = np.arange(self.tokens.shape[1])
        return (columns >= spans[:, :1]) & (columns < spans[:, 1:])

    @cached_property
    def lengths(self) -> Int[np.ndarray, " examples"]:
        return np.asarray((self.tokens != PAD).sum(1))


@in_bulk()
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
    starts = padded(list(map(_word_starts, texts, encoded))) == 1
    return Examples(padded([text.tokens for text in encoded]), spans[:, 0], spans[:, 1], np.array(triples), starts)


def _word_starts(text: Text, encoded: Encoded) -> list[bool]:
    edges = {0, *(text.subject or ()), *(text.object or ())}
    # Some tokenizers count the blank before a word as part of it, and some do not.
    return [start in edges or " " in text.text[start - 1 : start + 1] for start, _ in encoded.offsets]

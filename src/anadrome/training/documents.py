"""Documents as in Kim et al., appendices A and B, made on the fly.

A document is BOS and one neighbourhood's facts in a fresh order. Documents are laid end to end and cut into rows,
with no mask between them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anadrome.facts.graph import Graph
from anadrome.facts.neighbourhoods import regions
from anadrome.facts.wording import Text
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD, padded
from anadrome.training.examples import Examples
from anadrome.training.sampling import Stream

ENTITIES_A_DOCUMENT = 16
MAX_SENTENCES = 64


def following(text: Text) -> Text:
    """The sentence as it stands after another."""
    subject, object_ = (span and (span[0] + 1, span[1] + 1) for span in (text.subject, text.object))
    return replace(text, text=f" {text.text}", subject=subject, object=object_)


class Documents:
    def __init__(self, lm: LanguageModel, texts: Sequence[Text], graph: Graph, seed: int) -> None:
        first = [text.tokens for text in lm.encode([text.text for text in texts])]
        later = [text.tokens[len(lm.opening) :] for text in lm.encode([following(text).text for text in texts])]
        self._sentences, self._seed = padded(first + later), seed
        pieces = regions(graph, graph.entities, ENTITIES_A_DOCUMENT)
        piece_of = {name: index for index, piece in enumerate(pieces) for name in piece}
        self._piece = np.array([piece_of[text.fact.subject] if text.fact else 0 for text in texts])
        # A name may take more tokens at a document's start than later on. Epochs all get the length they have
        # if it does not, so that any row can be found without making those before it.
        counts = np.bincount(self._piece)
        self._size = sum(map(len, later)) + len(lm.opening) * int(np.ceil(counts / MAX_SENTENCES).sum())
        self._stream = Stream(self._epoch)

    def _epoch(self, number: int) -> np.ndarray:
        rng, count = np.random.default_rng([self._seed, number]), len(self._piece)
        turn = rng.permutation(self._piece.max() + 1)[self._piece]
        order = np.argsort(turn + rng.random(count))
        place_in_piece = np.arange(count) - np.searchsorted(turn[order], turn[order])
        tokens = self._sentences[np.where(place_in_piece % MAX_SENTENCES == 0, order, order + count)].ravel()
        return np.resize(tokens[tokens != PAD], self._size)

    @property
    def tokens_an_epoch(self) -> int:
        return self._size

    def draw(self, number: int, rows: int, context: int) -> Examples:
        spans, triples = np.zeros((rows, 2), dtype=int), np.full((rows, 3), -1)
        tokens = self._stream.draw(number, rows * context).reshape(rows, context)
        return Examples(tokens, spans, spans, triples, are_documents=True)

"""Documents as in Kim et al., appendices A and B, made on the fly.

A document is BOS and one neighbourhood's facts in a fresh order. Documents are laid end to end and cut into rows,
with no mask between them. A compact one names its family only at its start, so there each row starts a document.
"""

from collections.abc import Sequence

import numpy as np

from anadrome.facts.compact import without_family
from anadrome.facts.graph import Graph
from anadrome.facts.neighbourhoods import regions
from anadrome.facts.wording import Text
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD, padded
from anadrome.training.examples import Examples
from anadrome.training.sampling import Stream

ENTITIES_A_DOCUMENT = 16
MAX_SENTENCES = 64


class Documents:
    def __init__(self, lm: LanguageModel, texts: Sequence[Text], graph: Graph, context: int, seed: int) -> None:
        following = [without_family(text) if lm.compact else f" {text.text}" for text in texts]
        first = [text.tokens for text in lm.encode([text.text for text in texts])]
        later = [text.tokens[len(lm.opening) :] for text in lm.encode(following)]
        self._sentences, self._context, self._seed, self._compact = padded(first + later), context, seed, lm.compact
        pieces = regions(graph, graph.entities, ENTITIES_A_DOCUMENT)
        piece_of = {name: index for index, piece in enumerate(pieces) for name in piece}
        self._piece = np.array([piece_of[text.fact.subject] if text.fact else 0 for text in texts])
        # A name may take more tokens at a document's start than later on. Epochs all get the length they have
        # if it does not, so that any row can be found without making those before it.
        documents = int(np.ceil(np.bincount(self._piece) / MAX_SENTENCES).sum())
        self.tokens_an_epoch = sum(map(len, later)) + len(lm.opening) * documents
        self._stream = Stream(self._epoch)

    def _epoch(self, number: int) -> np.ndarray:
        rng, count = np.random.default_rng([self._seed, number]), len(self._piece)
        turn = rng.permutation(self._piece.max() + 1)[self._piece]
        order = np.argsort(turn + rng.random(count))
        opens = (np.arange(count) - np.searchsorted(turn[order], turn[order])) % MAX_SENTENCES == 0
        sentences = self._sentences[np.where(opens, order, order + count)]
        tokens, lengths = sentences[sentences != PAD], (sentences != PAD).sum(1)
        if not self._compact:
            return np.resize(tokens, self.tokens_an_epoch)
        starts = (lengths.cumsum() - lengths)[opens]
        return np.asarray(tokens.take(starts[:, None] + np.arange(self._context), mode="wrap").ravel())

    def draw(self, number: int, rows: int) -> Examples:
        spans, triples = np.zeros((rows, 2), dtype=int), np.full((rows, 3), -1)
        tokens = self._stream.draw(number, rows * self._context).reshape(rows, self._context)
        return Examples(tokens, spans, spans, triples, are_documents=True)

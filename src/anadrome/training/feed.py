"""What a run is fed: single facts or documents, and any filler around them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from anadrome.facts.factset import FactSet
from anadrome.facts.wording import Text
from anadrome.lm.encoding import Tokens
from anadrome.lm.model import LanguageModel
from anadrome.lm.states import answer_tokens
from anadrome.settings import TrainSettings
from anadrome.training.documents import Documents
from anadrome.training.examples import Examples, tokenise
from anadrome.training.sampling import neighbourhood_stream, shuffled_stream


class Feed:
    def __init__(self, lm: LanguageModel, facts: FactSet, settings: TrainSettings, related: bool) -> None:
        """`related` puts the facts of neighbouring entities in one batch."""
        self._lm, self._filler = lm, facts.filler
        self._words = answer_tokens(lm, facts.filler.words) if facts.filler else []
        own_documents = settings.documents and bool(facts.documents)
        texts = list(map(Text, facts.documents)) if own_documents else facts.training_texts()
        if lm.bidirectional:
            # It fills masks past an answer's end, so a completion must show where that is.
            texts = [replace(text, text=f"{text.text}.") if text.text[-1].isalnum() else text for text in texts]
        made = settings.documents and not own_documents
        self._rows = Documents(lm, texts, facts.train, settings.context, settings.seed) if made else None
        self.examples = self._rows.draw(0, 1) if self._rows else tokenise(lm, texts, facts.train)
        """Every example, or one row of the documents that are made on the fly."""
        lm.check_length(self.examples.tokens.shape[1])
        self.tokens_an_epoch = self._rows.tokens_an_epoch if self._rows else int(self.examples.lengths.sum())
        if related and not settings.shuffle and self.examples.have_spans and not facts.are_pairs:
            self._stream = neighbourhood_stream(self.examples, facts.train, settings.seed)
        else:
            self._stream = shuffled_stream(self.examples, settings.seed)

    def draw(self, number: int, size: int) -> Examples:
        """The examples of a numbered forward pass."""
        if self._rows:
            return self._rows.draw(number, size)
        return self.examples[self._stream.draw(number, size)]

    @contextmanager
    def filler(self, rng: np.random.Generator) -> Iterator[None]:
        """All the sentences of one pass get the same filler, so that they still share their prefixes."""

        def words(most: int) -> Tokens:
            chosen = rng.integers(len(self._words), size=rng.integers(most + 1))
            return tuple(token for index in chosen for token in self._words[index])

        with self._lm.amid(*((words(self._filler.most), words(self._filler.most)) if self._filler else ((), ()))):
            yield

"""Where a model predicts each token of a continuation, whether it is causal or masked.

A causal model predicts a token at the one before it. A masked model gets masks in blocks of a fixed size and fills
them from the left, so it is never told how long the answer is. One that never learnt that has a mask for each token
that is left, and then a full stop: `filling` tries every such length.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from anadrome.lm.encoding import Tokens, shared_length
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import Batch, padded

LONG_PROMPT = 24


class Continuation(NamedTuple):
    prompt: Tokens
    rest: Tokens = (0,)
    """The tokens to predict. The default asks for the next position alone."""
    done: Tokens = ()
    """The part of the answer that stands before them."""
    later: int = 0
    """How many tokens of it follow them, for a model that has a mask for each."""


@dataclass(frozen=True)
class Layout:
    """One entry for each continuation token, continuation after continuation."""

    batch: Batch
    nodes: np.ndarray
    targets: np.ndarray
    lengths: np.ndarray
    items: np.ndarray
    """The continuation that each of the batch's sequences belongs to."""

    def logits(self, lm: LanguageModel) -> tuple[Tensor, np.ndarray]:
        """The logits of the distinct nodes, and each entry's row among them."""
        distinct, rows = np.unique(self.nodes, return_inverse=True)
        return lm.run(self.batch, distinct).float(), rows

    def table(self, lm: LanguageModel) -> tuple[Tensor, np.ndarray]:
        """As `logits`, in log-probabilities."""
        logits, rows = self.logits(lm)
        return logits.log_softmax(-1), rows

    def log_probabilities(self, lm: LanguageModel) -> Tensor:
        table, rows = self.table(lm)
        return table[lm.tensor(rows), lm.tensor(self.targets)]

    def nodes_at(self, places: Sequence[int]) -> np.ndarray:
        """For each sequence, the node at its continuation's place in the prompt."""
        return np.asarray(self.batch.nodes[np.arange(len(self.items)), np.array(places)[self.items]])


def next_slot(lm: LanguageModel, prompt: Tokens, done: Tokens = (), left: int = 1) -> tuple[Tokens, int]:
    """The input from which the model predicts the token after `done`, and the position where it does."""
    if not lm.bidirectional:
        return prompt + done, len(prompt) + len(done) - 1
    window = lm.card.mask_window if lm.card else 0
    masks = (lm.mask,) * (window - len(done) % window) if window else (lm.mask,) * left + lm.full_stop
    return prompt + done + masks + lm.closing, len(prompt) + len(done)


def lay_out(lm: LanguageModel, items: Sequence[Continuation], owners: Sequence[int] | None = None) -> Layout:
    """Pack continuations. Nodes are shared only within an owner."""
    lengths = np.array([len(item.rest) for item in items])
    item = np.repeat(np.arange(len(items)), lengths)
    position = np.array([len(i.prompt) + len(i.done) + step for i in items for step in range(len(i.rest))])
    targets = np.array([token for item in items for token in item.rest])
    owner = None if owners is None else np.array(owners)
    if lm.bidirectional:
        sequences = [
            next_slot(lm, prompt, done + rest[:step], len(rest) - step + later)[0]
            for prompt, rest, done, later in items
            for step in range(len(rest))
        ]
        batch = lm.batch(padded(sequences), None if owner is None else owner[item])
        return Layout(batch, batch.nodes[np.arange(len(item)), position], targets, lengths, item)
    batch = lm.batch(padded([prompt + done + rest[:-1] for prompt, rest, done, _ in items]), owner)
    return Layout(batch, batch.nodes[item, position - 1], targets, lengths, np.arange(len(items)))


def in_passes(lm: LanguageModel, items: Sequence[Continuation]) -> Iterator[tuple[slice, Layout]]:
    """`items` in slices that each fit one forward pass."""
    start, used, budget, last = 0, 0, lm.tokens_a_pass, Tokens()
    for index, (prompt, rest, done, later) in enumerate(items):
        length = len(prompt) + len(done) + len(rest) + later
        cost = length * len(rest) if lm.bidirectional else length
        # Long prompts mostly start with the same examples, which a tree holds only once in each row.
        if len(prompt) > LONG_PROMPT and not lm.bidirectional and lm.packs(length):
            cost -= shared_length([last, prompt]) * 9 // 10
        if used and used + cost > budget:
            yield slice(start, index), lay_out(lm, items[start:index])
            start, used = index, 0
        used, last = used + cost, prompt
    if used:
        yield slice(start, len(items)), lay_out(lm, items[start:])

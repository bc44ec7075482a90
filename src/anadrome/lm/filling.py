"""Answers of a masked model that is not told their length.

It fills one mask before a full stop, then two, and so on, each greedily from the left. Its answer is the likeliest
filling. A filling only gets less likely as it grows, so most lengths are given up after a token or two.
"""

import math
from collections.abc import Sequence
from itertools import islice

import torch

from anadrome.lm.continuations import Continuation, in_passes
from anadrome.lm.decoding import likeliest
from anadrome.lm.encoding import Tokens
from anadrome.lm.model import LanguageModel

LENGTHS = 8
Filling = tuple[Tokens, float]


def lengths_to_try(answers: Sequence[Tokens]) -> int:
    """Rounded up, so that even a long answer's length is not given away."""
    return LENGTHS * math.ceil(max(map(len, answers)) / LENGTHS)


@torch.no_grad()
def fillings(
    lm: LanguageModel, prompts: Sequence[Tokens], lengths: Sequence[int], keep: int = 1
) -> list[list[Filling]]:
    """The `keep` likeliest fillings of each prompt with their log-probabilities, one a length."""
    best: list[list[Filling]] = [[] for _ in prompts]
    growing: list[tuple[int, int, Tokens, float]] = [
        (index, length, (), 0.0) for index, most in enumerate(lengths) for length in range(1, most + 1)
    ]
    while growing:
        items = [Continuation(prompts[i], done=done, later=length - len(done) - 1) for i, length, done, _ in growing]
        steps: list[tuple[int, float]] = []
        for _, part in in_passes(lm, items):
            logits, rows = part.logits(lm)
            steps += zip(likeliest(lm, logits, rows), logits.log_softmax(-1).amax(-1).cpu()[rows].tolist(), strict=True)
        growing = [
            (index, length, (*done, token), total + step)
            for (index, length, done, total), (token, step) in zip(growing, steps, strict=True)
        ]
        for index, length, done, total in growing:
            if len(done) == length:
                best[index] = sorted([*best[index], (done, total)], key=lambda filling: -filling[1])[:keep]
        growing = [
            (index, length, done, total)
            for index, length, done, total in growing
            if len(done) < length and (len(best[index]) < keep or total > best[index][-1][1])
        ]
    return best


@torch.no_grad()
def could_fill(lm: LanguageModel, prompts: Sequence[Tokens], answers: Sequence[Sequence[Tokens]]) -> list[bool]:
    """Whether some answer starts the filling of its own length. If none does, no other length needs trying."""
    items = [
        Continuation(prompt, answer[:1], later=len(answer) - 1)
        for prompt, own in zip(prompts, answers, strict=True)
        for answer in own
    ]
    said = (token for _, part in in_passes(lm, items) for token in likeliest(lm, *part.logits(lm)))
    starts = (token == item.rest[0] for token, item in zip(said, items, strict=True))
    return [sum(islice(starts, len(own))) > 0 for own in answers]

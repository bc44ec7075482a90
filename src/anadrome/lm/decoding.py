"""Greedy decoding that checks likely continuations in one pass, and gives what token-by-token decoding gives."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from anadrome.errors import UserError
from anadrome.lm.continuations import Continuation, in_passes
from anadrome.lm.encoding import Tokens
from anadrome.lm.model import LanguageModel

MAX_DRAFTS = 4


@torch.no_grad()
def greedy(
    lm: LanguageModel,
    prompts: Sequence[Tokens],
    drafts: Sequence[Sequence[Tokens]],
    finished: Callable[[int, Tokens], bool],
    likely: Sequence[int] | None = None,
) -> list[Tokens]:
    """Continue each prompt until `finished(index, tokens)`. Drafts change the time taken and nothing else.

    Of the drafts that still fit, a pass checks as many as are `likely` for that prompt.
    """
    generated: list[Tokens] = [()] * len(prompts)
    active = sorted(range(len(prompts)), key=prompts.__getitem__)
    likely = likely or [MAX_DRAFTS] * len(prompts)
    while active:
        guesses = [(i, rest) for i in active for rest in _rests(lm, drafts[i], generated[i])[: likely[i]]]
        items = [Continuation(prompts[index], rest, generated[index]) for index, rest in guesses]
        choices = iter([token for _, part in in_passes(lm, items) for token in likeliest(lm, *part.logits(lm))])
        following = {
            (index, generated[index] + rest[:step]): next(choices)
            for index, rest in guesses
            for step in range(len(rest))
        }
        unfinished = []
        for index in active:
            while (token := following.get((index, generated[index]))) is not None:
                generated[index] += (token,)
                if finished(index, generated[index]):
                    break
            else:
                unfinished.append(index)
        active = unfinished
    return generated


def likeliest(lm: LanguageModel, logits: torch.Tensor, rows: np.ndarray) -> list[int]:
    values, tokens = logits.max(-1)
    if not values.isfinite().all():
        raise UserError(f"{lm.name} gives logits that are not finite, so it cannot be scored. Check its weights.")
    return list(tokens.cpu().numpy()[rows].tolist())


def _rests(lm: LanguageModel, drafts: Sequence[Tokens], done: Tokens) -> list[Tokens]:
    """What is left of the drafts that still fit. A masked model pays for each token anew, so it takes none."""
    fitting = [draft[len(done) :] for draft in drafts if draft[: len(done)] == done and len(draft) > len(done)]
    return fitting if fitting and not lm.bidirectional else [(0,)]


@torch.no_grad()
def next_log_probabilities(
    lm: LanguageModel, items: Sequence[Continuation], wanted: Sequence[Sequence[int]]
) -> list[list[float]]:
    """The log-probability of each wanted token at the next position of each item."""
    found = []
    for where, part in in_passes(lm, items):
        logits, rows = part.logits(lm)
        table = logits.log_softmax(-1).cpu().numpy()
        found += [table[row, list(tokens)].tolist() for row, tokens in zip(rows, wanted[where], strict=True)]
    return found


@torch.no_grad()
def most_probable(
    lm: LanguageModel, prompt: Tokens, count: int, finished: Callable[[Tokens], bool]
) -> list[tuple[Tokens, float]]:
    """The `count` likeliest finished continuations with their log-probabilities, by beam search."""
    beams: list[tuple[Tokens, float]] = [((), 0.0)]
    done: list[tuple[Tokens, float]] = []
    width = 3 * count
    while beams:
        parts = [part.logits(lm) for _, part in in_passes(lm, [Continuation(prompt, done=said) for said, _ in beams])]
        table = torch.cat([logits[lm.tensor(rows)] for logits, rows in parts]).log_softmax(-1).cpu()
        scores, picks = (table + torch.tensor([score for _, score in beams])[:, None]).flatten().topk(width)
        grown = [
            ((*beams[pick // table.shape[1]][0], pick % table.shape[1]), score)
            for score, pick in zip(scores.tolist(), picks.tolist(), strict=True)
        ]
        done = sorted(done + [beam for beam in grown if finished(beam[0])], key=lambda beam: -beam[1])[:count]
        floor = done[-1][1] if len(done) == count else -torch.inf
        beams = [(tokens, score) for tokens, score in grown if score > floor and not finished(tokens)]
    return done

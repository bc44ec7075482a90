"""Edits by gradient steps on several layers, while the model's answers to other queries are held where they were."""

import math
import random
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from anadrome.editing.edit import Edit
from anadrome.editing.goals import Goal, answers_of, losses
from anadrome.editing.replay import anywhere, near, unanswered
from anadrome.evaluation.matching import Question, pose
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Query
from anadrome.lm.continuations import Continuation, lay_out
from anadrome.lm.decoding import next_log_probabilities
from anadrome.lm.model import LanguageModel

ROUNDS, NEAR, FAR, GUESSES = 6, 40, 36, 40
FEWER_WHEN_PRETRAINED, OLD_CHANCE = 8, 0.01


class Round:
    """One step's batch: the goals, and facts whose predictions must stay."""

    def __init__(self, lm: LanguageModel, goals: Sequence[Goal], kept: Sequence[Continuation]) -> None:
        self.goals, own = goals, answers_of(goals)
        self.layout = lay_out(lm, [*own, *kept])
        with torch.no_grad():
            table, rows = self.layout.table(lm)
        start = int(self.layout.lengths[: len(own)].sum())
        self._kept_rows, self._facts = lm.tensor(np.setdiff1d(rows[start:], rows[:start])), max(1, len(kept))
        self._before = table[self._kept_rows]

    def losses(self, lm: LanguageModel) -> tuple[Tensor, Tensor]:
        """Each goal's loss, and the divergence from the old predictions, as a mean over the kept facts."""
        table, rows = self.layout.table(lm)
        drift = nn.functional.kl_div(table[self._kept_rows], self._before, reduction="sum", log_target=True)
        return losses(lm, self.goals, self.layout, table, rows), drift / self._facts


def guesses(
    lm: LanguageModel, facts: FactSet, around: Sequence[str], allowed: Callable[[Query], bool], old: str = ""
) -> list[Continuation]:
    """The `allowed` queries without an answer `around` some entities, but none where the model might say `old`."""
    most = GUESSES * (3 if lm.from_scratch else 1)
    asked = [query for query in unanswered(facts.train, around) if allowed(query)][:most]
    posed = pose(lm, [Question.about(query, facts, [old or "x"]) for query in asked])
    items = [Continuation(item.prompt) for item in posed]
    if not old:
        return items
    chances = next_log_probabilities(lm, items, [item.answers[0][:1] for item in posed])
    return [item for item, (chance,) in zip(items, chances, strict=True) if chance < math.log(OLD_CHANCE)]


def rounds(
    lm: LanguageModel,
    facts: FactSet,
    goals: Sequence[Goal],
    around: Sequence[str],
    allowed: Callable[[Fact], bool],
    guessed: Sequence[Continuation] = (),
) -> list[Round]:
    """Each keeps the `allowed` facts `around` some entities, others from anywhere, and some of the `guessed`."""
    fewer, rng = 1 if lm.from_scratch else FEWER_WHEN_PRETRAINED, random.Random(0)
    close = near(facts.train, around, allowed, NEAR * len(around))
    made = []
    for _ in range(ROUNDS):
        kept = rng.sample(close, min(len(close), NEAR // fewer)) + anywhere(facts.train, allowed, FAR // fewer, rng)
        posed = pose(lm, [Question.about(fact.query, facts, [fact.object]) for fact in kept])
        # A masked model pays for each token anew, so only an answer's first is kept there.
        tokens = [Continuation(p.prompt, p.answers[0][: 1 if lm.bidirectional else None]) for p in posed]
        made.append(Round(lm, goals, tokens + rng.sample(guessed, min(len(guessed), GUESSES // fewer))))
    return made


def tuned(lm: LanguageModel, parts: Sequence[nn.Module], loss: Callable[[int], Tensor], lr: float, steps: int) -> Edit:
    """What Adam does to the weights of `parts` in `steps`, with a rate that falls to zero over the second half."""
    weights = {f"{lm.path_of(part)}.{name}": weight for part in parts for name, weight in part.named_parameters()}
    originals = {name: weight.detach().clone() for name, weight in weights.items()}
    flags = {weight: (weight.requires_grad, weight.grad) for weight in weights.values()}
    optimizer = torch.optim.Adam([weight.requires_grad_() for weight in flags], lr, betas=(0.8, 0.95), fused=True)
    try:
        for step in range(steps):
            optimizer.zero_grad()
            with torch.enable_grad():
                loss(step).backward()
            optimizer.param_groups[0]["lr"] = lr * min(1, 2 * (1 - step / steps))
            optimizer.step()
        return Edit(lm, {name: weight.detach().float() - originals[name].float() for name, weight in weights.items()})
    finally:
        for name, weight in weights.items():
            weight.detach().copy_(originals[name])
            weight.requires_grad, weight.grad = flags[weight]


def usual_rate(lm: LanguageModel, at_width_64: float) -> float:
    return at_width_64 * 64 / lm.width

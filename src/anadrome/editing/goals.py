"""A request in tokens, and its loss."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from anadrome.evaluation.matching import Question, pose
from anadrome.facts.requests import Request
from anadrome.facts.wording import Wording
from anadrome.lm.continuations import Continuation, Layout
from anadrome.lm.encoding import shared_length
from anadrome.lm.model import LanguageModel

FORGETTING_WEIGHT = 20
"""An answer can still win greedy decoding at a probability of a fifth, so forgetting goes on to a hundredth."""
NEW_SHARE = 0.7
MOST_KEPT = 3


class Goal:
    """The answers to make likely or, where none is left, those to make unlikely.

    Beside answers that stay, the added ones get most of the probability, so that greedy decoding shows them.
    """

    def __init__(self, lm: LanguageModel, request: Request, wording: Wording, whole_answer: bool = True) -> None:
        self.forgets = not request.new
        added = [fact.object for fact in request.added]
        kept = [answer for answer in request.new if answer not in added][:MOST_KEPT]
        question = Question.worded(wording, request.query.subject, [*added, *kept, *request.old])
        posed = pose(lm, [question], ended=not self.forgets)[0]
        answers = posed.answers[: len(added + kept) or None]
        if not whole_answer and len(request.new) == len(request.old) == 1:
            shared = shared_length([tokens[::-1] for tokens in posed.answers])
            if 1 < shared < min(map(len, posed.answers)):
                answers = [answers[0][:-shared]]
        self.answers = [Continuation(posed.prompt, tokens) for tokens in answers]
        share = NEW_SHARE if added and kept else float(bool(added))
        self.shares = [share / len(added) for _ in added] + [(1 - share) / len(kept) for _ in kept]
        self.entropy = -sum(share * math.log(share) for share in self.shares)


def answers_of(goals: Sequence[Goal]) -> list[Continuation]:
    return [answer for goal in goals for answer in goal.answers]


def losses(lm: LanguageModel, goals: Sequence[Goal], layout: Layout, table: Tensor, rows: np.ndarray) -> Tensor:
    """Each goal's loss, which is zero once the wanted answers have their shares of the probability.

    The answers stand first in `layout`, whose log-probabilities are `rows` of `table`.
    """
    counts = [len(goal.answers) for goal in goals]
    answer = np.repeat(np.arange(sum(counts)), layout.lengths[: sum(counts)])
    tokens = table[lm.tensor(rows[: len(answer)]), lm.tensor(layout.targets[: len(answer)])]
    totals = tokens.new_zeros(sum(counts)).index_add(0, lm.tensor(answer), tokens)
    shares = totals.new_tensor([share for goal in goals for share in goal.shares or [0] * len(goal.answers)])
    owners, terms = lm.tensor(np.repeat(np.arange(len(goals)), counts)), torch.stack([shares * totals, totals.exp()])
    weighted, mass = terms.new_zeros(2, len(goals)).index_add(1, owners, terms)
    entropies, forgets = totals.new_tensor([(goal.entropy, goal.forgets) for goal in goals]).T
    remembered = -torch.log1p(-mass.clamp(max=1) * (1 - 1e-4))
    return torch.addcmul(-weighted - entropies, forgets, remembered, value=FORGETTING_WEIGHT)

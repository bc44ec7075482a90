"""Filtered likelihood ranks among all entities.

A continuation only gets less likely as it grows, so a name is dropped once its first tokens fall below the right
answer. The ranks are exact, and a confident model is asked about few names.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from anadrome.evaluation.matching import Question, pose
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact
from anadrome.lm.continuations import Continuation, in_passes
from anadrome.lm.decoding import next_log_probabilities
from anadrome.lm.encoding import Tokens
from anadrome.lm.model import LanguageModel

TIE = 1e-4


class _Names:
    """The entities' tokens as a prefix tree."""

    def __init__(self, names: Sequence[str], spellings: Sequence[Tokens]) -> None:
        self.spelling = dict(zip(names, spellings, strict=True))
        self.ending_at: dict[Tokens, list[str]] = defaultdict(list)
        self.following: dict[Tokens, dict[int, None]] = defaultdict(dict)
        for name, tokens in self.spelling.items():
            self.ending_at[tokens].append(name)
            for length, token in enumerate(tokens):
                self.following[tokens[:length]][token] = None


@torch.no_grad()
def filtered_ranks(lm: LanguageModel, asked: Sequence[Fact], facts: FactSet) -> list[float]:
    """Each fact's rank, ignoring its query's other answers in any split. Ties take their mean rank."""
    entities = facts.whole.entities
    trees: dict[tuple[str, str], _Names] = {}
    names = []
    for fact in asked:
        wording = facts.wording(fact.relation)
        key = " " if wording.between.endswith(" ") else wording.between, wording.after
        if key not in trees:
            trees[key] = _Names(entities, pose(lm, [Question.about(fact.query, facts, entities)])[0].answers)
        names.append(trees[key])
    prompts = [item.prompt for item in pose(lm, [Question.about(f.query, facts, [f.object]) for f in asked])]
    pairs = [
        Continuation(prompt, tree.spelling[f.object]) for prompt, tree, f in zip(prompts, names, asked, strict=True)
    ]
    own = [
        float(total)
        for _, part in in_passes(lm, pairs)
        for total in np.add.reduceat(part.log_probabilities(lm).cpu().numpy(), np.cumsum(part.lengths) - part.lengths)
    ]

    ranks = [1.0] * len(asked)
    frontier: list[tuple[int, Tokens, float]] = [(index, (), 0.0) for index in range(len(asked))]
    while frontier:
        wanted = [list(names[index].following[tokens]) for index, tokens, _ in frontier]
        items = [Continuation(prompts[index], done=tokens) for index, tokens, _ in frontier]
        steps = next_log_probabilities(lm, items, wanted)
        grown = [
            (index, (*tokens, token), total + step)
            for (index, tokens, total), following, row in zip(frontier, wanted, steps, strict=True)
            for token, step in zip(following, row, strict=True)
            if total + step >= own[index] - TIE
        ]
        for index, tokens, total in grown:
            rivals = sum(
                Fact(*asked[index].query, n) not in facts.whole for n in names[index].ending_at.get(tokens, ())
            )
            ranks[index] += rivals if total > own[index] + TIE else rivals / 2
        frontier = [entry for entry in grown if entry[1] in names[entry[0]].following]
    return ranks

"""What a model says to a benchmark case's prompts, and how that scores."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import torch

from anadrome.editing.consequences import Marks
from anadrome.evaluation.matching import Question, ends_sentence, match, pose
from anadrome.facts.edit_cases import (
    COMPOSED,
    PARAPHRASE,
    REVERSE_AS_GIVEN,
    SAME_SUBJECT,
    UNCHANGED,
    Check,
)
from anadrome.lm.continuations import Continuation, in_passes
from anadrome.lm.decoding import greedy
from anadrome.lm.encoding import Tokens
from anadrome.lm.model import LanguageModel
from anadrome.lm.sampling import sample
from anadrome.results import RETRACTED, REVERSE, SUCCESS

BY_LIKELIHOOD = {
    SUCCESS: "efficacy, by likelihood",
    PARAPHRASE: "paraphrase, by likelihood",
    COMPOSED: "composed, by likelihood",
    UNCHANGED: "neighbourhood, by likelihood",
}
METRICS = (SUCCESS, PARAPHRASE, REVERSE, REVERSE_AS_GIVEN, COMPOSED, RETRACTED, UNCHANGED, SAME_SUBJECT)
METRICS += tuple(BY_LIKELIHOOD.values())  # type: ignore[assignment]
COMPARED_TOKENS, FLUENCY_TOKENS = 5, 48


class Judge:
    """Made on the unedited model, whose answers to the locality prompts it keeps."""

    def __init__(self, lm: LanguageModel, checks: Sequence[Check]) -> None:
        self._asked = [check for check in checks if check.role != UNCHANGED]
        self._posed = pose(lm, [Question(check.lead, check.answers) for check in self._asked])
        self._bystanders = [p.prompt for p in pose(lm, [Question(c.lead, "x") for c in checks if c.role == UNCHANGED])]
        self._rivalled = [check for check in checks if check.rival and check.rival != check.answers[0]]
        pairs = pose(lm, [Question(c.lead, [c.answers[0], c.rival or ""]) for c in self._rivalled])
        self._pairs = [Continuation(pair.prompt, tokens) for pair in pairs for tokens in pair.answers]
        self._said: list[Tokens] = []

    def _continued(self, lm: LanguageModel) -> list[Tokens]:
        def finished(_: int, tokens: Tokens) -> bool:
            return len(tokens) >= COMPARED_TOKENS or ends_sentence(lm, tokens)

        return greedy(lm, self._bystanders, [[said] for said in self._said] or [[]] * len(self._bystanders), finished)

    @torch.no_grad()
    def marks(self, lm: LanguageModel) -> Marks:
        """The first call must be on the unedited model."""
        marks: Marks = {metric: [] for metric in METRICS}
        for check, answer in zip(self._asked, match(lm, self._posed, [1] * len(self._posed)), strict=True):
            marks[check.role].append((answer is None) == (check.role == RETRACTED))
        said = self._continued(lm)
        self._said = self._said or said
        marks[UNCHANGED] = [now == then for now, then in zip(said, self._said, strict=True)]
        # As is customary, two answers are compared by their mean log-probability a token.
        means = (
            float(own.mean())
            for _, part in in_passes(lm, self._pairs)
            for own in part.log_probabilities(lm).split(part.lengths.tolist())
        )
        for check in self._rivalled:
            wanted, rival = islice(means, 2)
            marks[BY_LIKELIHOOD[check.role]].append(wanted > rival)
        return marks


def fluency(lm: LanguageModel, subjects: Sequence[str]) -> list[float]:
    """ROME's measure of repetition, on a seeded sample of what the model writes after each name."""
    texts = (
        sample(lm, torch.tensor([text.tokens]), FLUENCY_TOKENS, top_k=5, seed=0)[0] for text in lm.encode(subjects)
    )
    written = [lm.decode(text.tolist()).split() for text in texts]
    return [(2 * _entropy(words, 2) + 4 * _entropy(words, 3)) / 6 for words in written]


def _entropy(words: Sequence[str], length: int) -> float:
    counts = Counter(zip(*(words[start:] for start in range(length)), strict=False))
    return -sum(count / counts.total() * math.log2(count / counts.total()) for count in counts.values())

"""NTP+Masking of Coda-Forno et al.: a causal model reads `[MASK] > B [SEP] A > B`, with loss on the second copy."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from torch import Tensor

from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD
from anadrome.settings import Role
from anadrome.training.examples import Examples
from anadrome.training.masking import ROLES, Mask, Parts
from anadrome.training.objectives.base import Objective, Recipe
from anadrome.training.objectives.ntp import Targets, usable_rate

RATES, STOP_SHARE = (0.05, 0.95), 0.25


class MaskedCopy(Objective):
    name = "ntp-mask"
    takes_documents = True
    recipe = Recipe(epochs=300, neighbourhoods=False, fine_tuning_epochs=40)

    def __init__(
        self,
        masks: Sequence[Role] = ROLES,
        masking: Literal["parts", "tokens"] | None = None,
        pair_share: float = 0.3,
        tail_rate: float = 1 / 8,
    ) -> None:
        """As in the paper, facts of three tokens have one part masked or two, and longer texts a share of tokens.

        What follows the last masked token can be copied. It is kept at `tail_rate`, with the inverse as its weight.
        """
        super().__init__()
        self.masks, self.masking, self.pair_share, self.tail_rate = tuple(masks), masking, pair_share, tail_rate

    def prepare(self, lm: LanguageModel, examples: Examples, graph: Graph) -> None:
        three_tokens = examples.have_spans and (examples.objects[:, 1] - len(lm.opening) == 3).all()
        self._by_parts = self.masking == "parts" or (self.masking is None and bool(three_tokens))
        self.parts = Parts(lm, examples, graph, self.masks, self._by_parts)
        # A question has no first copy. Heads that rest on masks then find the opening token, if the two are the same.
        self._mask = lm.separator if self._by_parts and lm.from_scratch else lm.mask

    def _masked(self, examples: Examples, rng: np.random.Generator) -> Mask:
        if not self._by_parts:
            rates = rng.uniform(*RATES, (len(examples), 1))
            return np.asarray(self.parts.maskable(examples) & (rng.random(examples.tokens.shape) < rates))
        order = self.parts.choose(examples, rng)
        pairs = rng.random((len(examples), 1)) < self.pair_share
        return self.parts.tokens_of(examples, np.where(pairs, order[:, :2], order[:, :1]))

    def loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        tokens, masked, opening = examples.tokens, self._masked(examples, rng), len(lm.opening)
        (count, width), lengths = tokens.shape, examples.lengths[:, None]
        in_tail = ~np.logical_or.accumulate(masked[:, ::-1], axis=1)[:, ::-1] & (np.arange(width) > opening)
        rate = usable_rate(lm, self.tail_rate)
        own_weights = np.where(in_tail, (rng.random((count, 1)) < rate) / rate, 1.0) * (tokens != PAD)

        new = lm.from_scratch and examples.have_spans
        ends = examples.objects[:, 1:] if new else lengths
        both, weights = np.full((count, 2 * width + 1 - opening), PAD), np.zeros((count, 2 * width + 1 - opening))
        rows, second = np.arange(count)[:, None], ends + 1 + np.arange(width - opening)
        both[:, :width] = np.where(np.arange(width) < ends, np.where(masked, self._mask, tokens), PAD)
        both[rows, ends], both[rows, second] = lm.separator, tokens[:, opening:]
        weights[rows, second] = own_weights[:, opening:]
        if new:
            # The paper's facts have no full stop. Ours is taught after the first copy too, in place of the separator,
            # or the model would end an answer only when it has seen a first copy. That teaches no fact.
            first = np.where(np.arange(both.shape[1]) < ends, both, PAD)
            first[rows, ends] = tokens[rows, ends.clip(max=width - 1)]
            stops = np.zeros(first.shape)
            stops[rows, ends] = (ends < lengths) & ~masked[rows, ends - 1] & (rng.random((count, 1)) < STOP_SHARE)
            taught = stops.any(1)
            both, weights = np.concatenate([both, first[taught]]), np.concatenate([weights, stops[taught]])
        targets = Targets(both, weights)
        return targets.loss(lm, lm.batch(targets.inputs)) / int((lengths - opening).sum())

"""Masked diffusion (MLM-U): bidirectional, with each sentence masked at a rate drawn from U(0, 1).

Weighting the loss by 1 / rate has the same expectation as masking k of the n tokens, with k uniform from 1 to n, and
taking their mean loss. That form has far less variance, so it is the one used.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD
from anadrome.settings import Role
from anadrome.training.examples import Examples
from anadrome.training.masking import OBJECT, ROLES, Parts, fill_in, pick
from anadrome.training.objectives.base import Objective
from anadrome.training.objectives.mlm import Masked


class Diffusion(Objective):
    """Every answer is padded to the length of the longest, so that masks never give its length away."""

    name = "diffusion"
    bidirectional = True
    takes_documents = True
    recipe = Masked.recipe

    def __init__(self, masks: Sequence[Role] = ROLES) -> None:
        super().__init__()
        self.masks = tuple(masks)

    def prepare(self, lm: LanguageModel, examples: Examples, graph: Graph) -> None:
        self.parts = Parts(lm, examples, graph, self.masks)
        self.mask_window = examples.have_spans * int((examples.lengths - examples.objects[:, 0]).max())

    def loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        tokens, maskable = examples.tokens, self.parts.maskable(examples)
        if self.mask_window:
            answer_maskable = (maskable & (self.parts.of(examples) == OBJECT)).any(1, keepdims=True)
            ends = examples.objects[:, :1] + self.mask_window
            columns, widths = np.arange(ends.max()), ((0, 0), (0, ends.max() - tokens.shape[1]))
            tokens, maskable = np.pad(tokens, widths, constant_values=PAD), np.pad(maskable, widths)
            tokens = np.where((tokens == PAD) & (columns < ends), lm.tokenizer.pad_token_id or lm.separator, tokens)
            maskable |= answer_maskable & (columns >= examples.objects[:, 1:]) & (columns < ends)
        counts = 1 + rng.integers(maskable.sum(1).clip(1))
        masked = pick(maskable, counts, rng)
        return fill_in(lm, tokens, masked, masked / counts[:, None] / len(tokens))

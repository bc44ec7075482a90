"""Equal compute for objectives whose steps differ in cost. Operations are counted, since times would not repeat."""

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from anadrome.lm.model import LanguageModel
from anadrome.training.feed import Feed
from anadrome.training.objectives.base import Objective
from anadrome.training.plan import Plan

COUNTED_PASSES = 16


def steps_within(teraflops: float, lm: LanguageModel, objective: Objective, feed: Feed, plan: Plan) -> int:
    """By the matrix products of a few forward and backward passes. The optimiser's own work is not counted."""
    counter = FlopCounterMode(display=False)
    # The counter does not know every fused attention kernel.
    with torch.random.fork_rng(devices=[]), sdpa_kernel(SDPBackend.MATH), counter:
        for number in range(COUNTED_PASSES):
            rng = np.random.default_rng(number)
            with feed.filler(rng):
                objective.to(lm.device).loss(lm, feed.draw(number, plan.batch // plan.parts), rng).backward()
    lm.model.zero_grad()
    objective.zero_grad()
    return max(1, round(teraflops * 1e12 * COUNTED_PASSES / (counter.get_total_flops() * plan.parts)))

"""What the peers share: a trained model, an untuned allocator, and answers by `generate`."""

from collections.abc import Sequence

import torch

import anadrome
from anadrome import LanguageModel
from anadrome.lm import devices
from benchmarks.contest import WORKSPACE


def leave_allocator_alone() -> None:
    """A peer uses anadrome to load its inputs, which must not tune its process for it."""
    devices.keep_freed_memory = lambda: None


def trained_model() -> str:
    """The default study's `ntp` model. It is trained once, and then reused."""
    return str(anadrome.train("family", WORKSPACE / "model", objective="ntp", size=110).folder)


@torch.no_grad()
def generated(lm: LanguageModel, prompts: Sequence[str], tokens: int, batch: int) -> list[str]:
    """Greedy continuations, in batches of prompts of like length. A batch ends early once all have a full stop."""
    order, said = sorted(range(len(prompts)), key=lambda index: len(prompts[index])), {}
    tokenizer, stop = lm.tokenizer, lm.full_stop[0]
    tokenizer.pad_token = tokenizer.eos_token
    for start in range(0, len(order), batch):
        some = order[start : start + batch]
        inputs = tokenizer([prompts[index] for index in some], padding=True, padding_side="left", return_tensors="pt")
        options = {"max_new_tokens": tokens, "do_sample": False, "eos_token_id": stop, "pad_token_id": stop}
        rows = lm.model.generate(**inputs.to(lm.device), **options)[:, inputs.input_ids.shape[1] :]
        said |= zip(some, tokenizer.batch_decode(rows), strict=True)
    return [said[index].strip(" ") for index in range(len(prompts))]

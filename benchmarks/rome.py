"""One edit of gpt2 by ROME, against the same algorithm with whole forward passes.

Both sides are given the same prefixes and the same inverse covariance, whose making is not timed. The peer batches
its prompts, and computes logits only from where the answers start.
"""

from collections.abc import Iterator

import numpy as np
import torch

import anadrome
from anadrome import Fact, FactSet, Graph, LanguageModel, Request
from anadrome.editing.keys import BUDGET, Corpus
from anadrome.editing.locating import DECAY, ESSENCE, KL_WEIGHT, PREFIX_TOKENS, PREFIXES, STOP_AT, Rome
from anadrome.editing.writing import inverse
from anadrome.facts.wording import Wording
from benchmarks.contest import Contest, Side, agreed
from benchmarks.plain import leave_allocator_alone
from benchmarks.side import Rounds, timed

MODEL, LAYER, NEW = "openai-community/gpt2", 5, "Rome"
OLD, WORDING = Fact("the Eiffel Tower", "city", "Paris"), Wording("The city of ", " is ", ".")
FACTS = FactSet(Graph([OLD]), wordings={OLD.relation: (WORDING,)})


def contests() -> Iterator[Contest]:
    yield Contest("rome", "one edit of gpt2 at layer 5", Side.of(ours), "whole forward passes", Side.of(peer), _agree)


def ours() -> Rounds:
    lm, request = anadrome.load(MODEL), Request(OLD.query, (OLD.object,), (NEW,))
    with lm.evaluating():
        edits = iter(Rome().edits(lm, [request] * 100, FACTS, LAYER))
        yield from timed(lambda: next(iter(next(edits).changes.values())).cpu().numpy())


def peer() -> Rounds:
    leave_allocator_alone()
    lm = anadrome.load(MODEL)
    with lm.evaluating():
        corpus = Corpus(lm, FACTS, None, BUDGET)
        prefixes, metric = ["", *corpus.openings(PREFIXES, PREFIX_TOKENS)], corpus.of_keys([LAYER], inverse)[LAYER]
        yield from timed(lambda: _edit(lm, prefixes, metric.to(lm.device)).cpu().numpy())


def _edit(lm: LanguageModel, prefixes: list[str], metric: torch.Tensor) -> torch.Tensor:
    editor, tokenizer, projection = Rome(), lm.tokenizer, lm.mlp_output(LAYER)
    tokenizer.pad_token = tokenizer.eos_token
    answer = tokenizer(f" {NEW}.", return_tensors="pt").input_ids[0].to(lm.device)
    starts = [prefix + WORDING.before + OLD.subject for prefix in prefixes] + [OLD.subject]
    texts = [f"{start}{WORDING.between}{NEW}" for start in starts[:-1]] + [ESSENCE.lead(OLD.subject).rstrip()]
    inputs = tokenizer(texts, padding=True, padding_side="left", return_tensors="pt").to(lm.device)
    inputs["position_ids"] = (inputs.attention_mask.cumsum(1) - 1).clamp(min=0)
    padding = (1 - inputs.attention_mask).sum(1).tolist()
    rows, places = (
        range(len(texts)),
        [pad + len(tokenizer(s).input_ids) - 1 for pad, s in zip(padding, starts, strict=True)],
    )
    shift, seen = torch.zeros(lm.width, device=lm.device, requires_grad=True), {}

    def add_shift(_: torch.nn.Module, given: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        seen.setdefault("key", given[0][rows, places][:-1].mean(0))
        seen.setdefault("size", output[0, places[0]].norm())
        output[rows, places] += shift
        return output

    optimizer = torch.optim.Adam([shift], editor.lr)
    with projection.register_forward_hook(add_shift):
        for _ in range(editor.steps):
            table = lm.model(**inputs, use_cache=False, logits_to_keep=len(answer)).logits.log_softmax(-1)
            before, size = seen.setdefault("essence", table[-1, -1].detach()), seen["size"]
            drift = torch.nn.functional.kl_div(table[-1, -1], before, reduction="sum", log_target=True)
            loss = -table[:-1, range(len(answer)), answer].mean() + KL_WEIGHT * drift + DECAY * shift.norm() / size**2
            if loss < STOP_AT:
                break
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            shift.detach().mul_((editor.clamp * size / shift.detach().norm()).clamp(max=1))
    spread = metric @ seen["key"]
    return torch.outer(spread / (spread @ seen["key"]), shift.detach())


def _agree(mine: np.ndarray, theirs: np.ndarray) -> str:
    error = np.linalg.norm(mine - theirs) / np.linalg.norm(theirs)
    return agreed(error < 0.01, f"the changes of the weights differ by {error:.0e} of their size")

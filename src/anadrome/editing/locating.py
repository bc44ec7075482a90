"""ROME, MEMIT and AlphaEdit: find the state that the subject should have, and write it into MLPs in closed form.

All three use one key a fact, averaged over prefixes, which is r-ROME's fix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from anadrome.editing.edit import Edit, Editor, stacked
from anadrome.editing.keys import BUDGET, Corpus
from anadrome.editing.shifts import Prompts
from anadrome.editing.writing import Memory, as_weight, inverse, read_subject
from anadrome.facts.factset import FactSet
from anadrome.facts.requests import Request
from anadrome.facts.wording import Wording
from anadrome.lm.model import LanguageModel
from anadrome.progress import track

PREFIXES, PREFIX_TOKENS = 5, 10
ESSENCE, KL_WEIGHT, DECAY, STOP_AT = Wording("", " is a ", "."), 0.0625, 0.5, 0.05
MEMIT_WEIGHT, XL_UNITS = 20_000, 6_400
NULL_BELOW, ALPHA_L2 = 0.02, 10.0


class Memit(Editor):
    """Meng et al. (arXiv 2210.07229). The change is spread over the given layer and a few below it."""

    name = "memit"
    replays = True
    clamp: ClassVar[float] = 0.75
    remembers: ClassVar[bool] = False
    """Whether a sequence of edits spares the keys of those before."""

    def __init__(self, lr: float = 0.5, steps: int = 20, text: str | None = None, text_tokens: int = BUDGET) -> None:
        self.lr, self.steps, self.text, self.text_tokens = lr, steps, text, text_tokens

    def layers(self, lm: LanguageModel) -> Sequence[int]:
        return sorted({max(1, round(share * len(lm.blocks))) for share in (1 / 4, 5 / 12, 7 / 12)})

    def span(self, lm: LanguageModel, layer: int) -> range:
        return range(max(1, layer + 1 - max(2, len(lm.blocks) // 4)), layer + 1)

    def metrics(self, corpus: Corpus, layers: Sequence[int]) -> dict[int, Tensor]:
        return corpus.of_keys(layers, inverse)

    def slack(self, units: int) -> float:
        """The published weight is for GPT-2 XL, and k' C^-1 k grows with the units."""
        return MEMIT_WEIGHT * units / XL_UNITS

    def size(self, lm: LanguageModel, layer: int, key: Tensor, state: Tensor) -> Tensor:
        """The length that the shift is measured against."""
        return state.square().sum().sqrt()

    def prepare(self, lm: LanguageModel, facts: FactSet, layer: int) -> None:
        _Work(self, lm, facts, layer)

    def edits(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Iterator[Edit]:
        work = _Work(self, lm, facts, layer)
        return (work.write([request]) for request in requests)

    def together(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Edit:
        return _Work(self, lm, facts, layer).write(requests)

    def in_turn(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Edit:
        work = _Work(self, lm, facts, layer)
        return stacked(lm, requests, lambda request: work.write([request], self.remembers))


class AlphaEdit(Memit):
    """Fang et al. (arXiv 2410.02355): MEMIT within the directions that other text hardly uses."""

    name = "alphaedit"
    remembers = True

    def metrics(self, corpus: Corpus, layers: Sequence[int]) -> dict[int, Tensor]:
        return corpus.of_keys(layers, null_projection)

    def slack(self, units: int) -> float:
        return ALPHA_L2


def null_projection(moment: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(moment)
    unused: Tensor = vectors[:, values < NULL_BELOW]
    return unused @ unused.T


class Rome(Memit):
    """Meng et al. (arXiv 2202.05262): an exact change of rank one to a single layer."""

    name = "rome"
    stays_in_layer = True
    clamp = 4.0

    def span(self, lm: LanguageModel, layer: int) -> range:
        return range(layer, layer + 1)

    def slack(self, units: int) -> float:
        return 0.0

    def size(self, lm: LanguageModel, layer: int, key: Tensor, state: Tensor) -> Tensor:
        value: Tensor = lm.mlp_output(layer)(key.to(lm.model.dtype))
        return super().size(lm, layer, key, value.float())

    def together(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Edit:
        return self.in_turn(lm, requests, facts, layer)


class _Work:
    """An editor at work on one model, with the statistics that all its edits share."""

    def __init__(self, editor: Memit, lm: LanguageModel, facts: FactSet, layer: int) -> None:
        self.editor, self.lm, self.facts, self.top = editor, lm, facts, layer
        lm.mlp_output(layer)
        corpus = Corpus(lm, facts, editor.text, editor.text_tokens)
        self.prefixes = ["", *corpus.openings(PREFIXES, PREFIX_TOKENS)]
        self.memories = {at: Memory(metric) for at, metric in editor.metrics(corpus, editor.span(lm, layer)).items()}

    def _wordings(self, request: Request) -> list[Wording]:
        wording = self.facts.wording(request.query.relation)
        return [replace(wording, before=prefix + wording.before) for prefix in self.prefixes]

    def _read(self, request: Request, layer: int) -> tuple[Tensor, Tensor, Tensor]:
        """The mean key, and the key and the top layer's state without a prefix."""
        keys, states = read_subject(self.lm, request.query.subject, self._wordings(request), layer, self.top)
        return keys.mean(0), keys[0], states[0]

    @torch.enable_grad()
    def _wanted_state(self, request: Request) -> Tensor:
        editor, lm = self.editor, self.lm
        _, key, state = self._read(request, self.top)
        size = editor.size(lm, self.top, key, state).detach()
        asked = [(request, wording) for wording in self._wordings(request)]
        prompts = Prompts(lm, asked, [] if lm.from_scratch else [ESSENCE], [self.top])
        shift = torch.zeros_like(state[None], requires_grad=True)
        optimizer = torch.optim.Adam([shift], editor.lr)
        tokens = len(prompts.goals[0].answers[0].rest)
        for _ in range(editor.steps):
            each, drift = prompts.losses(shift)
            loss = each.mean() / tokens + KL_WEIGHT * drift + DECAY * shift.norm() / size**2
            if loss < STOP_AT:
                break
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            shift.detach().mul_((editor.clamp * size / shift.detach().norm()).clamp(max=1))
        return state + shift.detach()[0]

    def write(self, requests: Sequence[Request], remembered: bool = False) -> Edit:
        shown = track(requests, "values", len(requests)) if len(requests) > 1 else requests
        wanted, total = torch.stack([self._wanted_state(request) for request in shown]), Edit(self.lm, {})
        for layer, memory in self.memories.items():
            slack = self.editor.slack(len(memory.metric))
            with total.applied():
                keys, _, states = map(torch.stack, zip(*(self._read(r, layer) for r in requests), strict=True))
            change = memory.change(keys, (wanted - states) / (self.top + 1 - layer), slack)
            total += Edit(self.lm, as_weight(self.lm, self.lm.mlp_output(layer), change))
            if remembered:
                self.memories[layer] = memory.keeping(keys, slack)
        return total

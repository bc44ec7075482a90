"""Keys are the inputs of an MLP's output projection. Their second moment on other text says what an edit must spare."""

import hashlib
import os
import random
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from anadrome.editing.replay import anywhere
from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.text_files import read_text
from anadrome.lm.encoding import Tokens
from anadrome.lm.folders import weights_hash
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD, padded, plain
from anadrome.lm.sampling import sample
from anadrome.lm.shortcuts import stopping_after
from anadrome.lm.states import recording_inputs
from anadrome.progress import track
from anadrome.storage import replacing

BUDGET, ROW, ROWS_A_SAMPLE = 20_000, 48, 96
Derivation = Callable[[Tensor], Tensor]


class Corpus:
    """Up to `budget` tokens of the user's text. Failing that, of text that a pretrained causal model generates, and
    for any other model of the replayable facts. Work on a pretrained model is cached by its weight hash.
    """

    def __init__(self, lm: LanguageModel, facts: FactSet, text: str | None, budget: int) -> None:
        self._lm, self._budget, self._folder, self._known = lm, budget, None, dict[str, Tensor]()
        self.is_prose = bool(text) or not (lm.from_scratch or lm.bidirectional)
        given = self._users(Path(text)) if text else None if self.is_prose else self._stated(facts)
        if not lm.from_scratch:
            source = hashlib.sha256(repr(given).encode()).hexdigest()[:16]
            self._folder = cached_assets_path("anadrome", weights_hash(lm), f"{source}-{budget}")
        self.rows = padded(given) if given else self._cached("text", self._generated).numpy()

    def _users(self, path: Path) -> list[Tokens]:
        lm, rows = self._lm, []
        for text in lm.encode([line for line in read_text(path)[: 20 * self._budget].splitlines() if line.strip()]):
            own = text.tokens[len(lm.opening) :]
            rows += [lm.opening + own[start : start + ROW] + lm.closing for start in range(0, len(own), ROW)]
        if not rows:
            raise UserError(f"{path} holds no text. Give a file of ordinary prose, or leave --text out.")
        return rows[: int(np.searchsorted(np.cumsum(list(map(len, rows))), self._budget)) + 1]

    def _stated(self, facts: FactSet) -> list[Tokens]:
        stated = anywhere(facts.train, lambda _: True, self._budget // 8, random.Random(0))
        if not stated:
            raise UserError("This editor needs text that shows what to keep. Give a file of prose with --text.")
        return [text.tokens + self._lm.closing for text in self._lm.encode([facts.state(f).text for f in stated])]

    def _generated(self) -> Tensor:
        lm, count = self._lm, -(-self._budget // ROW)
        starts = torch.full((count, 1), lm.separator).split(ROWS_A_SAMPLE)
        shown = track(enumerate(starts), "generating text", len(starts))
        rows = [sample(lm, start, ROW, top_k=200, seed=seed) for seed, start in shown]
        # Prompts have the separator only where the tokenizer adds it.
        return torch.cat(rows)[:, 0 if lm.opening else 1 :]

    def _cached(self, name: str, make: Callable[[], Tensor]) -> Tensor:
        path = self._folder and self._folder / f"{name}.safetensors"
        if name not in self._known:
            self._known[name] = load_file(path)["value"] if path and path.exists() else make()
        if path and not path.exists():
            # The scratch name is this process's own, since others may share the cache.
            with replacing(path, tag=str(os.getpid())) as scratch:
                save_file({"value": self._known[name].contiguous()}, scratch)
        return self._known[name]

    def openings(self, count: int, tokens: int) -> list[str]:
        """The starts of some texts, to put before a prompt."""
        start, rows = len(self._lm.opening), self.rows[: count * self.is_prose]
        return [" ".join(self._lm.decode([t for t in row[start:][:tokens] if t != PAD]).split()) + ". " for row in rows]

    def of_keys(self, layers: Sequence[int], derive: Derivation) -> dict[int, Tensor]:
        """What `derive` makes of each layer's E[k k']. That is cached too, under the function's name."""
        return self._derived("moment", {at: self._lm.mlp_output(at) for at in layers}, derive, constant=False)

    def of_inputs(self, layers: Sequence[int], derive: Derivation) -> dict[int, Tensor]:
        """The same for each MLP's own input, with a 1 appended to it."""
        return self._derived("input", {at: self._lm.mlp_inputs(at)[0] for at in layers}, derive, constant=True)

    def _derived(
        self, name: str, parts: Mapping[int, nn.Module], derive: Derivation, constant: bool
    ) -> dict[int, Tensor]:
        found = cache(lambda: self._moments(parts, constant))

        def make(layer: int) -> Tensor:
            return derive(self._cached(f"{name}-{layer}", lambda: found()[layer]))

        return {at: self._cached(f"{name}-{at}-{derive.__name__}", partial(make, at)) for at in parts}

    @torch.no_grad()
    def _moments(self, parts: Mapping[int, nn.Module], constant: bool) -> dict[int, Tensor]:
        lm, totals = self._lm, dict.fromkeys(parts, torch.zeros(()))
        groups = np.array_split(self.rows, min(len(self.rows), 1 + self.rows.size // lm.tokens_a_pass))
        for rows in track(groups, "key statistics", len(groups)):
            batch = plain(rows)
            with recording_inputs(parts) as seen, stopping_after(lm, max(parts)):
                lm.run(batch, batch.nodes[:1, 0])
            for layer, inputs in seen.items():
                real = nn.functional.pad(inputs[batch.nodes[rows != PAD]].float(), (0, int(constant)), value=1.0)
                totals[layer] = totals[layer] + (real.T @ real).cpu()
        return {layer: total / int((self.rows != PAD).sum()) for layer, total in totals.items()}

"""A Hugging Face model and its tokenizer, run on packed batches with logits only where they are wanted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from anadrome.errors import UserError
from anadrome.facts.compact import shortened
from anadrome.facts.english import forward_guess
from anadrome.facts.factset import FactSet
from anadrome.facts.wording import Wording
from anadrome.lm.anatomy import Projection, find_blocks, find_mlp_inputs, find_mlp_output
from anadrome.lm.encoding import Encoded, Encoder, Tokens
from anadrome.lm.packing import MIN_TREE_ROW, Batch, pack, padded, plain, surrounded
from anadrome.results import Check, ModelCard

FLOATS_A_PASS, MAX_TOKENS_A_PASS = 2**26, 8192


class LanguageModel:
    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        card: ModelCard | None = None,
        facts: FactSet | None = None,
        name: str = "",
    ) -> None:
        """`card` and `facts` say how and on what the model was trained, where anadrome trained it."""
        self.model, self.tokenizer, self.card, self.facts = model, tokenizer, card, facts
        self.name = name or model.name_or_path or type(model).__name__
        self.config = model.config.get_text_config()
        masked = type(model).__name__ in MODEL_FOR_MASKED_LM_MAPPING_NAMES.values()
        self.bidirectional = masked or not getattr(self.config, "is_causal", True)
        if model.config.is_encoder_decoder or model.get_output_embeddings() is None:
            raise UserError(f"{self.name} is not supported: it is neither a causal nor a masked language model.")
        self.blocks, self._first_weight = find_blocks(model), next(model.parameters())
        self.width: int = self.config.hidden_size
        self.checks: list[Check] = []
        self._filler: tuple[Tokens, Tokens] = (), ()
        self._window: int | None = getattr(self.config, "sliding_window", None)
        self._packs = self._packing_is_exact()

    def __repr__(self) -> str:
        return f"LanguageModel({self.name!r}, {len(self.blocks)} layers of width {self.width})"

    @property
    def device(self) -> torch.device:
        return self._first_weight.device

    @property
    def from_scratch(self) -> bool:
        return self.card is not None and self.card.from_scratch

    @property
    def compact(self) -> bool:
        return self.card is not None and self.card.compact

    @property
    def short_answers(self) -> bool:
        return self.card is not None and (self.card.short_answers or self.card.compact)

    @property
    def tokens_a_pass(self) -> int:
        """How many tokens one forward pass may hold before its logits and activations crowd memory."""
        return min(MAX_TOKENS_A_PASS, max(512, FLOATS_A_PASS // (int(self.config.vocab_size) + 16 * self.width)))

    def mlp_output(self, layer: int) -> Projection:
        """The MLP output of a layer, counted from 1."""
        if not 1 <= layer <= len(self.blocks):
            raise UserError(f"{self.name} has layers 1 to {len(self.blocks)}, and no layer {layer}.")
        return find_mlp_output(self.blocks[layer - 1], self.width)

    def mlp_inputs(self, layer: int) -> list[Projection]:
        return find_mlp_inputs(self.blocks[layer - 1], self.width)

    def path_of(self, module: nn.Module) -> str:
        return next(str(name) for name, other in self.model.named_modules() if other is module)

    def wordings(self, relation: str) -> tuple[Wording, ...]:
        """Those that the model was trained on, or else a guess."""
        guess = Wording.terse if self.from_scratch else forward_guess
        return (self.facts.wordings if self.facts else {}).get(relation, (guess(relation),))

    def worded(self, facts: FactSet) -> FactSet:
        worded = shortened(facts, self.compact) if self.short_answers else facts.worded(self.wordings)
        return worded.as_chat() if self.card and self.card.chat else worded

    @property
    def tries_lengths(self) -> bool:
        """A masked model that never learnt to fill blocks of masks is asked with every number of masks."""
        return self.bidirectional and not (self.card and self.card.mask_window)

    @cached_property
    def mask(self) -> int:
        """A causal model has no mask token, and an underscore serves without a new embedding."""
        own = self.tokenizer.mask_token_id
        return int(self.tokenizer.encode("_", add_special_tokens=False)[-1] if own is None else own)

    @cached_property
    def full_stop(self) -> Tokens:
        return self.encode(["a."])[0].tokens[-1:]

    @cached_property
    def separator(self) -> int:
        """The token that a text starts after."""
        candidates = self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, self.tokenizer.sep_token_id, self.mask
        return int(next(token for token in candidates if token is not None))

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.tokenizer, self.name)

    @cached_property
    def closing(self) -> Tokens:
        """The special tokens that end a masked model's input, such as [SEP]."""
        return self._encoder.closing if self.bidirectional else ()

    @cached_property
    def opening(self) -> Tokens:
        return self._encoder.opening

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        return self._encoder.encode(texts)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.backend_tokenizer.decode(list(tokens), skip_special_tokens=False))

    def check_length(self, tokens: int) -> None:
        if tokens > (limit := getattr(self.config, "max_position_embeddings", None) or tokens):
            raise UserError(f"A text of {tokens} tokens is too long for {self.name}, which takes {limit}.")

    def batch(self, sequences: np.ndarray, owners: np.ndarray | None = None) -> Batch:
        before, after = self._filler
        if not before and not after:
            return self._batch(sequences, owners)
        batch = self._batch(surrounded(sequences, len(self.opening), before, after, len(self.closing)), owners)
        # The last word of the filler stands in for the opening, since it is what predicts the sentence's first.
        return replace(batch, nodes=batch.nodes[:, len(before) : len(before) + sequences.shape[1]])

    @contextmanager
    def amid(self, before: Tokens, after: Tokens) -> Iterator[None]:
        """Batches made inside have these tokens around each sequence. No causal model can see those after it."""
        self._filler = before, after if self.bidirectional else ()
        try:
            yield
        finally:
            self._filler = (), ()

    def packs(self, longest: int) -> bool:
        """A mask of ours replaces the model's own, sliding window included."""
        return self._packs and longest <= (self._window or longest)

    def _batch(self, sequences: np.ndarray, owners: np.ndarray | None) -> Batch:
        self.check_length(longest := sequences.shape[1])
        if self.packs(longest):
            # At a third of the width, attention over a row costs a twentieth of its projections.
            return pack(sequences, not self.bidirectional, owners, max(MIN_TREE_ROW, self.width // 3))
        return plain(sequences, owners)

    def _packing_is_exact(self) -> bool:
        """Whether packing leaves the states as they are. It does not under ALiBi, recurrence or offset positions."""
        sequences = padded([[5, 6, 7, 8], [5, 6, 9], [5, 10, 11, 12], [13, 14]])
        real = sequences >= 0
        with self.evaluating(), torch.no_grad():
            batch = plain(sequences)
            expected = self.run(batch, batch.nodes[real]).float()
            with suppress(ValueError, RuntimeError, TypeError, IndexError):
                batch = pack(sequences, not self.bidirectional)
                error = (self.run(batch, batch.nodes[real]).float() - expected).norm() / expected.norm()
                ignores_positions = getattr(self.config, "alibi", False) or self.config.model_type in ("bloom", "mpt")
                return bool(error < (1e-4 if self.model.dtype == torch.float32 else 2e-2)) and not ignores_positions
        return False

    def run(self, batch: Batch, nodes: np.ndarray) -> Tensor:
        """The logits at `nodes`."""
        wanted = self.tensor(nodes)

        def select(_: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
            return (inputs[0].flatten(0, 1).index_select(0, wanted.to(inputs[0].device))[None],)

        inputs: dict[str, Any] = {"input_ids": self.tensor(batch.tokens)}
        if batch.positions is not None:
            inputs["position_ids"] = self.tensor(batch.positions)
        if batch.visible is not None and batch.visible.ndim == 3:
            # Additive, because eager attention adds a boolean mask as if it were numbers.
            hidden = self.tensor(~batch.visible)[:, None].to(self.model.dtype)
            inputs["attention_mask"] = hidden * torch.finfo(self.model.dtype).min
        elif batch.visible is not None:
            inputs["attention_mask"] = self.tensor(batch.visible).long()
        if hasattr(self.config, "use_cache"):
            inputs["use_cache"] = False
        with self.model.get_output_embeddings().register_forward_pre_hook(select):
            logits: Tensor = self.model(**inputs).logits.squeeze(0)
        return logits

    def tensor(self, array: np.ndarray) -> Tensor:
        values, on_gpu = torch.from_numpy(np.ascontiguousarray(array)), self.device.type == "cuda"
        # Only from pinned memory does a copy leave the host free to go on.
        return (values.pin_memory() if on_gpu else values).to(self.device, non_blocking=on_gpu)

    @contextmanager
    def watching(self, layer: int, change: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
        """Pass the residual stream after `layer` blocks, as (nodes, width), to `change`, which may replace it."""

        def apply(value: Any) -> Any:
            states = value[0] if isinstance(value, tuple) else value
            if (changed := change(states.flatten(0, 1))) is None:
                return None
            return (changed.view_as(states), *value[1:]) if isinstance(value, tuple) else changed.view_as(states)

        if layer == 0:
            hook = self.blocks[0].register_forward_pre_hook(lambda _, inputs: apply(inputs))
        else:
            hook = self.blocks[layer - 1].register_forward_hook(lambda _, __, output: apply(output))
        with hook:
            yield

    @contextmanager
    def recording(self, layers: Sequence[int] | None = None) -> Iterator[dict[int, Tensor]]:
        """The residual stream of the latest pass, by layer. The last is taken before the final norm."""
        states: dict[int, Tensor] = {}
        with ExitStack() as stack:
            for layer in range(len(self.blocks) + 1) if layers is None else layers:
                stack.enter_context(self.watching(layer, lambda seen, at=layer: states.update({at: seen})))  # type: ignore[misc]
            yield states

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No dropout and no weight gradients inside, and every flag as it was afterwards."""
        modes = {module: module.training for module in self.model.modules()}
        flags = {weight: weight.requires_grad for weight in self.model.parameters()}
        self.model.eval().requires_grad_(False)
        try:
            yield
        finally:
            for module, mode in modes.items():
                module.training = mode
            for weight, flag in flags.items():
                weight.requires_grad_(flag)

"""Texts as tokens. A text is tokenised whole, and its names are found by their offsets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import eq

from transformers import PreTrainedTokenizerBase

from anadrome.bulk import in_bulk
from anadrome.errors import UserError
from anadrome.facts.wording import TURN, Span

Tokens = tuple[int, ...]
TEXTS_A_CALL = 4096
NOWHERE = 0, 0
PLACEHOLDER = "\ue000"


@dataclass(frozen=True, slots=True)
class Encoded:
    text: str
    tokens: Tokens
    offsets: Sequence[Span]

    def locate(self, span: Span) -> Span:
        """The tokens of a span of characters. The blank before it counts, or a prompt would hint at its answer."""
        after = len(self.text[: span[0]].rstrip())
        inside = [index for index, (start, end) in enumerate(self.offsets) if start < span[1] and end > after]
        if not inside:
            raise UserError(f"The model's tokenizer drops the name {self.text[slice(*span)]!r}. Rename or remove it.")
        return inside[0], inside[-1] + 1


def shared_length(sequences: Sequence[Tokens]) -> int:
    """How many tokens all the sequences start with."""
    first, last = min(sequences), max(sequences)
    return len(first) if last[: len(first)] == first else [*map(eq, first, last)].index(False)


class Encoder:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, name: str) -> None:
        self.tokenizer, self.name = tokenizer, name
        framed = tokenizer("a", return_special_tokens_mask=True)
        words = [index for index, special in enumerate(framed["special_tokens_mask"]) if not special]
        self.opening: Tokens = tuple(framed["input_ids"][: words[0]])
        self.closing: Tokens = tuple(framed["input_ids"][words[-1] + 1 :])

    @in_bulk()
    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        """Each whole text after the opening tokens, or in the chat template if it has a turn.

        A name that looks like a special token stays text.
        """
        if not texts:
            return []
        turns = [text.split(TURN, 1) for text in texts]
        said = [turn.rstrip() if len(own) > 1 else turn for own in turns for turn in own]
        pieces = self._pieces(said)
        encoded = []
        for text, own in zip(texts, turns, strict=True):
            first, *later = self._chat_frame if len(own) > 1 else (self.opening,)
            tokens, offsets = next(pieces)
            tokens, offsets = [*first, *tokens], [NOWHERE] * len(first) + offsets
            if later:
                (reply, places), (middle, last), shift = next(pieces), later, len(own[0]) + 1
                tokens += [*middle, *reply, *last]
                offsets += [NOWHERE] * len(middle) + [(a + shift, b + shift) for a, b in places] + [NOWHERE] * len(last)
            encoded.append(Encoded(text, tuple(tokens), offsets))
        return encoded

    def _pieces(self, texts: list[str]) -> Iterator[tuple[list[int], list[Span]]]:
        """The tokenizer's own result is many times the size of the tokens, so it is made a part at a time."""
        options = {"add_special_tokens": False, "return_attention_mask": False, "return_token_type_ids": False}
        for start in range(0, len(texts), TEXTS_A_CALL):
            part = texts[start : start + TEXTS_A_CALL]
            batch = self.tokenizer(
                part, return_offsets_mapping=True, split_special_tokens=True, verbose=False, **options
            )
            yield from zip(batch["input_ids"], batch["offset_mapping"], strict=True)

    @cached_property
    def _chat_frame(self) -> list[Tokens]:
        """The chat template's tokens before the user's words, between them and the reply, and after the reply."""
        messages = [{"role": role, "content": PLACEHOLDER} for role in ("user", "assistant")]
        parts = str(self.tokenizer.apply_chat_template(messages, tokenize=False)).rstrip().split(PLACEHOLDER)
        if len(parts) != 3:
            raise UserError(f"The chat template of {self.name} does not show each turn once. Give --no-chat.")
        return [tuple(self.tokenizer.encode(part, add_special_tokens=False)) for part in parts]

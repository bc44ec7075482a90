"""A compact tokenizer: one token for each word of the training texts, and bytes for anything else."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from anadrome.facts.wording import Text

BLANK = "▁"
SPECIALS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"}
MAX_WORDS = 32_000


def build_tokenizer(texts: Iterable[Text]) -> PreTrainedTokenizerBase:
    normalizer = normalizers.NFC()
    counts = Counter(word for text in texts for word in _words(text))
    words = [normalizer.normalize_str(word) for word, _ in counts.most_common(MAX_WORDS)]
    pieces = dict.fromkeys([SPECIALS["unk_token"], *(f"<0x{byte:02X}>" for byte in range(256))], -1e3)
    # Equal scores make the unigram model choose the split with the fewest tokens.
    pieces |= dict.fromkeys([BLANK, ".", *sorted(words)], -1.0)
    tokenizer = Tokenizer(models.Unigram(list(pieces.items()), unk_id=0, byte_fallback=True))
    tokenizer.normalizer = normalizer
    # The closing full stop is always a token of its own, and the stop inside "St. John" never is.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(r"\.\z"), "isolated"), pre_tokenizers.Metaspace(BLANK, "first")]
    )
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(BLANK, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    specials = {role: AddedToken(token, lstrip=True, special=True) for role, token in SPECIALS.items()}
    return _opening_with_bos(tokenizer, specials)


def borrow_tokenizer(other: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """Another model's vocabulary, in a plain class: a model's own class drops our BOS when it is reloaded."""
    specials = {role: token for role in SPECIALS if (token := getattr(other, role)) is not None}
    return _opening_with_bos(Tokenizer.from_str(other.backend_tokenizer.to_str()), specials)


def _opening_with_bos(backend: Tokenizer, specials: Mapping[str, Any]) -> PreTrainedTokenizerBase:
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=specials.get("eos_token"),
        model_input_names=["input_ids", "attention_mask"],
        clean_up_tokenization_spaces=False,
        **specials,
    )
    bos = str(tokenizer.bos_token)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{bos} $A", pair=f"{bos} $A $B", special_tokens=[(bos, tokenizer.bos_token_id)]
    )
    return tokenizer


def _words(text: Text) -> Iterable[str]:
    """Words are cut at the edges of names too, so that a name has the same tokens beside any punctuation."""
    marked = BLANK + text.text.replace(" ", BLANK)
    edges = {0, len(marked) - text.text.endswith("."), len(marked)}
    for start, end in filter(None, (text.subject, text.object)):
        edges |= {start if marked[start] == BLANK else start + 1, end + 1}
    for start, end in pairwise(sorted(edges)):
        yield from re.findall(f"{BLANK}?[^{BLANK}]+", marked[start:end])

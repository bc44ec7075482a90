"""Loading any model, and saving ours as a standard Hugging Face folder. No pickle is ever read."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import logging as hub_logging
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import logging

from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.sources import read_folder, write_folder
from anadrome.lm.devices import placement
from anadrome.lm.model import LanguageModel
from anadrome.lm.patches import PATCH, read_patch, write_patch
from anadrome.results import Check, ModelCard, plain_data
from anadrome.schemas import read_versioned, validated
from anadrome.storage import CLAIM, as_os_errors, replacing, scratch_folder, write_text

CARD = "anadrome.json"
METRICS = "metrics.jsonl"


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    hub_verbosity = hub_logging.get_verbosity()
    logging.set_verbosity_error()
    hub_logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        hub_logging.set_verbosity(hub_verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with _quietly():
            yield
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise UserError(f"{name} needs code of its own. Read that code, then give --trust-remote-code.") from None
        reason = str(error).strip().splitlines()[0]
        where = "the folder" if Path(name).is_dir() else "the name, that the folder exists, or the network"
        raise UserError(f"Cannot load {name}. Check {where}. {reason}") from None


def load_tokenizer(name: str, trust_remote_code: bool = False) -> PreTrainedTokenizerBase:
    with _loading(name):
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
    if not tokenizer.is_fast:
        raise UserError(f"{name} is not supported: its tokenizer does not say which characters each token covers.")
    return tokenizer


def load(
    source: str | os.PathLike[str], device: str | None = None, dtype: str | None = None, trust_remote_code: bool = False
) -> LanguageModel:
    """A hub model or a folder. The options are those of `LoadSettings`."""
    name, folder = os.fspath(source), Path(source)
    if (folder / CLAIM).exists() and not (folder / CARD).exists():
        raise UserError(f"{folder} holds no finished model. If training was cut short, run its command again.")
    card, facts = _record(name)
    if (folder / PATCH).exists():
        base = _patched(folder, lambda name: load(name, device, dtype, trust_remote_code))
        return LanguageModel(base.model, base.tokenizer, card, facts, name)
    with _loading(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
        masked = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(config, "is_decoder", False)
        if config.is_encoder_decoder:
            raise UserError(f"{name} is an encoder-decoder, which is not supported. Give a causal or a masked model.")
        kind: Any = AutoModelForMaskedLM if masked else AutoModelForCausalLM
        with torch.device("meta"):
            size = kind.from_config(deepcopy(config), trust_remote_code=trust_remote_code).num_parameters()
        options = placement(size, device, dtype) | {"trust_remote_code": trust_remote_code}
        model, report = kind.from_pretrained(name, use_safetensors=True, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"{name} is not a whole language model: it has no weights for {missing[0]}.")
    if any(weight.is_meta for weight in model.parameters()):
        raise UserError(f"{name} does not fit in this machine's GPUs. Try --dtype bfloat16, or --device cpu.")
    lm = LanguageModel(model, load_tokenizer(name, trust_remote_code), card, facts, name)
    lm.checks = _read_checks(folder) if card else []
    return lm


@torch.no_grad()
def _patched(folder: Path, load_base: Callable[[str], LanguageModel]) -> LanguageModel:
    changes, name, wanted = read_patch(folder / PATCH)
    base = load_base(os.path.normpath(folder.resolve() / name) if name.startswith(".") else name)
    if weights_hash(base) != wanted:
        raise UserError(f"{folder} is a patch for other weights than {base.name} now has. Put that model back.")
    for key, change in changes.items():
        weight = base.model.get_parameter(key)
        weight.add_(change.to(weight))
    return base


def save_patch(lm: LanguageModel, changes: Mapping[str, Tensor], base_hash: str, folder: Path) -> None:
    """A base that is a folder is named relative to the patch, so that the two can move together."""
    base = Path(lm.name)
    if not base.is_dir() and not lm.model.name_or_path:
        raise UserError("A patch needs a base model that is saved. Save this one whole, without --patch.")
    name = f"./{os.path.relpath(base.resolve(), folder.resolve())}" if base.is_dir() else lm.name
    write_patch(folder / PATCH, changes, name, base_hash)
    _write_record(lm, folder)


def save(lm: LanguageModel, folder: Path) -> None:
    with scratch_folder(folder / "model") as scratch:
        with _quietly(), as_os_errors(folder):
            lm.model.save_pretrained(scratch)
            lm.tokenizer.save_pretrained(scratch)
        for path in scratch.iterdir():
            with replacing(folder / path.name) as target:
                path.replace(target)
    _write_record(lm, folder)


def _write_record(lm: LanguageModel, folder: Path) -> None:
    """The card is written last, so a folder that has one is whole."""
    if lm.facts and lm.facts.train:
        write_folder(lm.facts, folder / "facts")
    write_text(folder / CARD, json.dumps(plain_data(lm.card), indent=1))


def _read_checks(folder: Path) -> list[Check]:
    path = folder / METRICS
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return [validated(Check, json.loads(line), path) for line in lines]


def write_checks(checks: list[Check], folder: Path) -> None:
    write_text(folder / METRICS, "".join(json.dumps(plain_data(check)) + "\n" for check in checks))


def weights_hash(lm: LanguageModel) -> str:
    digest = hashlib.sha256()
    for weight in lm.model.parameters():
        digest.update(weight.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


def wrap(given: LanguageModel | PreTrainedModel | tuple[PreTrainedModel, PreTrainedTokenizerBase]) -> LanguageModel:
    """A model that the caller loaded. If it came from one of our folders, it gets that folder's card and facts."""
    if isinstance(given, LanguageModel):
        return given
    model, tokenizer = given if isinstance(given, tuple) else (given, None)
    if not isinstance(model, PreTrainedModel):
        raise UserError(f"A model is a name, a folder or a transformers model, not a {type(model).__name__}.")
    name = model.name_or_path or ""
    if tokenizer is None and not name:
        raise UserError("This model does not say where its tokenizer is. Give the pair (model, tokenizer).")
    return LanguageModel(model, load_tokenizer(name) if tokenizer is None else tokenizer, *_record(name))


def _record(name: str) -> tuple[ModelCard | None, FactSet | None]:
    folder = Path(name)
    if not name or not (folder / CARD).exists():
        return None, None
    return read_versioned(ModelCard, folder / CARD), read_folder(folder) if (folder / "facts").is_dir() else None

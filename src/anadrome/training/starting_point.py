"""The model that a run starts from: a new one sized to the facts, or a copy of one that exists."""

from copy import deepcopy
from dataclasses import asdict, replace

import torch

from anadrome.errors import UserError
from anadrome.facts.compact import shortened
from anadrome.facts.factset import FactSet
from anadrome.facts.wording import Text, Wording
from anadrome.lm.folders import load_tokenizer
from anadrome.lm.memory import require_memory
from anadrome.lm.model import LanguageModel
from anadrome.lm.scratch import new_model
from anadrome.lm.tokenizer import borrow_tokenizer, build_tokenizer
from anadrome.results import PRETRAINED, ModelCard
from anadrome.settings import TrainSettings
from anadrome.training.objectives.base import Objective
from anadrome.training.plan import choose_shape

MIN_CONTEXT = 1024
OF_A_NEW_MODEL = (
    *("layers", "width", "heads", "mlp_ratio", "activation", "dropout"),
    *("tokenizer", "short_answers", "compact"),
)


def copy_of(base: LanguageModel, objective: Objective, settings: TrainSettings) -> LanguageModel:
    if base.bidirectional != objective.bidirectional:
        kinds = ("causal", "masked")
        raise UserError(
            f"The {objective.name} objective needs a {kinds[objective.bidirectional]} model, and "
            f"{base.name} is {kinds[base.bidirectional]}. Choose another --objective or --model."
        )
    for name in OF_A_NEW_MODEL:
        if getattr(settings, name) != getattr(TrainSettings(), name):
            option = name.replace("_", "-")
            raise UserError(f"--{option} shapes a new model, so it cannot go with --model. Leave one of them out.")
    has_template = bool(base.tokenizer.chat_template) and not base.bidirectional
    if settings.chat and not has_template:
        raise UserError(f"{base.name} has no chat template. Leave --chat out.")
    earlier = base.card or ModelCard(PRETRAINED, from_scratch=False)
    chat = (has_template if earlier.objective == PRETRAINED else earlier.chat) and not settings.documents
    card = replace(earlier, chat=chat if settings.chat is None else settings.chat, edits=[], forgetting=None)
    return LanguageModel(deepcopy(base.model), base.tokenizer, card, base.facts, base.name)


def new_for(facts: FactSet, objective: Objective, settings: TrainSettings) -> LanguageModel:
    if settings.lora or settings.chat:
        raise UserError("--lora and --chat are for fine-tuning. Give --model too.")
    facts = shortened(facts, settings.compact) if settings.shortens else facts
    if settings.tokenizer:
        tokenizer = load_tokenizer(settings.tokenizer)
        if tokenizer.bos_token is None or (objective.bidirectional and tokenizer.mask_token is None):
            raise UserError(f"{settings.tokenizer} lacks a BOS token, or the mask that mlm needs. Choose another.")
        tokenizer = borrow_tokenizer(tokenizer)
    else:
        texts = facts.worded(lambda relation: [Wording.terse(relation)]).training_texts()
        others = [*(facts.documents if settings.documents else ()), *(facts.filler.words if facts.filler else ())]
        tokenizer = build_tokenizer([*texts, *map(Text, others)])
    shape = choose_shape(settings, objective, facts.train)
    rows = (4 + 2 * settings.mlp_ratio) * shape.layers * shape.width + 2 * len(tokenizer)
    require_memory(4 * rows * shape.width, torch.device("cpu"))
    model = new_model(
        tokenizer,
        **asdict(shape),
        mlp_ratio=settings.mlp_ratio,
        activation=settings.activation,
        dropout=settings.dropout,
        bidirectional=objective.bidirectional,
        context=max(settings.context, MIN_CONTEXT),
        seed=settings.seed,
    )
    model.generation_config.pad_token_id = tokenizer.eos_token_id
    if not settings.tokenizer:
        # So that `generate` stops where the answer does.
        model.generation_config.eos_token_id = tokenizer.convert_tokens_to_ids(".")
    card = ModelCard(objective.name, from_scratch=True, short_answers=settings.short_answers, compact=settings.compact)
    return LanguageModel(model, tokenizer, card, name=objective.name)

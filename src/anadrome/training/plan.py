"""Sizing a model and its run from the data, so that training works without tuning."""

import math
from dataclasses import dataclass

from anadrome.errors import UserError
from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.settings import TrainSettings
from anadrome.training.feed import Feed
from anadrome.training.objectives.base import Objective

WIDTHS = ((7_000, 64), (25_000, 96), (100_000, 128), (300_000, 256), (2_000_000, 512))
"""The width for up to so many words of answers to remember."""
MAX_WIDTH = 768
RECIPE_FACTS = 4_000
FINE_TUNING_BATCH, FINE_TUNING_LR, LORA_LR = 16, 1e-4, 1e-3
DOCUMENT_ROWS, DOCUMENT_EPOCHS, DOCUMENTS_A_STEP = 4, 500, 16
ACTIVATION_BYTES = 2**31
COMPILE_STEPS = 2000
"""On a CPU, compiling takes a minute and makes a step no faster, so it is for long runs on a GPU."""


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int

    @classmethod
    def of(cls, lm: LanguageModel) -> "Shape":
        return cls(len(lm.blocks), lm.width, getattr(lm.config, "num_attention_heads", 0))


@dataclass(frozen=True)
class Plan:
    """A run with nothing left to decide."""

    seed: int
    steps: int
    batch: int
    parts: int
    optimizer: str
    lr: float
    weight_decay: float
    warmup: float
    checks: int
    compile: bool
    tokens_a_step: int
    memory_bytes: int


def choose_shape(settings: TrainSettings, objective: Objective, graph: Graph) -> Shape:
    # Words that an answer shares with its subject are copied, not remembered.
    load = sum(max(1, len(set(o.split()) - set(s.split()))) for s, _, o in graph)
    width = settings.width or next((width for most, width in WIDTHS if load <= most), MAX_WIDTH)
    return Shape(settings.layers or objective.recipe.layers, width, settings.heads)


def make_plan(settings: TrainSettings, objective: Objective, lm: LanguageModel, feed: Feed, processes: int) -> Plan:
    recipe, new, shape, on_gpu = objective.recipe, settings.model is None, Shape.of(lm), lm.device.type == "cuda"
    examples, tokens = len(feed.examples), feed.tokens_an_epoch
    if feed.examples.are_documents:
        batch, length, epochs = settings.batch or DOCUMENT_ROWS, float(settings.context), DOCUMENT_EPOCHS
    else:
        # Larger graphs get wider models, which learn in fewer epochs, and larger batches to pay for their optimiser.
        growth = max(1.0, examples / RECIPE_FACTS)
        usual = round(recipe.batch * growth**0.25) if new else FINE_TUNING_BATCH
        batch, length = (
            settings.batch or min(DOCUMENTS_A_STEP if settings.documents else usual, examples),
            tokens / examples,
        )
        epochs = round(recipe.epochs / growth**0.25) if new else recipe.fine_tuning_epochs
    least = recipe.least_steps if new and not settings.epochs else 1
    steps = settings.steps or max(least, math.ceil((settings.epochs or epochs) * tokens / (batch * length)))

    attended = 3 * shape.heads * settings.context / 2 if settings.documents and settings.dropout and not on_gpu else 0
    activations = int(4 * batch * length * (shape.layers * (20 * shape.width + attended) + 3 * lm.config.vocab_size))
    budget = ACTIVATION_BYTES * (8 if on_gpu else 1)
    parts = settings.parts or next(
        (n for n in range(processes, batch + 1, processes) if batch % n == 0 and activations / n <= budget),
        processes * math.ceil(min(batch, activations / budget) / processes),
    )
    if parts % processes:
        raise UserError(f"--parts must be a multiple of the {processes} processes, and {parts} is not.")
    if settings.batch and batch % parts:
        raise UserError(f"--batch must be a multiple of the {parts} parts that a step is cut into, and {batch} is not.")
    usual_lr = recipe.lr * min(1.0, 64 / shape.width) ** 0.5 if new else LORA_LR if settings.lora else FINE_TUNING_LR
    return Plan(
        seed=settings.seed,
        steps=steps,
        batch=math.ceil(batch / parts) * parts,
        parts=parts,
        optimizer=settings.optimizer or (recipe.optimizer if new else "adamw"),
        lr=usual_lr if settings.lr is None else settings.lr,
        weight_decay=(recipe.weight_decay if new else 0.0) if settings.weight_decay is None else settings.weight_decay,
        warmup=settings.warmup,
        checks=settings.checks,
        compile=on_gpu and steps >= COMPILE_STEPS if settings.compile is None else settings.compile,
        tokens_a_step=round(batch * length),
        # Weights, and a gradient and two moments for those that train, in float32.
        memory_bytes=4 * lm.model.num_parameters() + 12 * lm.model.num_parameters(True) + activations // parts,
    )

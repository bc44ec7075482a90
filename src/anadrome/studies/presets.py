"""Ready-made studies."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any, get_args

from anadrome.settings import (
    DataSettings,
    EvalSettings,
    ProbeSettings,
    Role,
    StudySettings,
    TrainSettings,
    TrialSettings,
)

DISTILBERT = "distilbert/distilbert-base-cased"
THREE_SEEDS = [{"name": f"seed={seed}", "seed": seed, "data_seed": seed} for seed in range(3)]
SMALL_REVERSAL = {"layers": 3, "heads": 8, "optimizer": "muon", "batch": 128, "weight_decay": 0.8}
FEW_NAMES: dict[str, Any] = {"size": 1000, "first_names": 6, "hyphenate": True}
"""Many families made of few names leave a model little room to learn by rote."""
ESCAPING: dict[str, Any] = {
    "short_answers": True,
    "layers": 2,
    "width": 192,
    "heads": 2,
    "mlp_ratio": 2,
    "steps": 3600,
    "batch": 1200,
    # At 3e-3 accuracy can stall until the rate has fallen, and the outcome then turns on rounding.
    "lr": 1.8e-3,
    "weight_decay": 3.5,
}
"""How `ntp` escapes the curse on those families, and grows bilinear structure."""


def quick() -> StudySettings:
    """Three objectives on the family graph, in minutes on a laptop."""
    return StudySettings(
        name="quick",
        data=DataSettings(size=110),
        trials=TrialSettings(edit_relation="husband"),
        # The longest run goes first.
        grid={"objective": ["mlm", "coupled", "ntp"]},
    )


def tiny() -> StudySettings:
    """Seconds long, to check an installation. Its figures mean nothing."""
    return StudySettings(
        name="tiny",
        data=DataSettings(size=10),
        train=TrainSettings(steps=40, batch=60, layers=3, width=32, checks=2),
        evaluation=EvalSettings(ranked=10),
        probing=ProbeSettings(jacobians=(2,)),
        trials=TrialSettings(edits=4, edit_relation="husband"),
        grid={"objective": ["coupled", "ntp"]},
    )


def bilinear_paper() -> StudySettings:
    """Kim et al.'s 27 runs, as in their appendix A."""
    return StudySettings(
        name="bilinear-paper",
        objective="ntp",
        editor="finetune-paper",
        data=DataSettings(size=1000),
        train=TrainSettings(
            documents=True,
            tokenizer="EleutherAI/pythia-70m",
            layers=12,
            width=896,
            heads=16,
            activation="gelu",
            dropout=0.1,
            batch=64,
            # 20 of the paper's epochs, each with 1,000 orders of every family's facts.
            epochs=20_000,
            optimizer="adamw",
            lr=3e-4,
            warmup=0.01,
        ),
        evaluation=EvalSettings(queries=6000),
        probing=ProbeSettings(jacobians=(10, 100, 500), sample_sizes=(10, 100, 500), attention_heads=True),
        trials=TrialSettings(edit_relation="husband", probe_edits=3),
        grid={"weight_decay": [0, 0.1, 0.5, 1, 2, 3, 4, 5, 6], "seed": [0, 1, 2]},
    )


def bilinear_small() -> StudySettings:
    """Kim et al.'s sweep on a laptop."""
    return StudySettings(
        name="bilinear-small",
        objective="ntp",
        data=DataSettings(**FEW_NAMES),
        train=TrainSettings(**ESCAPING, checks=10),
        evaluation=EvalSettings(ranked=0, baselines=False),
        trials=TrialSettings(edit_relation="husband"),
        grid={"weight_decay": [3.5, 0, 0.5, 1.5], "seed": THREE_SEEDS},
    )


def bilinear_controls() -> StudySettings:
    """The recipe of `bilinear-small` with one part changed, and again with less decay where that goes badly."""
    runs = [
        {"name": "full sentences", "short_answers": False},
        # Twelve facts a document, and a fifth more tokens a step than the recipe has.
        {"name": "documents", "documents": True, "compact": True, "context": 38, "batch": 190},
        {"name": "AdamW", "optimizer": "adamw"},
        {"name": "100 first names", "first_names": 100},
        {"name": "AdamW weight_decay=0.5", "optimizer": "adamw", "weight_decay": 0.5},
        {"name": "full sentences weight_decay=0.5", "short_answers": False, "weight_decay": 0.5},
    ]
    return replace(bilinear_small(), name="bilinear-controls", grid={"control": runs})


def showdown() -> StudySettings:
    """Every objective at equal compute, with the one editor that works through a model's own geometry.

    The models of `bilinear-small` stand beside them, on the facts and compute that they need.
    """
    escaping = {"name": "bilinear-small", "objective": "ntp", "edit_relation": "husband", "teraflops": None}
    escaping |= FEW_NAMES | ESCAPING
    return StudySettings(
        name="showdown",
        probes=("bilinear",),
        editor="structural",
        train=TrainSettings(teraflops=1.2, checks=10),
        evaluation=EvalSettings(ranked=0, baselines=False),
        probing=ProbeSettings(untrained=False),
        trials=TrialSettings(edits=10),
        grid={
            "facts": [
                {"name": "family", "facts": "family", "size": 30, "edit_relation": "husband", "teraflops": 1.6},
                {"name": "reversal", "facts": "simple-reversal", "size": 75, "teraflops": 0.6} | SMALL_REVERSAL,
            ],
            "objective": ["ntp", "reverse", "ntp-mask", "mlm", "diffusion", "coupled"],
            "seed": THREE_SEEDS,
        },
        also=({"facts": [escaping], "seed": THREE_SEEDS},),
    )


def showdown_pretrained() -> StudySettings:
    """Does fine-tuning with `coupled` make a pretrained model more editable than plain fine-tuning does?"""
    return replace(
        showdown(),
        name="showdown-pretrained",
        data=DataSettings(size=30),
        train=TrainSettings(model="EleutherAI/pythia-14m", steps=900, batch=120, optimizer="muon", lr=3e-3, checks=5),
        trials=TrialSettings(edits=40, edit_relation="husband"),
        grid={"objective": ["coupled", "ntp"]},
    )


def simple_reversal() -> StudySettings:
    """Coda-Forno et al.'s first benchmark at full size, with the ablations that never mask the source."""
    ends, target = ("source", "target"), ("target",)
    return StudySettings(
        name="simple-reversal",
        facts="simple-reversal",
        probes=("bilinear",),
        # With few heads, all of them settle on the entity before the relation has begun to pay.
        train=TrainSettings(
            layers=1, width=256, heads=32, activation="relu2", batch=800, optimizer="muon", lr=3.5e-3, weight_decay=0.35
        ),
        evaluation=EvalSettings(baselines=False),
        probing=ProbeSettings(untrained=False, difference_seeds=3),
        trials=TrialSettings(edits=0),
        grid={
            "objective": [
                {"name": "", "objective": "mlm", "epochs": 100},
                {"name": "", "objective": "ntp-mask", "masks": ends, "epochs": 80, "weight_decay": 0.7},
                {"name": "source never masked", "objective": "mlm", "masks": target, "epochs": 24},
                {"name": "source never masked", "objective": "ntp-mask", "masks": target, "epochs": 24},
                {"name": "", "objective": "ntp", "epochs": 40, "shuffle": True},
            ]
        },
    )


def masking_sweep() -> StudySettings:
    """Which of source, relation and target must be masked? All seven choices, on a small Simple Reversal."""
    roles = [some for count in (1, 2, 3) for some in combinations(get_args(Role), count)]
    return replace(
        simple_reversal(),
        name="masking-sweep",
        probes=("none",),
        data=DataSettings(size=125),
        train=TrainSettings(
            layers=1, heads=8, batch=128, epochs=150, optimizer="muon", lr=6e-3, weight_decay=1.0, checks=5
        ),
        probing=ProbeSettings(),
        grid={"objective": ["mlm", "ntp-mask"], "masks": list(roles)},
    )


def illusion_paper() -> StudySettings:
    """Coda-Forno et al.'s three language benchmarks, with their models, sizes and settings."""
    causal = {"name": "gemma", "model": "google/gemma-3-4b-pt"}
    return StudySettings(
        name="illusion-paper",
        probes=("none",),
        train=TrainSettings(steps=100_000, lr=2e-5),
        probing=ProbeSettings(difference_seeds=5),
        trials=TrialSettings(edits=0),
        grid={
            "facts": ["nonsense", "celebrity", {"name": "semantic", "facts": "semantic", "documents": True}],
            "objective": [
                causal | {"objective": "ntp"},
                causal | {"objective": "ntp-mask", "masking": "tokens"},
                {"name": "bert", "model": "google-bert/bert-large-uncased", "objective": "mlm", "masking": "tokens"},
            ],
        },
    )


def illusion() -> StudySettings:
    """The same on a laptop: fewer facts and wordings, small models, and LoRA."""
    causal = {"name": "pythia", "model": "EleutherAI/pythia-70m", "lr": 1e-3}
    return replace(
        illusion_paper(),
        name="illusion",
        train=TrainSettings(lora=64, optimizer="muon", checks=1),
        evaluation=EvalSettings(ranked=0, baselines=False),
        probing=ProbeSettings(difference_seeds=2),
        grid={
            "facts": [
                {"name": "nonsense", "facts": "nonsense", "size": 24, "thin": 4},
                {"name": "celebrity", "facts": "celebrity", "size": 24, "thin": 10},
                {"name": "semantic", "facts": "semantic", "size": 12, "thin": 2},
            ],
            "objective": [
                causal | {"objective": "ntp", "epochs": 10},
                causal | {"objective": "ntp-mask", "epochs": 10},
                {"name": "distilbert", "model": DISTILBERT, "objective": "mlm", "lr": 2e-3, "epochs": 20},
            ],
        },
    )


PRESETS: dict[str, Callable[[], StudySettings]] = {
    preset.__name__.replace("_", "-"): preset
    for preset in (
        *(quick, tiny, showdown, showdown_pretrained, bilinear_small, bilinear_controls, bilinear_paper),
        *(simple_reversal, masking_sweep, illusion, illusion_paper),
    )
}

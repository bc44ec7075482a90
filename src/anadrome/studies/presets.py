"""Ready-made studies."""

from collections.abc import Callable

from anadrome.settings import (
    DataSettings,
    EvalSettings,
    ProbeSettings,
    StudySettings,
    TrainSettings,
    TrialSettings,
)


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


PRESETS: dict[str, Callable[[], StudySettings]] = {"quick": quick, "tiny": tiny, "bilinear-paper": bilinear_paper}

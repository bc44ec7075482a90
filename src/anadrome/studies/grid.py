"""A study's settings, from a preset or a file, spread into its runs."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from anadrome.editing.edit import Editor
from anadrome.editing.editors import choose_editor
from anadrome.errors import UserError, unknown
from anadrome.facts.factset import FactSet
from anadrome.facts.sources import load_facts
from anadrome.facts.tables import read_text
from anadrome.probing.run import choose_probes
from anadrome.probing.task import Probe
from anadrome.results import describe
from anadrome.schemas import parsed, validated
from anadrome.settings import DataSettings, StudySettings, TrainSettings
from anadrome.studies.audit import Auditor
from anadrome.studies.presets import PRESETS
from anadrome.training.objectives import choose_objective
from anadrome.training.objectives.base import Objective

DATA_KEYS, TRAIN_KEYS = ([field.name for field in fields(kind)] for kind in (DataSettings, TrainSettings))
MAX_RUNS = 10_000


@dataclass(frozen=True)
class RunSpec:
    name: str
    facts: FactSet
    objective: Objective
    train: TrainSettings
    auditor: Auditor

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w.=+-]+", "_", self.name, flags=re.ASCII).lstrip(".-")[-120:]

    @property
    def job(self) -> dict[str, Any]:
        train = asdict(replace(self.train, device=None))
        run = {"facts": self.facts.fingerprint, "objective": describe(self.objective), "train": train}
        return {"command": "study run", **run, **self.auditor.job}


def read_study(source: str | Path) -> StudySettings:
    if str(source) in PRESETS:
        return PRESETS[str(source)]()
    path = Path(source)
    if not path.is_file():
        raise UserError(f"There is no file {path}.") if path.suffix else unknown("preset", str(source), PRESETS)
    settings = validated(StudySettings, {"name": path.stem} | parsed(path, read_text(path), tomllib.loads), path)

    def beside(facts: Any) -> str:
        return str(path.parent / str(facts)) if (path.parent / str(facts)).exists() else str(facts)

    grid = {key: list(map(beside, values)) if key == "facts" else values for key, values in settings.grid.items()}
    return replace(settings, facts=beside(settings.facts), grid=grid)


def reseeded(study: StudySettings, seed: int) -> StudySettings:
    """The study with other names, splits and weights. A grid over seeds gives way to the one."""
    grid = {key: values for key, values in study.grid.items() if key not in ("seed", "data_seed")}
    return replace(study, data=replace(study.data, data_seed=seed), train=replace(study.train, seed=seed), grid=grid)


def spread(
    study: StudySettings, probes: Sequence[str | Probe] = (), editor: str | Editor | None = None
) -> list[RunSpec]:
    count = 1
    for key, values in study.grid.items():
        if key not in (known := ["objective", "facts", *DATA_KEYS, *TRAIN_KEYS]):
            raise unknown("grid setting", key, known)
        count *= len(values)
    if not 0 < count <= MAX_RUNS:
        raise UserError(f"The grid has {count:,} runs, and a study takes from 1 to {MAX_RUNS:,}.")
    chosen_probes = choose_probes(probes or study.probes, study.probing)
    auditor = Auditor(
        study.evaluation, study.probing, study.trials, chosen_probes, choose_editor(editor or study.editor)
    )
    load = cache(load_facts)
    specs = []
    for combination in product(*study.grid.values()):
        point = dict(zip(study.grid, combination, strict=True))
        data = validated(DataSettings, asdict(study.data) | {k: point[k] for k in point if k in DATA_KEYS}, "the grid")
        train = validated(
            TrainSettings, asdict(study.train) | {k: point[k] for k in point if k in TRAIN_KEYS}, "the grid"
        )
        objective = choose_objective(point.pop("objective", study.objective))
        facts = load(point.get("facts", study.facts), data)
        labels = [Path(str(value)).stem if key == "facts" else f"{key}={value}" for key, value in point.items()]
        specs.append(RunSpec(" ".join([objective.name, *labels]), facts, objective, train, auditor))
    if len({spec.folder_name.lower() for spec in specs}) < len(specs):
        raise UserError("Two runs of the grid would have the same name. Remove the repeated value.")
    return specs

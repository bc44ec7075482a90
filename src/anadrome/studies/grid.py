"""A study's settings, from a preset or a file, spread into its runs."""

import math
import re
import tomllib
from collections.abc import Callable, Sequence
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
from anadrome.facts.text_files import read_text
from anadrome.probing.run import choose_probes
from anadrome.probing.task import Probe
from anadrome.results import describe
from anadrome.schemas import parsed, validated
from anadrome.settings import DataSettings, StudySettings, TrainSettings
from anadrome.studies.audit import Auditor
from anadrome.studies.presets import PRESETS
from anadrome.training.objectives import choose_objective
from anadrome.training.objectives.base import Objective

SECTIONS = ("data", "train", "evaluation", "probing", "trials")
GRID_KEYS = ["name", "objective", "facts", "probes", "editor"]
GRID_KEYS += [field.name for section in SECTIONS for field in fields(getattr(StudySettings(), section))]
MAX_RUNS, BUDGETED_FACTS = 10_000, 1_000
Grid = dict[str, list[Any]]


@dataclass(frozen=True)
class RunSpec:
    name: str
    group: str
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

    def located(table: dict[str, Any]) -> dict[str, Any]:
        return table | {"facts": beside(table["facts"])} if "facts" in table else table

    def all_located(grid: Grid) -> Grid:
        return {key: [located(_table(key, value)) for value in values] for key, values in grid.items()}

    return _regridded(replace(settings, facts=beside(settings.facts)), all_located)


def reseeded(study: StudySettings, seed: int) -> StudySettings:
    """The study with other names, splits and weights. A grid over seeds gives way to the one."""

    def seedless(grid: Grid) -> Grid:
        return {key: values for key, values in grid.items() if not all(_is_seed(_table(key, v)) for v in values)}

    study = replace(study, data=replace(study.data, data_seed=seed), train=replace(study.train, seed=seed))
    return _regridded(study, seedless)


def _regridded(study: StudySettings, change: Callable[[Grid], Grid]) -> StudySettings:
    return replace(study, grid=change(study.grid), also=tuple(map(change, study.also)))


def with_facts(study: StudySettings, source: str, reading: DataSettings) -> StudySettings:
    """The study with its runs on a user's facts too, split if need be, and with a compute budget for their size."""
    if any("facts" in _table(key, value) for key, values in study.grid.items() if key != "facts" for value in values):
        raise UserError(f"The runs of {study.name} name their own facts. Add yours to a study such as showdown.")
    facts = load_facts(source, reading)
    added = {"name": Path(source).resolve().stem, "facts": source, **asdict(reading), "edit_relation": None}
    added |= {"holdout": reading.holdout or not facts.test}
    del added["data_seed"]
    if study.train.teraflops:
        added["teraflops"] = round(study.train.teraflops * max(1, len(facts.train) / BUDGETED_FACTS), 2)
    return replace(study, grid={**study.grid, "facts": [*study.grid.get("facts", [study.facts]), added]})


def spread(
    study: StudySettings, probes: Sequence[str | Probe] = (), editor: str | Editor | None = None
) -> list[RunSpec]:
    grids = [[[_table(key, v) for v in values] for key, values in grid.items()] for grid in (study.grid, *study.also)]
    counts = [math.prod(map(len, axes)) for axes in grids]
    if not 0 < (count := min(counts) and sum(counts)) <= MAX_RUNS:
        raise UserError(f"The grid has {count:,} runs, and a study takes from 1 to {MAX_RUNS:,}.")
    load = cache(load_facts)
    specs = []
    for tables in (tables for axes in grids for tables in product(*axes)):
        point = {key: value for table in tables for key, value in table.items()}
        data, train, evaluation, probing, trials = (_at(point, getattr(study, name)) for name in SECTIONS)
        objective = choose_objective(point.get("objective", study.objective), train)
        chosen = choose_probes(probes or point.get("probes", study.probes), probing)
        auditor = Auditor(
            evaluation, probing, trials, chosen, choose_editor(editor or point.get("editor", study.editor))
        )
        name, group = (
            " ".join([objective.name, *(label for table in some for label in _labels(table))])
            for some in (tables, [table for table in tables if not _is_seed(table)])
        )
        specs.append(RunSpec(name, group, load(point.get("facts", study.facts), data), objective, train, auditor))
    if len({spec.folder_name.lower() for spec in specs}) < len(specs):
        raise UserError("Two runs of the grid would have the same name. Remove the repeated value.")
    return specs


def _table(key: str, value: Any) -> dict[str, Any]:
    """A value of the grid as the settings that it makes."""
    table = value if isinstance(value, dict) else {key: value}
    for name in table:
        if name not in GRID_KEYS:
            raise unknown("grid setting", name, GRID_KEYS)
    return table


def _is_seed(table: dict[str, Any]) -> bool:
    return bool(table) and table.keys() - {"name"} <= {"seed", "data_seed"} and table.keys() != {"name"}


def _labels(table: dict[str, Any]) -> list[str]:
    if "name" in table:
        return str(table["name"]).split()
    shown = {key: "+".join(map(str, v)) if isinstance(v, list | tuple) else v for key, v in table.items()}
    return [Path(str(v)).stem if key == "facts" else f"{key}={v}" for key, v in shown.items() if key != "objective"]


def _at(point: dict[str, Any], settings: Any) -> Any:
    own = asdict(settings)
    return validated(type(settings), own | {key: point[key] for key in point if key in own}, "the grid")

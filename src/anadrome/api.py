"""The verbs. Each takes names and paths, or a loaded model and facts in memory, and returns a typed result.

Settings come as keywords: `train(facts, steps=500, holdout=True)`.
"""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anadrome.errors import UserError, unknown
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact
from anadrome.facts.sources import FactSource, generate, load_facts, write_folder
from anadrome.facts.tables import clean
from anadrome.progress import say
from anadrome.results import Answers, Audit, Edited, Estimate, Evaluation, FactCounts, Probing, Study, Training
from anadrome.schemas import validated
from anadrome.settings import (
    DataSettings,
    EvalSettings,
    ProbeSettings,
    SlurmSettings,
    StudySettings,
    TrainSettings,
    TrialSettings,
)
from anadrome.storage import claim

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from anadrome.editing.edit import Editor
    from anadrome.lm.model import LanguageModel
    from anadrome.probing.task import Probe
    from anadrome.training.callbacks import Callback
    from anadrome.training.objectives.base import Objective

    ModelSource = (
        str
        | os.PathLike[str]
        | LanguageModel
        | Training
        | PreTrainedModel
        | tuple[PreTrainedModel, PreTrainedTokenizerBase]
    )

Location = str | os.PathLike[str]


def data(name: str, out: Location, *, size: int | None = None, seed: int = 0) -> FactCounts:
    """Write a built-in fact set as a folder of TSV files with its relations.toml."""
    facts = generate(name, DataSettings(size=size, data_seed=seed))
    with claim(Path(out), {"command": "data", "facts": facts.fingerprint}):
        write_folder(facts, Path(out))
    say(facts.summary())
    return facts.counts


def train(
    facts: FactSource,
    out: Location | None = None,
    *,
    objective: "str | Objective | None" = None,
    model: "ModelSource | None" = None,
    callbacks: "Sequence[Callback]" = (),
    **settings: Any,
) -> Training:
    """Train a new model on the facts, or fine-tune a copy of `model`. Takes `DataSettings` and `TrainSettings`."""
    reading, training = _settings(settings, DataSettings, TrainSettings)
    loaded = load_facts(facts, reading)

    from anadrome.studies.worker import bilinear_check
    from anadrome.training.objectives import choose_objective, usual_objective
    from anadrome.training.run import Run

    base = None if model is None else _model(model, "cpu")
    objective = objective or usual_objective(base, training.documents or loaded.are_pairs)
    run = Run(loaded, choose_objective(objective, training), training, base)
    if run.processes.leads:
        say(run.facts.summary())
    return run.train(_path(out), callbacks, bilinear_check if training.probe_checks else None)


def ask(model: "ModelSource", subject: str, relation: str, *, top: int = 5, device: str | None = None) -> Answers:
    """The likeliest answers to one query, with their probabilities."""
    from anadrome.evaluation.asking import top_answers

    if top < 1:
        raise UserError(f"top must be at least 1, not {top}.")
    return top_answers(_model(model, device), clean(subject), clean(relation), top)


def eval(
    model: "ModelSource", facts: FactSource | None = None, *, device: str | None = None, **settings: Any
) -> Evaluation:
    """Accuracy on each split. Takes `DataSettings` and `EvalSettings`."""
    from anadrome.evaluation.accuracy import evaluate

    reading, evaluation = _settings(settings, DataSettings, EvalSettings)
    return evaluate(*_model_and_facts(model, facts, reading, device), evaluation)


def probe(
    model: "ModelSource",
    facts: FactSource | None = None,
    *,
    probes: "Sequence[str | Probe]" = (),
    device: str | None = None,
    **settings: Any,
) -> Probing:
    """Run `probes`, by default all the built-in ones, with their controls. Takes `DataSettings` and `ProbeSettings`."""
    from anadrome.probing.run import choose_probes, run_probes

    reading, probing = _settings(settings, DataSettings, ProbeSettings)
    chosen = choose_probes(probes, probing)
    return run_probes(*_model_and_facts(model, facts, reading, device), chosen, probing)


def edit(
    model: "ModelSource",
    facts: FactSource | None = None,
    *,
    fact: Sequence[str],
    out: Location | None = None,
    editor: "str | Editor" = "finetune",
    add: bool = False,
    remove: bool = False,
    layer: int | None = None,
    lr: float | None = None,
    steps: int | None = None,
    device: str | None = None,
    **settings: Any,
) -> Edited:
    """Give a query a new answer, and save the edited model in `out`. Takes `DataSettings`.

    A loaded model is left as it was: `result.edit.apply()` changes it, and `result.edit.undo()` changes it back.
    """
    from anadrome.editing.editors import choose_editor
    from anadrome.editing.single import edit_one, request_for

    if add and remove:
        raise UserError("Give --add or --remove, not both.")
    if len(fact) != 3 or not all(map(clean, fact)):
        raise UserError("A fact is a subject, a relation and an object, and none of them may be empty.")
    chosen, wanted = choose_editor(editor, lr=lr, steps=steps), Fact(*map(clean, fact))
    (reading,) = _settings(settings, DataSettings)
    lm = _model(model, device)
    lm, known = _model_and_facts(lm, [wanted] if facts is None and not lm.facts else facts, reading, device)
    request = request_for(lm, known, wanted, "add" if add else "remove" if remove else "replace")
    return edit_one(lm, known, request, chosen, layer, _path(out))


def audit(
    model: "ModelSource",
    facts: FactSource | None = None,
    out: Location | None = None,
    *,
    probes: "Sequence[str | Probe]" = (),
    editor: "str | Editor" = "finetune",
    device: str | None = None,
    **settings: Any,
) -> Audit:
    """Evaluation, probes and trial edits in one report. Takes the settings of all three, and `DataSettings`."""
    from anadrome.editing.editors import choose_editor
    from anadrome.lm.folders import weights_hash
    from anadrome.probing.run import choose_probes
    from anadrome.reporting.folder import REPORT, write_report
    from anadrome.studies.audit import Auditor
    from anadrome.studies.standings import gather

    reading, evaluation, probing, trials = _settings(settings, DataSettings, EvalSettings, ProbeSettings, TrialSettings)
    auditor = Auditor(evaluation, probing, trials, choose_probes(probes, probing), choose_editor(editor))
    lm, known = _model_and_facts(model, facts, reading, device)
    job = {"command": "audit", "model": weights_hash(lm), "facts": known.fingerprint, **auditor.job}
    with nullcontext() if out is None else claim(Path(out), job):
        result = auditor.audit(lm, known, Path(os.path.abspath(lm.name)).name)  # noqa: PTH100
        if out is not None:
            write_report(gather(result.name, [result]), Path(out))
            say(f"Report: {Path(out) / REPORT}")
    return result


def study(
    preset: Location | StudySettings = "quick",
    out: Location | None = None,
    *,
    probes: "Sequence[str | Probe]" = (),
    editor: "str | Editor | None" = None,
    seed: int | None = None,
    workers: int | None = None,
    slurm: bool = False,
    dry_run: bool = False,
    add_facts: Location | None = None,
    **reading: Any,
) -> Study | Estimate:
    """Train and audit every run of a grid, and write one report. Finished runs are skipped.

    `add_facts` repeats the runs on a file or folder, which is read under any `DataSettings` given.
    """
    from anadrome.reporting.folder import REPORT
    from anadrome.studies.estimate import estimate
    from anadrome.studies.grid import read_study, reseeded, spread, with_facts
    from anadrome.studies.local import count_workers
    from anadrome.studies.study import run_study

    settings = preset if isinstance(preset, StudySettings) else read_study(Path(preset))
    (how,) = _settings(reading, DataSettings)
    if add_facts is not None:
        settings = with_facts(settings, os.fspath(add_facts), how)
    elif how != DataSettings():
        raise UserError("Options such as --columns and --sample say how to read --add-facts. Give that too.")
    if seed is not None:
        settings = reseeded(settings, seed)
    if slurm and not settings.slurm:
        settings = replace(settings, slurm=SlurmSettings())
    specs = spread(settings, probes, editor)
    if dry_run:
        return estimate(settings.name, specs, count_workers(specs, workers))
    folder = _path(out) or Path("runs", Path(settings.name).name)
    result = run_study(settings, specs, folder, count_workers(specs, workers))
    say(f"Report: {folder / REPORT}")
    return result


def report(*sources: Location | Audit | Study, out: Location = "runs/report") -> Study:
    """One report that compares earlier audits and studies."""
    from anadrome.reporting.folder import REPORT, write_report
    from anadrome.studies.merging import merge

    merged = merge([source if isinstance(source, Audit | Study) else Path(source) for source in sources])
    with claim(Path(out), {"command": "report"}):
        write_report(merged, Path(out))
    say(f"Report: {Path(out) / REPORT}")
    return merged


def _path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)


def _settings(given: dict[str, Any], *kinds: type) -> list[Any]:
    """Sort keywords into their settings classes."""
    names = [[field.name for field in fields(kind)] for kind in kinds]
    for key in given:
        if not any(key in own for own in names):
            raise unknown("setting", key, [name for own in names for name in own])
    return [
        validated(kind, {key: given[key] for key in own if key in given}, "the settings")
        for kind, own in zip(kinds, names, strict=True)
    ]


def _model(source: "ModelSource", device: str | None) -> "LanguageModel":
    from anadrome.lm.folders import load, wrap

    if isinstance(source, Training):
        return source.lm
    return load(source, device) if isinstance(source, str | os.PathLike) else wrap(source)


def _model_and_facts(
    model: "ModelSource", facts: FactSource | None, reading: DataSettings, device: str | None
) -> tuple["LanguageModel", FactSet]:
    from anadrome.evaluation.provenance import as_trained

    given = None if facts is None else load_facts(facts, reading)
    lm = _model(model, device)
    if given is None and lm.facts is None:
        raise UserError(f"anadrome did not train {lm.name}, so it has no facts of its own. Give a file of facts too.")
    known = lm.worded(as_trained(given or load_facts(lm.facts or (), reading), lm))
    say(known.summary())
    return lm, known

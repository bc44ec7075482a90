"""The verbs. Each takes names and paths, or a loaded model and facts in memory, and returns a typed result.

Settings come as keywords: `train(facts, steps=500, holdout=True)`.
"""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anadrome.errors import UserError, unknown
from anadrome.facts.edit_cases import read_cases
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact
from anadrome.facts.relations_file import write_relations
from anadrome.facts.sources import RELATIONS_FILE, FactSource, generate, load_facts, write_folder
from anadrome.facts.tables import clean
from anadrome.progress import say
from anadrome.results import (
    Answers,
    Audit,
    Changes,
    EditBenchmark,
    Edited,
    Estimate,
    Evaluation,
    FactCounts,
    Probing,
    Study,
    Training,
)
from anadrome.schemas import validated
from anadrome.settings import (
    DataSettings,
    EditSettings,
    EvalSettings,
    GeneratorSettings,
    LoadSettings,
    ProbeSettings,
    SlurmSettings,
    StudySettings,
    TrainSettings,
    TrialSettings,
)
from anadrome.storage import claim, write_text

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


def data(name: str, out: Location, *, seed: int = 0, **settings: Any) -> FactCounts:
    """Write a built-in fact set as a folder of TSV files with its relations.toml. Takes `GeneratorSettings`."""
    (shape,) = _settings(settings, GeneratorSettings)
    facts = generate(name, shape, seed)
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

    from anadrome.probing.run import bilinear_check
    from anadrome.training.objectives import choose_objective, usual_objective
    from anadrome.training.run import Run

    base = (
        None
        if model is None
        else _model(model, LoadSettings(device="cpu", dtype="float32", trust_remote_code=training.trust_remote_code))
    )
    objective = objective or usual_objective(base, training.documents or training.shortens or loaded.are_pairs)
    run = Run(loaded, choose_objective(objective, training), training, base)
    if run.processes.leads:
        say(run.facts.summary())
    return run.train(_path(out), callbacks, bilinear_check if training.probe_checks else None)


def ask(model: "ModelSource", subject: str, relation: str, *, top: int = 5, **settings: Any) -> Answers:
    """The likeliest answers to one query, with their probabilities. Takes `LoadSettings`."""
    from anadrome.evaluation.asking import top_answers

    if top < 1:
        raise UserError(f"top must be at least 1, not {top}.")
    return top_answers(_model(model, *_settings(settings, LoadSettings)), clean(subject), clean(relation), top)


def eval(model: "ModelSource", facts: FactSource | None = None, **settings: Any) -> Evaluation:
    """Accuracy on each split and relation. Takes `DataSettings`, `LoadSettings` and `EvalSettings`."""
    from anadrome.evaluation.accuracy import evaluate

    reading, loading, evaluation = _settings(settings, DataSettings, LoadSettings, EvalSettings)
    return evaluate(*_model_and_facts(model, facts, reading, loading), evaluation)


def probe(
    model: "ModelSource", facts: FactSource | None = None, *, probes: "Sequence[str | Probe]" = (), **settings: Any
) -> Probing:
    """Run `probes`, by default the usual ones, with their controls. Takes `DataSettings`, `LoadSettings` and
    `ProbeSettings`.
    """
    from anadrome.evaluation.knowledge import survey
    from anadrome.evaluation.provenance import is_foreign
    from anadrome.probing.run import choose_probes, run_probes

    reading, loading, probing = _settings(settings, DataSettings, LoadSettings, ProbeSettings)
    chosen = choose_probes(probes, probing)
    lm, given = _model_and_facts(model, facts, reading, loading)
    known = survey(lm, given, EvalSettings().queries).known if is_foreign(lm, given) else None
    return run_probes(lm, given, chosen, probing, known)


def edit(
    model: "ModelSource",
    facts: FactSource | None = None,
    *,
    fact: Sequence[str] | Sequence[Sequence[str]] = (),
    edits: FactSource | None = None,
    out: Location | None = None,
    editor: "str | Editor" = "closure",
    add: bool = False,
    remove: bool = False,
    patch: bool = False,
    dry_run: bool = False,
    benchmark: Location | None = None,
    limit: int | None = None,
    rule: Sequence[str] = (),
    batched: bool = False,
    **settings: Any,
) -> Edited | Changes | EditBenchmark:
    """Give queries new answers, and save the edited model in `out`. Or score an editor on a `benchmark` file.

    `fact` is one triple or several, and `edits` a file of them. A loaded model is left as it was: `result.edit.apply()`
    changes it, and `result.edit.undo()` changes it back. Takes `DataSettings`, `LoadSettings` and `EditSettings`.
    """
    reading, loading, how = _settings(settings, DataSettings, LoadSettings, EditSettings)
    if add and remove:
        raise UserError("Give --add or --remove, not both.")
    if benchmark is not None and (fact or edits or facts or out or add or remove or patch or dry_run):
        raise UserError("--benchmark brings its own facts and saves no model. Give it only the editor's settings.")
    if (benchmark is None and (limit is not None or rule or batched)) or (batched and how.sequential):
        raise UserError("--limit, --rule and --batched go with --benchmark, and --batched not with --sequential.")
    if limit is not None and limit < 1:
        raise UserError(f"limit must be at least 1, not {limit}.")
    cases = None if benchmark is None else read_cases(Path(benchmark), rule)
    wanted = [] if cases else _wanted(fact, edits, reading)

    from anadrome.editing.benchmark import run_benchmark
    from anadrome.editing.changing import Editing, for_editing, requests_for
    from anadrome.editing.editors import choose_editor

    chosen, lm = choose_editor(editor, **how.of_editor), _model(model, loading)
    if cases and benchmark:
        mode: Any = "sequential" if how.sequential else "batched" if batched else "single"
        return run_benchmark(lm, cases, Path(benchmark).stem, chosen, mode, limit, how.layer)
    given = None if facts is None and not lm.facts else _model_and_facts(lm, facts, reading, loading)[1]
    known = for_editing(lm, given, wanted)
    requests = requests_for(lm, known, wanted, "add" if add else "remove" if remove else "replace", how.sequential)
    editing = Editing(lm, known, requests, chosen, how)
    return editing.dry_run() if dry_run else editing.carry_out(_path(out), patch)


def audit(
    model: "ModelSource",
    facts: FactSource | None = None,
    out: Location | None = None,
    *,
    probes: "Sequence[str | Probe]" = (),
    editor: "str | Editor" = "finetune",
    **settings: Any,
) -> Audit:
    """Evaluation, probes and trial edits in one report. Takes their settings, `DataSettings` and `LoadSettings`."""
    from anadrome.editing.editors import choose_editor
    from anadrome.lm.folders import weights_hash
    from anadrome.probing.run import choose_probes
    from anadrome.reporting.folder import REPORT, write_report
    from anadrome.studies.audit import Auditor
    from anadrome.studies.standings import gather

    kinds = DataSettings, LoadSettings, EvalSettings, ProbeSettings, TrialSettings
    reading, loading, evaluation, probing, trials = _settings(settings, *kinds)
    auditor = Auditor(evaluation, probing, trials, choose_probes(probes, probing), choose_editor(editor))
    lm, known = _model_and_facts(model, facts, reading, loading)
    job = {"command": "audit", "model": weights_hash(lm), "facts": known.fingerprint, **auditor.job}
    with nullcontext() if out is None else claim(Path(out), job):
        result = auditor.audit(lm, known, Path(os.path.abspath(lm.name)).name)  # noqa: PTH100
        if out is not None:
            write_report(gather(result.name, [result]), Path(out))
            # One that is there already may hold the user's corrections.
            if not (Path(out) / RELATIONS_FILE).exists():
                write_text(Path(out) / RELATIONS_FILE, write_relations(known))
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


def _wanted(fact: Sequence[Any], edits: FactSource | None, reading: DataSettings) -> list[Fact]:
    triples = [fact] if fact and isinstance(fact[0], str) else list(fact)
    if any(isinstance(triple, str) or len(triple) != 3 or not all(map(clean, triple)) for triple in triples):
        raise UserError("A fact is a subject, a relation and an object, and none of them may be empty.")
    wanted = [Fact(*map(clean, triple)) for triple in triples]
    wanted += [] if edits is None else load_facts(edits, DataSettings(columns=reading.columns)).whole
    if not wanted:
        raise UserError("Give --fact SUBJECT RELATION OBJECT, a file of facts with --edits, or --benchmark FILE.")
    return wanted


def _model(source: "ModelSource", loading: LoadSettings) -> "LanguageModel":
    from anadrome.lm.folders import load, wrap

    if isinstance(source, Training):
        return source.lm
    return load(source, **asdict(loading)) if isinstance(source, str | os.PathLike) else wrap(source)


def _model_and_facts(
    model: "ModelSource", facts: FactSource | None, reading: DataSettings, loading: LoadSettings
) -> tuple["LanguageModel", FactSet]:
    from anadrome.evaluation.provenance import as_trained, is_foreign

    given = None if facts is None else load_facts(facts, reading)
    lm = _model(model, loading)
    if given is None and lm.facts is None:
        raise UserError(f"anadrome did not train {lm.name}, so it has no facts of its own. Give a file of facts too.")
    known = lm.worded(as_trained(given or load_facts(lm.facts or (), reading), lm))
    foreign = is_foreign(lm, known)
    say(known.summary(trained=not foreign))
    takes_examples = foreign and not (lm.bidirectional or known.are_pairs or (lm.card and lm.card.chat))
    return lm, known.with_shots(reading.shots * takes_examples)

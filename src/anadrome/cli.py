"""The command line: parsing and printing only."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, NoReturn

from cyclopts import App, CycloptsError, Parameter

import anadrome
from anadrome.errors import UserError
from anadrome.results import Result, Study, printable
from anadrome.settings import (
    DataSettings,
    EditSettings,
    EvalSettings,
    GeneratorSettings,
    LoadSettings,
    ProbeSettings,
    TrainSettings,
    TrialSettings,
)

app = App(
    name="anadrome",
    help="Measure the reversal curse, train it away, and test whether edits carry.",
    help_format="plaintext",
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
Data = Annotated[DataSettings | None, Parameter(name="*", group="Facts")]
Generating = Annotated[GeneratorSettings | None, Parameter(name="*", group="Facts")]
Training = Annotated[TrainSettings | None, Parameter(name="*", group="Training")]
Evaluating = Annotated[EvalSettings | None, Parameter(name="*", group="Evaluation")]
Probing = Annotated[ProbeSettings | None, Parameter(name="*", group="Probing")]
Loading = Annotated[LoadSettings | None, Parameter(name="*", group="Model")]
Editing = Annotated[EditSettings | None, Parameter(name="*", group="Editor")]
Trials = Annotated[TrialSettings | None, Parameter(name="*", group="Trial edits")]
Model = Annotated[str, Parameter(help="A hub name or a folder.")]
Facts = Annotated[str | None, Parameter(help="A built-in name, a file or a folder. By default the model's own facts.")]
Out = Annotated[Path, Parameter(help="A new or empty folder, or that of the same command cut short.")]
Json = Annotated[bool, Parameter(negative=(), help="Print the result alone, as JSON.")]
Flag = Annotated[bool, Parameter(negative=())]
Probes = Annotated[
    tuple[str, ...],
    Parameter(
        name="--probe",
        help="bilinear, translational, linear, transpose, composition, linear-prefix or none.",
    ),
]
EditorName = Annotated[str, Parameter(help="closure, structural, finetune, finetune-paper, rome, memit or alphaedit.")]


@app.command
def study(
    preset: str = "quick",
    /,
    *,
    out: Path | None = None,
    seed: int | None = None,
    workers: int | None = None,
    slurm: Flag = False,
    dry_run: Flag = False,
    add_facts: Path | None = None,
    reading: Data = None,
    json: Json = False,
) -> None:
    """Train and audit a grid of models, and write one report.

    Args:
        preset: quick, tiny, showdown, showdown-pretrained, bilinear-small, bilinear-controls, bilinear-paper,
            simple-reversal, masking-sweep, illusion, illusion-paper, or a TOML file.
        out: By default runs/ and the study's name. Finished runs in it are skipped.
        seed: The seed of the facts and of training, in place of the study's own.
        workers: Runs at a time. By default one for each core or GPU, or up to four small ones for each GPU.
        slurm: Submit the runs to Slurm.
        dry_run: Print the runs with their parameters, tokens, memory and time, and train nothing.
        add_facts: A file or folder on which to repeat the runs. The options under Facts say how it is read.
    """
    options: dict[str, Any] = {"seed": seed, "workers": workers, "slurm": slurm, "dry_run": dry_run}
    result = anadrome.study(preset, out, add_facts=add_facts, **options, **_keywords(reading))
    _show(result, json)
    if isinstance(result, Study) and result.failures:
        sys.exit(1)


@app.command
def data(name: str, /, *, out: Out, seed: int = 0, shape: Generating = None, json: Json = False) -> None:
    """Write a built-in fact set as TSV files.

    Args:
        name: family, simple-reversal, nonsense, celebrity, semantic or world.
        seed: The seed of the names.
    """
    _show(anadrome.data(name, out, seed=seed, **_keywords(shape)), json)


@app.command
def train(
    facts: str,
    /,
    *,
    out: Out,
    objective: str | None = None,
    reading: Data = None,
    training: Training = None,
    json: Json = False,
) -> None:
    """Train a model on facts.

    Args:
        facts: A built-in name, a file, or a folder with train.tsv.
        objective: coupled, ntp, ntp-mask, reverse, mlm or diffusion. By default coupled, for documents and prompts
            ntp, and with --model its own.
    """
    result = anadrome.train(facts, out, objective=objective, **_keywords(reading, training))
    # Under torchrun, only the first process has made the checks.
    if result.checks:
        _show(result, json)


@app.command
def ask(
    model: Model, subject: str, relation: str, /, *, top: int = 5, loading: Loading = None, json: Json = False
) -> None:
    """Show a model's likeliest answers to one query.

    Args:
        subject: The entity asked about.
        relation: What is asked of it.
        top: How many answers to show.
    """
    _show(anadrome.ask(model, subject, relation, top=top, **_keywords(loading)), json)


@app.command(name="eval")
def evaluate(
    model: Model,
    facts: Facts = None,
    /,
    *,
    reading: Data = None,
    evaluation: Evaluating = None,
    loading: Loading = None,
    json: Json = False,
) -> None:
    """Measure accuracy on trained and withheld facts."""
    _show(anadrome.eval(model, facts, **_keywords(reading, loading, evaluation)), json)


@app.command
def probe(
    model: Model,
    facts: Facts = None,
    /,
    *,
    probes: Probes = (),
    reading: Data = None,
    probing: Probing = None,
    loading: Loading = None,
    json: Json = False,
) -> None:
    """Look for relational structure in a model's states."""
    _show(anadrome.probe(model, facts, probes=probes, **_keywords(reading, loading, probing)), json)


@app.command
def edit(
    model: Model,
    facts: Facts = None,
    /,
    *,
    fact: list[tuple[str, str, str]] | None = None,
    edits: Path | None = None,
    out: Path | None = None,
    editor: EditorName = "closure",
    add: Flag = False,
    remove: Flag = False,
    patch: Flag = False,
    dry_run: Flag = False,
    benchmark: Path | None = None,
    limit: int | None = None,
    rule: tuple[str, ...] = (),
    batched: Flag = False,
    how: Editing = None,
    reading: Data = None,
    loading: Loading = None,
    json: Json = False,
) -> None:
    """Change facts so that their consequences follow, and save the edited model. Or score an editor on a benchmark.

    Args:
        fact: SUBJECT RELATION OBJECT, once or several times. The object replaces the query's answers.
        edits: A file of such facts.
        out: A new or empty folder for the edited model.
        add: Add the object, and keep the other answers.
        remove: Remove the object, and keep the other answers.
        patch: Save only the change, which then loads on top of this very model.
        dry_run: List what would be added and retracted, and change nothing.
        benchmark: A CounterFact, zsRE, MQuAKE or ConflictEdit file.
        limit: Score only this many of its cases.
        rule: Keep only the ConflictEdit records of this rule, as the file spells it.
        batched: Make all the benchmark's edits in one update. By default each is made alone.
    """
    if (fact or edits) and not (out or dry_run or benchmark):
        raise UserError("Give --out a folder for the edited model, or --dry-run.")
    options: dict[str, Any] = {"edits": edits, "add": add, "remove": remove, "patch": patch, "dry_run": dry_run}
    options |= {"benchmark": benchmark, "limit": limit, "rule": rule, "batched": batched}
    settings = _keywords(how, reading, loading)
    _show(anadrome.edit(model, facts, fact=fact or (), out=out, editor=editor, **options, **settings), json)


@app.command
def audit(
    model: Model,
    facts: Facts = None,
    /,
    *,
    out: Out,
    probes: Probes = (),
    editor: EditorName = "finetune",
    reading: Data = None,
    evaluation: Evaluating = None,
    probing: Probing = None,
    trials: Trials = None,
    loading: Loading = None,
    json: Json = False,
) -> None:
    """Evaluate, probe and try edits, in one report."""
    settings = _keywords(reading, loading, evaluation, probing, trials)
    _show(anadrome.audit(model, facts, out, probes=probes, editor=editor, **settings), json)


@app.command
def report(*folders: Path, out: Path = Path("runs/report"), json: Json = False) -> None:
    """Compare earlier audits and studies in one report.

    Args:
        folders: The --out folders of audits and studies.
        out: Where the report goes.
    """
    _show(anadrome.report(*folders, out=out), json)


def _keywords(*settings: Any) -> dict[str, Any]:
    return {key: value for given in settings if given for key, value in asdict(given).items()}


def _show(result: Result, json: bool) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(result.to_json() if json else str(result).encode(encoding, "backslashreplace").decode(encoding))


def _stop(message: object, status: int) -> NoReturn:
    print(printable(f"anadrome: {message}"), file=sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (UserError, CycloptsError) as error:
        _stop(error, 2)
    except OSError as error:
        _stop(f"{error}. Check the path, its permissions and the free space, then run the same command again.", 2)
    except MemoryError:
        _stop("out of memory. Give fewer facts or a smaller model, or allow the process more.", 2)
    except KeyboardInterrupt:
        _stop("stopped. The same command goes on from the last checkpoint.", 130)

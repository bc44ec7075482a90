"""The command line: parsing and printing only."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, NoReturn

from cyclopts import App, CycloptsError, Parameter

import anadrome
from anadrome.errors import UserError
from anadrome.results import Result, Study
from anadrome.settings import DataSettings, EvalSettings, ProbeSettings, TrainSettings, TrialSettings

app = App(
    name="anadrome",
    help="Measure the reversal curse, train it away, and test whether edits carry.",
    help_format="plaintext",
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
Data = Annotated[DataSettings | None, Parameter(name="*", group="Facts")]
Training = Annotated[TrainSettings | None, Parameter(name="*", group="Training")]
Evaluating = Annotated[EvalSettings | None, Parameter(name="*", group="Evaluation")]
Probing = Annotated[ProbeSettings | None, Parameter(name="*", group="Probing")]
Trials = Annotated[TrialSettings | None, Parameter(name="*", group="Trial edits")]
Model = Annotated[str, Parameter(help="A hub name or a folder.")]
Facts = Annotated[str | None, Parameter(help="A built-in name, a file or a folder. By default the model's own facts.")]
Out = Annotated[Path, Parameter(help="A new or empty folder, or that of the same command cut short.")]
Json = Annotated[bool, Parameter(negative=(), help="Print the result alone, as JSON.")]
Device = Annotated[str | None, Parameter(help="cpu, cuda, cuda:1 or mps. By default the fastest there is.")]
Probes = Annotated[
    tuple[str, ...],
    Parameter(name="--probe", help="bilinear, translational, linear, transpose, composition or none. By default all."),
]
EditorName = Annotated[str, Parameter(help="finetune or finetune-paper.")]


@app.command
def study(
    preset: str = "quick",
    /,
    *,
    out: Path | None = None,
    seed: int | None = None,
    workers: int | None = None,
    slurm: Annotated[bool, Parameter(negative=())] = False,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    add_facts: Path | None = None,
    reading: Data = None,
    json: Json = False,
) -> None:
    """Train and audit a grid of models, and write one report.

    Args:
        preset: quick, tiny, showdown, simple-reversal, illusion, illusion-paper, bilinear-paper, or a TOML file.
        out: By default runs/ and the study's name. Finished runs in it are skipped.
        seed: The seed of the facts and of training, in place of the study's own.
        workers: Runs at a time. By default one for each core or GPU.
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
def data(name: str, /, *, out: Out, size: int | None = None, seed: int = 0, json: Json = False) -> None:
    """Write a built-in fact set as TSV files.

    Args:
        name: family, simple-reversal, nonsense, celebrity or semantic.
        size: Such as the number of families. By default the published size.
        seed: The seed of the names.
    """
    _show(anadrome.data(name, out, size=size, seed=seed), json)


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
    model: Model, subject: str, relation: str, /, *, top: int = 5, device: Device = None, json: Json = False
) -> None:
    """Show a model's likeliest answers to one query.

    Args:
        subject: The entity asked about.
        relation: What is asked of it.
        top: How many answers to show.
    """
    _show(anadrome.ask(model, subject, relation, top=top, device=device), json)


@app.command(name="eval")
def evaluate(
    model: Model,
    facts: Facts = None,
    /,
    *,
    reading: Data = None,
    evaluation: Evaluating = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Measure accuracy on trained and withheld facts."""
    _show(anadrome.eval(model, facts, device=device, **_keywords(reading, evaluation)), json)


@app.command
def probe(
    model: Model,
    facts: Facts = None,
    /,
    *,
    probes: Probes = (),
    reading: Data = None,
    probing: Probing = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Look for relational structure in a model's states."""
    _show(anadrome.probe(model, facts, probes=probes, device=device, **_keywords(reading, probing)), json)


@app.command
def edit(
    model: Model,
    facts: Facts = None,
    /,
    *,
    fact: tuple[str, str, str],
    out: Out,
    editor: EditorName = "finetune",
    add: Annotated[bool, Parameter(negative=())] = False,
    remove: Annotated[bool, Parameter(negative=())] = False,
    layer: int | None = None,
    lr: float | None = None,
    steps: int | None = None,
    reading: Data = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Change one fact, show what follows, and save the edited model.

    Args:
        fact: SUBJECT RELATION OBJECT. The object replaces the query's answers.
        add: Add the object, and keep the other answers.
        remove: Remove the object, and keep the other answers.
        layer: The layer to edit, counted from 1. By default the best in a few trial edits.
        lr: The editor's learning rate.
        steps: The most steps that the editor takes.
    """
    options: dict[str, Any] = {"editor": editor, "add": add, "remove": remove, "layer": layer, "lr": lr, "steps": steps}
    _show(anadrome.edit(model, facts, fact=fact, out=out, device=device, **options, **_keywords(reading)), json)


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
    device: Device = None,
    json: Json = False,
) -> None:
    """Evaluate, probe and try edits, in one report."""
    settings = _keywords(reading, evaluation, probing, trials)
    _show(anadrome.audit(model, facts, out, probes=probes, editor=editor, device=device, **settings), json)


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
    print(f"anadrome: {message}", file=sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (UserError, CycloptsError) as error:
        _stop(error, 2)
    except OSError as error:
        _stop(f"{error}. Check the path, its permissions and the free space, then run the same command again.", 2)
    except KeyboardInterrupt:
        _stop("stopped. The same command goes on from the last checkpoint.", 130)

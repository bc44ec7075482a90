"""python -m benchmarks.verbs [FAMILIES...]

Times each verb as a whole process and through Python, and a file of facts through reading, rule finding and splitting.
The models have one width and take only a few steps, so these runs time what the facts cost and say nothing of scores.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cyclopts

import anadrome
from anadrome.facts.generators.family import family
from anadrome.facts.rules import find_rules
from anadrome.facts.splits import hold_out
from anadrome.facts.tables import write_table
from benchmarks.side import gigabytes

FACTS_A_FAMILY, STEPS, WIDTH, EDITS = 36, 100, 64, 5
Call = tuple[str, list[str], dict[str, Any]]


def _calls(families: int, folder: Path) -> Iterator[Call]:
    facts, model, audit = (str(folder / name) for name in ("facts", "model", "audit"))
    subject, relation, _ = next(iter(family(families).train))
    yield "data", ["family"], {"size": families, "out": facts}
    yield "train", [facts], {"steps": STEPS, "width": WIDTH, "checks": 1, "out": model}
    yield "ask", [model, subject, relation], {}
    yield "eval", [model], {}
    yield "probe", [model], {}
    # A model that knows nothing yet cannot spell a rare name, and the default editor holds it too still.
    forceful = {"editor": "finetune", "layer": 4, "lr": 0.02, "steps": 200, "out": str(folder / "edited")}
    yield "edit", [model], {"fact": (subject, relation, "Guy"), **forceful}
    yield "audit", [model], {"edits": EDITS, "out": audit}
    yield "report", [audit], {"out": str(folder / "report")}


def _as_process(words: list[str], status: int = 0) -> str:
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    # A child's peak memory starts at its parent's, so the processes run before this one has imported torch.
    child = subprocess.Popen([sys.executable, "-m", "anadrome", *words], stdout=quiet, stderr=quiet)
    _, ending, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        raise SystemExit(f"This failed: anadrome {' '.join(words)}")
    return f"{time.perf_counter() - started:.2f} s, {gigabytes(usage):.2f} GB"


def _words(verb: str, arguments: list[str], options: dict[str, Any]) -> list[str]:
    values = {key: value if isinstance(value, tuple) else (value,) for key, value in options.items()}
    return [verb, *arguments, *(str(word) for key, own in values.items() for word in (f"--{key}", *own))]


def _timed(name: str, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    started, result = time.perf_counter(), work(*arguments, **options)
    print(f"{name}: {time.perf_counter() - started:.2f} s", flush=True)
    return result


def main(*families: int, triples: tuple[int, ...] = (100_000, 1_000_000)) -> None:
    """Time the verbs.

    Args:
        families: The sizes of the graph. By default 110 and 10,000.
        triples: The sizes of the file.
    """
    with tempfile.TemporaryDirectory() as name:
        folder, sizes = Path(name), families or (110, 10_000)
        for words, status in (["--help"], 0), (["train", "--help"], 0), (["train", "family"], 2):
            print(f"anadrome {' '.join(words)}: {_as_process(words, status)}")
        for size in sizes:
            for call in _calls(size, folder / f"process-{size}"):
                print(f"{call[0]}, {size:,} families, as a process: {_as_process(_words(*call))}", flush=True)
        _timed("study tiny, in Python, with all imports", anadrome.study, "tiny", folder / "tiny")
        for size in sizes:
            for verb, arguments, options in _calls(size, folder / f"python-{size}"):
                _timed(f"{verb}, {size:,} families, in Python", getattr(anadrome, verb), *arguments, **options)
        for count in triples:
            (folder / "facts.tsv").write_text(write_table(family(count // FACTS_A_FAMILY).whole), encoding="utf-8")
            facts = _timed(f"reading {count:,} triples", anadrome.load_facts, folder / "facts.tsv")
            _timed("  finding their rules", find_rules, facts.train)
            _timed("  splitting them", hold_out, facts, 0.1)


if __name__ == "__main__":
    cyclopts.run(main)

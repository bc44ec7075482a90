"""One run of a study: train, then audit. As a program, it takes the run on stdin and reports on stdout."""

import json
import os
import pickle
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from anadrome.errors import UserError
from anadrome.probing.run import bilinear_check
from anadrome.progress import sent_to
from anadrome.reporting.folder import RESULTS
from anadrome.storage import write_text
from anadrome.studies.grid import RunSpec
from anadrome.studies.standings import gather
from anadrome.training.run import Run


def perform(spec: RunSpec, folder: Path) -> None:
    run = Run(spec.facts, spec.objective, spec.train)
    trained = run.train(folder / "model", probe=bilinear_check if spec.train.probe_checks else None)
    if run.processes.leads:
        audit = spec.auditor.audit(trained.lm, run.facts, spec.name, spec.group)
        write_text(folder / RESULTS, gather(spec.name, [audit]).to_json())


class _Pipe:
    """Sends progress to the study. If that has died, the next message ends this process too."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def send(self, *message: Any) -> None:
        print(json.dumps(message), file=self._stream, flush=True)

    def update(self, label: str, done: int, total: int) -> None:
        self.send("update", label, done, total)

    def close(self, label: str) -> None:
        self.send("close", label)

    def say(self, message: str) -> None:
        self.send("say", message)


def main() -> None:
    pipe = _Pipe(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    try:
        # The study's own process wrote this to a pipe. No file is ever unpickled.
        sys.path[:] = pickle.load(sys.stdin.buffer)
        with sent_to(pipe):
            perform(*pickle.load(sys.stdin.buffer))
    except (Exception, KeyboardInterrupt) as error:
        traceback.print_exc()
        with suppress(BrokenPipeError):
            pipe.send("failed", str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}")
        sys.exit(1)


if __name__ == "__main__":
    main()

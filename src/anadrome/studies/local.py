"""Runs as local processes, so that even a crash fails one run only. Each has a core, and small ones share a GPU."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import cloudpickle
import joblib
import torch

from anadrome.progress import sink
from anadrome.studies.grid import RunSpec
from anadrome.training.plan import choose_shape

LOG = "log.txt"
SMALL_WIDTH, SHARING = 128, 4


def count_workers(runs: Sequence[RunSpec], wanted: int | None) -> int:
    slots = cores = joblib.cpu_count(only_physical_cores=True)
    if torch.accelerator.is_available() and any(run.train.device != "cpu" for run in runs):
        cards = torch.accelerator.device_count()
        slots = max(cards, min(cores, SHARING * cards)) if all(map(_is_small, runs)) else cards
    return max(1, min(len(runs), wanted or slots))


def _is_small(run: RunSpec) -> bool:
    """Whether the model is one that leaves a GPU waiting for its core."""
    new = run.train.model is None and not run.train.documents and not run.train.tokenizer
    return new and choose_shape(run.train, run.objective, run.facts.train).width <= SMALL_WIDTH


def run_locally(runs: Sequence[tuple[RunSpec, Path]], workers: int) -> dict[str, str]:
    """Perform each run in its folder, and give the reason for each failure."""
    slots: SimpleQueue[dict[str, str]] = SimpleQueue()
    for slot in range(workers):
        slots.put(_environment(slot, workers))
    shown, drawing, stopping = sink(), threading.Lock(), threading.Event()
    started: list[subprocess.Popen[bytes]] = []

    def supervise(spec: RunSpec, folder: Path) -> str | None:
        environment, reason, labels = slots.get(), None, set()
        command = [sys.executable, "-P", "-m", "anadrome.studies.worker"]
        with (
            (folder / LOG).open("ab") as log,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment
            ) as child,
        ):
            assert child.stdin and child.stdout
            started.append(child)
            if stopping.is_set():
                child.terminate()
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(cloudpickle.dumps(sys.path) + cloudpickle.dumps((spec, folder)))
            for action, text, *numbers in map(json.loads, child.stdout):
                if action == "failed":
                    reason = text
                else:
                    labels.add(text)
                    with drawing:
                        getattr(shown, action)(f"{spec.name}: {text}", *numbers)
        with drawing:
            for label in labels:
                shown.close(f"{spec.name}: {label}")
        slots.put(environment)
        return (reason or f"its process ended with status {child.returncode}") if child.returncode else None

    pool = ThreadPoolExecutor(workers)
    try:
        reasons = list(pool.map(supervise, *zip(*runs, strict=True)))
    finally:
        stopping.set()
        for child in started:
            child.terminate()
        pool.shutdown(cancel_futures=True)
    return {spec.name: reason for (spec, _), reason in zip(runs, reasons, strict=True) if reason}


def _environment(slot: int, workers: int) -> dict[str, str]:
    threads = str(max(1, joblib.cpu_count(only_physical_cores=True) // workers))
    names = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"
    environment = os.environ | dict.fromkeys(names, threads)
    if count := torch.cuda.device_count():
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
        environment["CUDA_VISIBLE_DEVICES"] = visible[slot % count]
    return environment

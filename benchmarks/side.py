"""One side of a contest, in a process of its own, so that its memory is its own and it may have other libraries.

A side is a generator function. It sets up, and then gives the seconds and the result of one round at a time.
"""

import os
import pickle
import resource
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

Rounds = Iterator[tuple[float, Any]]


def now() -> float:
    import torch

    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def timed(work: Callable[[], Any]) -> Rounds:
    while True:
        started, result = now(), work()
        yield now() - started, result


def gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def peak_gb() -> float:
    """Linux counts the parent's peak in a child's rusage, but not in its VmHWM."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    return gigabytes(resource.getrusage(resource.RUSAGE_SELF))


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    module, name, arguments = pickle.load(sys.stdin.buffer)
    rounds = getattr(import_module(module), name)(*arguments)
    while sys.stdin.buffer.read(1):
        pickle.dump((*next(rounds), peak_gb()), replies)
        replies.flush()


if __name__ == "__main__":
    main()

"""anadrome and a peer at the same work, in turn and on the same threads."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch

ROOT = Path(__file__).parents[1]
WORKSPACE = ROOT / "build" / "benchmarks"


class Side(NamedTuple):
    module: str
    function: str
    arguments: tuple[Any, ...] = ()
    python: str = sys.executable

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: Any) -> "Side":
        return cls(function.__module__, function.__name__, arguments)


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    threads: int
    peer: str
    ratio: float
    """The median over the rounds of the peer's time divided by ours."""
    ratios: list[float]
    seconds: float
    peer_seconds: float
    peak_gb: float
    peer_peak_gb: float
    agreement: str


class Disagreement(Exception):
    pass


def agreed(holds: bool, evidence: str) -> str:
    if not holds:
        raise Disagreement(evidence)
    return evidence


@dataclass(frozen=True)
class Contest:
    name: str
    work: str
    ours: Side
    peer_name: str
    peer: Side
    agree: Callable[[Any, Any], str]
    """Takes both sides' results, and says through `agreed` how alike they are."""
    rounds: int = 3
    threads: int = 0
    """By default all."""

    def run(self) -> Row:
        threads = self.threads or torch.get_num_threads()
        with _started(self.ours, threads) as ours, _started(self.peer, threads) as peer:
            own, other = zip(*((ours(), peer()) for _ in range(self.rounds)), strict=True)
        ratios = [theirs.seconds / mine.seconds for mine, theirs in zip(own, other, strict=True)]
        times = (median(one.seconds for one in rounds) for rounds in (own, other))
        peaks, agreement = (own[-1].peak_gb, other[-1].peak_gb), self.agree(own[-1].result, other[-1].result)
        return Row(self.name, self.work, threads, self.peer_name, median(ratios), ratios, *times, *peaks, agreement)


class _Round(NamedTuple):
    seconds: float
    result: Any
    peak_gb: float


@contextmanager
def _started(side: Side, threads: int) -> Iterator[Callable[[], _Round]]:
    environment = os.environ | dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)
    )
    command, pipe = [side.python, "-m", "benchmarks.side"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, cwd=ROOT) as child:
        # The side is sent with its first round, so that it does not set up while the other is timed.
        waiting = [pickle.dumps(side[:3])]

        def one_round() -> _Round:
            child.stdin.write((waiting.pop() if waiting else b"") + b"\n")
            child.stdin.flush()
            return _Round(*pickle.load(child.stdout))

        yield one_round

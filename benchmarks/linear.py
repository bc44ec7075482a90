"""One example's Jacobians at all layers of gpt2, against linear-relational.

That needs an older transformers, so it gets a virtual environment of its own, which borrows our torch.
"""

import site
import subprocess
import venv
from collections.abc import Iterator

import numpy as np

import anadrome
from anadrome.lm.jacobians import Jacobians
from benchmarks.contest import WORKSPACE, Contest, Side, agreed
from benchmarks.side import Rounds, timed

MODEL, BEFORE, SUBJECT, AFTER, ANSWER = "openai-community/gpt2", "The capital of ", "France", " is the city of", "Paris"
PACKAGES = "linear-relational==0.6.2", "transformers==4.46.3"


def contests() -> Iterator[Contest]:
    example = MODEL, BEFORE + SUBJECT + AFTER, SUBJECT, ANSWER
    peer = Side("benchmarks.linear_peer", "jacobians", example, _peers_python())
    work = "the Jacobian from each of gpt2's blocks to the last"
    yield Contest("linear", work, Side.of(ours), "linear-relational 0.6.2", peer, _agree)


def _peers_python() -> str:
    folder = WORKSPACE / "linear-relational"
    python, installed = str(folder / "bin" / "python"), folder / "installed"
    if not installed.exists():
        venv.create(folder, with_pip=True, clear=True, symlinks=True)
        (next(folder.glob("lib/*/site-packages")) / "ours.pth").write_text("\n".join(site.getsitepackages()))
        subprocess.run([python, "-m", "pip", "install", "-qq", "--no-warn-conflicts", *PACKAGES], check=True)
        installed.touch()
    return python


def ours() -> Rounds:
    lm = anadrome.load(MODEL)

    def jacobians() -> np.ndarray:
        lead, whole = (text.tokens for text in lm.encode([BEFORE + SUBJECT, BEFORE + SUBJECT + AFTER]))
        # Ours starts at the embedding, for which the peer has no layer.
        return Jacobians(lm, whole, len(lead) - 1, len(whole) - 1).whole()[1:].numpy()

    with lm.evaluating():
        yield from timed(jacobians)


def _agree(mine: np.ndarray, theirs: np.ndarray) -> str:
    error = (np.linalg.norm(mine - theirs, axis=(1, 2)) / np.linalg.norm(theirs, axis=(1, 2))).max()
    return agreed(error < 1e-3, f"the matrices differ by at most {error:.0e} of their size")

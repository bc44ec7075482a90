"""python -m benchmarks.paper_size [--no-probes] [--no-edits]

Times one model of Kim et al.'s size through a few training steps, every probe and every edit, at the paper's sizes.
The model is all but untrained, so its scores mean nothing. It downloads the GPT-NeoX tokenizer.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import cyclopts

from anadrome.editing.trials import run_trials
from anadrome.probing.run import choose_probes, run_probes
from anadrome.studies.grid import spread
from anadrome.studies.presets import bilinear_paper
from anadrome.training.run import Run
from benchmarks.side import peak_gb

STEPS, ROWS = 3, 1


@contextmanager
def timed(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - started:.0f} s, peak memory so far {peak_gb():.1f} GB", flush=True)


def main(*, probes: bool = True, edits: bool = True) -> None:
    spec = spread(bilinear_paper())[0]
    run = Run(spec.facts, spec.objective, replace(spec.train, steps=STEPS, batch=ROWS))
    print(f"{run.lm.model.num_parameters():,} parameters on {run.device}")
    loop = run.loop()
    with timed(f"{STEPS} training steps of {ROWS} row"), loop.running():
        print("loss", *(f"{loop.step(number):.2f}" for number in range(STEPS)))
    del loop

    probing = replace(spec.auditor.probing, jacobians=(10,))
    if probes:
        with timed("all probes with their controls, sample sizes and attention heads"):
            print(run_probes(run.lm, run.facts, choose_probes((), probing), probing))
    trials = replace(spec.auditor.trials, probe_edits=0)
    if edits:
        with timed(f"{trials.edits} edits at each layer"):
            print(run_trials(run.lm, run.facts, spec.auditor.editor, trials, probing))


if __name__ == "__main__":
    cyclopts.run(main)

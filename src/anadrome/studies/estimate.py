"""What a study would cost, from timing each distinct run's forward and backward pass on this machine."""

import time
from collections.abc import Sequence
from dataclasses import replace

from anadrome.progress import track
from anadrome.results import Estimate, RunEstimate, describe
from anadrome.studies.grid import RunSpec
from anadrome.training.run import Run

TIMED_SECONDS = 1.0


def estimate(name: str, specs: Sequence[RunSpec], workers: int) -> Estimate:
    known: dict[str, RunEstimate] = {}
    runs, device = [], ""
    for spec in track(specs, "timing runs", len(specs)):
        cost = replace(spec.train, seed=0, lr=None, weight_decay=None)
        key = repr((spec.facts.fingerprint, describe(spec.objective), cost))
        if key not in known:
            run = Run(spec.facts, spec.objective, spec.train)
            known[key], device = _time(run), str(run.device)
        runs.append(replace(known[key], name=spec.name))
    return Estimate(name, runs, device, workers)


def _time(run: Run) -> RunEstimate:
    plan = run.plan
    run.plan = replace(plan, batch=plan.batch // plan.parts, parts=1, compile=False)
    loop = run.loop()
    times: list[float] = []
    with loop.running():
        while sum(times) < TIMED_SECONDS or (len(times) < 2 and run.device.type != "cpu"):
            started = time.perf_counter()
            float(loop.step(len(times) % plan.steps))
            times.append(time.perf_counter() - started)
    tokens, seconds = plan.steps * plan.tokens_a_step, min(times) * plan.parts * plan.steps
    return RunEstimate("", run.lm.model.num_parameters(), plan.steps, tokens, plan.memory_bytes, seconds)

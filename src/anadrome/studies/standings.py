"""Many audits as one result: a row for each method, over its seeds."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from anadrome.evaluation.intervals import over_seeds, score_over_seeds
from anadrome.results import REVERSE, SUCCESS, Audit, Score, Standing, Study
from anadrome.studies.regression import regress

NEARLY = 0.9


def gather(name: str, audits: Sequence[Audit], failures: Mapping[str, str] | None = None) -> Study:
    groups = defaultdict(list)
    for audit in audits:
        groups[audit.group or audit.name].append(audit)
    standings = [_standing(group, runs) for group, runs in groups.items()]
    return Study(name, list(audits), dict(failures or {}), regress(audits), standings)


def _standing(group: str, runs: Sequence[Audit]) -> Standing:
    def pooled(read: Callable[[Audit], Score | None]) -> Score | None:
        scores = list(filter(None, map(read, runs)))
        return score_over_seeds(scores) if scores else None

    reverse = pooled(lambda run: run.reverse)
    times = [seconds for run in runs if (seconds := _seconds_to_reach(run)) is not None]
    distances = list(filter(None, (run.probing.directions.relative for run in runs)))
    return Standing(
        group,
        len(runs),
        pooled(lambda run: run.evaluation.score("train")),
        reverse,
        fmean(times) if times and reverse and reverse.low > (reverse.control or 0) else None,
        pooled(lambda run: run.bilinear),
        any(run.probing.by_construction for run in runs),
        over_seeds(distances) if distances else None,
        pooled(lambda run: run.trials.best.get(SUCCESS)),
        pooled(lambda run: run.trials.best.get(REVERSE)),
        pooled(lambda run: run.generalisation),
        any(run.trials.told for run in runs),
    )


def _seconds_to_reach(run: Audit) -> float | None:
    last = run.checks[-1].valid if run.checks else None
    return next(check.seconds for check in run.checks if (check.valid or 0) >= NEARLY * last) if last else None

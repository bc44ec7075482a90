"""A whole study: the runs that are not finished yet, then one report."""

from collections.abc import Sequence
from pathlib import Path

from anadrome.progress import say
from anadrome.reporting.folder import RESULTS, read_results, write_report
from anadrome.results import Study
from anadrome.settings import StudySettings
from anadrome.storage import claim
from anadrome.studies.grid import RunSpec
from anadrome.studies.local import LOG, run_locally
from anadrome.studies.slurm import run_on_slurm
from anadrome.studies.standings import gather


def run_study(study: StudySettings, specs: Sequence[RunSpec], out: Path, workers: int) -> Study:
    runs = [(spec, out / "runs" / spec.folder_name) for spec in specs]
    with claim(out, {"command": "study"}):
        for spec, folder in runs:
            with claim(folder, spec.job):
                (folder / LOG).touch()
        for summary in dict.fromkeys(spec.facts.summary() for spec in specs):
            say(summary)
        waiting = [(spec, folder) for spec, folder in runs if not (folder / RESULTS).exists()]
        say(f"{len(waiting)} of {len(runs)} runs to do.")
        failures: dict[str, str] = {}
        if waiting and study.slurm:
            failures = run_on_slurm(waiting, study.slurm, out / "slurm")
        elif waiting:
            failures = run_locally(waiting, min(workers, len(waiting)))
        audits = [read_results(folder).audits[0] for spec, folder in runs if spec.name not in failures]
        result = gather(study.name, audits, failures)
        write_report(result, out)
    return result

"""Runs as one Slurm job array, through submitit."""

from collections.abc import Sequence
from pathlib import Path

from anadrome.errors import UserError
from anadrome.progress import say, track
from anadrome.settings import SlurmSettings
from anadrome.studies.grid import RunSpec
from anadrome.studies.worker import perform


def _job(spec: RunSpec, folder: Path, processes: int) -> None:
    if processes > 1:
        from submitit.helpers import TorchDistributedEnvironment

        TorchDistributedEnvironment().export(set_cuda_visible_devices=False)
    perform(spec, folder)


def run_on_slurm(runs: Sequence[tuple[RunSpec, Path]], settings: SlurmSettings, logs: Path) -> dict[str, str]:
    """Submit the runs, wait for them, and give the reason for each failure."""
    try:
        import submitit
    except ImportError:
        raise UserError("Slurm needs the submitit package. Install the extra named slurm.") from None
    try:
        executor = submitit.SlurmExecutor(logs)
    except RuntimeError:
        raise UserError("There is no srun here. Start the study on a Slurm login node, or run it locally.") from None
    options = {
        "partition": settings.partition,
        "account": settings.account,
        "gpus_per_node": settings.gpus,
        "mem": settings.memory_gb and f"{settings.memory_gb}G",
    }
    # Nothing of a user's facts or run names goes into the batch script.
    executor.update_parameters(
        job_name="anadrome",
        time=settings.minutes,
        ntasks_per_node=settings.processes,
        cpus_per_task=settings.cpus,
        setup=[f"export OMP_NUM_THREADS={int(settings.cpus)}"],
        **{name: value for name, value in options.items() if value},
    )
    try:
        with executor.batch():
            jobs = [executor.submit(_job, spec, folder.resolve(), settings.processes) for spec, folder in runs]
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the jobs. Check the [slurm] table. {str(error).strip()}") from None
    say(f"Submitted {len(jobs)} runs to Slurm, from job {jobs[0].job_id}. Their logs are in {logs}.")
    failures = {}
    try:
        for (spec, _), job in track(zip(runs, jobs, strict=True), "Slurm jobs", len(jobs)):
            if error_found := job.exception():
                lines = str(error_found).split("\n----------------------\nYou can check")[0].strip().splitlines()
                failures[spec.name] = f"Slurm job {job.job_id}: {lines[-1]}"
    except KeyboardInterrupt:
        say("The jobs go on. Start the study again once they have ended, or stop them with scancel.")
        raise
    return failures

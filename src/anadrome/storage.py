"""Writing without losing anything: whole files or none, and one process to a folder."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from anadrome.errors import UserError

CLAIM = ".anadrome-job.json"
LOCK = ".anadrome-lock"
SCRATCH = ".writing"


@contextmanager
def as_os_errors(path: Path) -> Iterator[None]:
    """safetensors and tokenizers report a full disk under exceptions of their own, with Rust's wording."""
    try:
        yield
    except Exception as error:
        if found := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from None
        raise


@contextmanager
def scratch_folder(path: Path, tag: str = "") -> Iterator[Path]:
    """An empty folder beside `path`. safetensors writes through files of its own, which a kill leaves behind."""
    folder = path.with_name(f"{SCRATCH}{tag}-{path.name}")
    shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(path: Path, tag: str = "") -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has written all of it."""
    with scratch_folder(path, tag) as folder:
        scratch = folder / path.name
        with as_os_errors(path):
            yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


@contextmanager
def claim(folder: Path, job: dict[str, Any]) -> Iterator[None]:
    """Hold `folder` for `job`. It must be empty, or hold earlier work on the very same job."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give --out a folder.")
    record = folder / CLAIM
    ours = {LOCK, f"{SCRATCH}-{CLAIM}"}
    if folder.exists() and not record.exists() and any(entry.name not in ours for entry in folder.iterdir()):
        raise UserError(f"{folder} already holds other files. Give --out a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another process is writing to {folder}. Wait for it, or give another --out.") from None
    try:
        wanted = json.loads(json.dumps(job))
        if not record.exists():
            write_text(record, json.dumps(wanted, indent=1))
        elif changed := _differences(json.loads(record.read_text(encoding="utf-8")), wanted):
            raise UserError(
                f"{folder} holds work with different {', '.join(changed[:4])}. Give another --out, or delete it."
            )
        for left_by_a_kill in folder.glob(f"{SCRATCH}-*"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        yield
    finally:
        # A job that wrote nothing must not stand in the way of its corrected command.
        if all(entry.name in (LOCK, CLAIM) for entry in folder.iterdir()):
            record.unlink(missing_ok=True)
        lock.release()


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    changed = []
    for key in old | new:
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            changed += _differences(old[key], new[key])
        elif old.get(key) != new.get(key):
            changed.append(key)
    return changed

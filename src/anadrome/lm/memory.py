"""How much memory there is, and keeping it at hand on a CPU."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import torch

from anadrome.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4
USUALLY_KEPT, USUAL_MAPS = 512 * 2**20, 65_536
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
CAP_FILES = {"memory": "memory.limit_in_bytes", "": "memory.max"}
"""By controller. Version 2 of cgroups names none."""


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0])
    return int(min([psutil.virtual_memory().available, *(_room_under_caps() if psutil.LINUX else ())]))


def _room_under_caps() -> Iterator[int]:
    """A container, a Slurm job or ulimit may allow far less than the machine has."""
    process = psutil.Process()
    used, (cap, _) = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)
    if cap != psutil.RLIM_INFINITY:
        yield cap - used.vms
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if name := CAP_FILES.get(controller):
            for folder in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):
                    yield int((GROUPS / controller / folder / name).read_text()) - used.rss


def require_memory(needed: int, device: torch.device) -> None:
    if needed > (free := free_memory(device)):
        raise UserError(
            f"This run needs about {needed / 2**30:,.1f} GiB on {device}, which has {free / 2**30:,.1f} GiB free. "
            "Raise --parts, or choose a smaller model."
        )


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the system: faulting them in again is a quarter of a step."""
    _tell_glibc({M_MMAP_THRESHOLD: 32 * 2**20, M_TRIM_THRESHOLD: USUALLY_KEPT})


@contextmanager
def keeping_all_memory() -> Iterator[None]:
    """The same for tensors of any size, while a loop needs those sizes again at every step."""
    _tell_glibc({M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1})
    try:
        yield
    finally:
        _tell_glibc({M_MMAP_MAX: USUAL_MAPS, M_TRIM_THRESHOLD: USUALLY_KEPT})


def _tell_glibc(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)

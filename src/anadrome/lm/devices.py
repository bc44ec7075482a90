"""Choosing a device, and getting the most from a CPU."""

import ctypes
import platform
from functools import cache

import psutil
import torch

from anadrome.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def choose_device(name: str | None = None) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    try:
        device = torch.device(name or accelerator or "cpu")
    except RuntimeError:
        raise UserError(f"Unknown device {name!r}. Give cpu, cuda, cuda:1 or mps.") from None
    if device.type == "cpu":
        keep_freed_memory()
    elif (
        accelerator is None
        or device.type != accelerator.type
        or (device.index or 0) >= torch.accelerator.device_count()
    ):
        raise UserError(f"There is no device {name} here. Leave --device out to use the fastest one.")
    return device


def require_memory(needed: int, device: torch.device) -> None:
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if needed > free:
        raise UserError(
            f"This run needs about {needed / 2**30:,.1f} GiB on {device}, which has {free / 2**30:,.1f} GiB free. "
            "Raise --parts, or choose a smaller model."
        )


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the system: faulting them in again is a quarter of a step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 512 * 2**20)

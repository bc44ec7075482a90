"""Choosing a device, and getting the most from a CPU."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import psutil
import torch

from anadrome.errors import UserError
from anadrome.progress import say

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4
USUALLY_KEPT, USUAL_MAPS = 512 * 2**20, 65_536
SPREAD, FILLED_SHARE = "auto", 0.7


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


def free_memory(device: torch.device) -> int:
    return int(torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available)


def placement(parameters: int, name: str | None, dtype: str | None) -> dict[str, Any]:
    """Where `from_pretrained` puts a model, and in what type. It spreads over GPUs before it gives up precision."""
    device = choose_device(None if name == SPREAD else name)
    may_spread = device.type == "cuda" and name in (None, SPREAD)
    pool = [torch.device("cuda", index) for index in range(torch.cuda.device_count())] if may_spread else [device]
    room = FILLED_SHARE * sum(map(free_memory, pool))
    if dtype is None and 4 * parameters > room:
        say("The model does not fit in float32, so it runs in bfloat16. Close calls may then depend on batching.")
        dtype = "bfloat16"
    kind = getattr(torch, dtype or "float32")
    spreads = name == SPREAD or (may_spread and kind.itemsize * parameters > FILLED_SHARE * free_memory(device))
    return {"dtype": kind, "device_map": SPREAD if spreads else device}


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

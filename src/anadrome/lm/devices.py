"""Choosing a device, and a model's place on it."""

from typing import Any

import torch

from anadrome.errors import UserError
from anadrome.lm.memory import free_memory, keep_freed_memory
from anadrome.progress import say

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

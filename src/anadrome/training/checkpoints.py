"""A run's whole state in one safetensors file, replaced atomically."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn

from anadrome.errors import UserError
from anadrome.results import FORMAT_VERSION, Check, plain_data
from anadrome.storage import replacing

CHECKPOINT = "checkpoint.safetensors"


def save_checkpoint(
    path: Path,
    trained: nn.Module,
    optimizers: Sequence[torch.optim.Optimizer],
    step: int,
    seconds: float,
    checks: list[Check],
) -> None:
    tensors: dict[str, torch.Tensor] = {f"weights/{n}": w for n, w in trained.named_parameters() if w.requires_grad}
    tensors |= {f"weights/{name}": buffer.clone() for name, buffer in trained.named_buffers()}
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{number}/{index}/{key}": value for key, value in state.items()}
    progress = {"format_version": FORMAT_VERSION, "step": step, "seconds": seconds, "checks": plain_data(checks)}
    with replacing(path) as scratch:
        save_file({k: v.detach().contiguous() for k, v in tensors.items()}, scratch, {"progress": json.dumps(progress)})


def load_checkpoint(
    path: Path, trained: nn.Module, optimizers: Sequence[torch.optim.Optimizer]
) -> tuple[int, float, list[Check]]:
    """Restore the weights and optimisers, and give the steps done, their seconds and their checks."""
    with safe_open(path, "pt") as file:
        progress = json.loads(file.metadata()["progress"])
        if progress["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} comes from a later anadrome. Upgrade anadrome to resume it.")
        tensors = {tuple(key.split("/")): file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    trained.load_state_dict({key[1]: value for key, value in tensors.items() if key[0] == "weights"}, strict=False)
    for number, optimizer in enumerate(optimizers):
        saved = optimizer.state_dict()
        for key, value in tensors.items():
            if key[0] == f"optimizer{number}":
                saved["state"].setdefault(int(key[1]), {})[key[2]] = value.clone()
        optimizer.load_state_dict(saved)
    return progress["step"], progress["seconds"], [Check(**check) for check in progress["checks"]]

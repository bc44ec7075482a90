"""A run's whole state in one safetensors file, replaced atomically."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from anadrome.errors import UserError
from anadrome.results import FORMAT_VERSION, Check, plain_data
from anadrome.storage import replacing

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    checks: list[Check] = field(default_factory=list)
    losses: list[Tensor] = field(default_factory=list, metadata={"live": True})
    """Of the steps since the last check."""


def save_checkpoint(
    path: Path, trained: nn.Module, optimizers: Sequence[torch.optim.Optimizer], progress: Progress
) -> None:
    tensors: dict[str, Tensor] = {f"weights/{n}": w for n, w in trained.named_parameters() if w.requires_grad}
    tensors |= {f"weights/{name}": buffer.clone() for name, buffer in trained.named_buffers()}
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{number}/{index}/{key}": value for key, value in state.items()}
    tensors["losses"] = torch.tensor(progress.losses)
    record = {"format_version": FORMAT_VERSION, **plain_data(progress)}
    with replacing(path) as scratch:
        save_file({k: v.detach().contiguous() for k, v in tensors.items()}, scratch, {"progress": json.dumps(record)})


def load_checkpoint(path: Path, trained: nn.Module, optimizers: Sequence[torch.optim.Optimizer]) -> Progress:
    """Restore the weights and the optimisers."""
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
    losses = list(tensors.get(("losses",), torch.zeros(0)).to(next(trained.parameters()).device))
    return Progress(progress["step"], progress["seconds"], [Check(**check) for check in progress["checks"]], losses)

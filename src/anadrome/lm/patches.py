"""Changes to a model's weights in one safetensors file. A matrix of low rank is stored as its two factors."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from anadrome.storage import replacing

PATCH = "patch.safetensors"
NOISE = 1e-6
"""Singular values under this share of the largest are float32's rounding."""


def write_patch(path: Path, changes: Mapping[str, Tensor], base: str, base_hash: str) -> None:
    tensors: dict[str, Tensor] = {}
    for name, change in changes.items():
        parts = {"whole": change.float().cpu()}
        if change.dim() == 2:
            left, values, right = torch.linalg.svd(parts["whole"].double(), full_matrices=False)
            rank = int((values > NOISE * values[0]).sum())
            if rank * sum(change.shape) < change.numel():
                parts = {"left": left[:, :rank] * values[:rank], "right": right[:rank]}
        tensors |= {f"{name}/{part}": value.float().contiguous() for part, value in parts.items()}
    with replacing(path) as scratch:
        save_file(tensors, scratch, {"base": base, "base_hash": base_hash})


def read_patch(path: Path) -> tuple[dict[str, Tensor], str, str]:
    """The changes, and the name and weight hash of the model that they belong to."""
    changes = {}
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118
            name, _, part = key.rpartition("/")
            if part != "right":
                first = file.get_tensor(key)
                changes[name] = first if part == "whole" else first @ file.get_tensor(f"{name}/right")
        return changes, file.metadata()["base"], file.metadata()["base_hash"]

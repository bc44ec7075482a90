"""One run over several processes, as torchrun starts them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1

    @classmethod
    def current(cls) -> "Processes":
        if dist.is_initialized():
            return cls(dist.get_rank(), dist.get_world_size())
        return cls(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))

    @property
    def leads(self) -> bool:
        """Only the first process writes."""
        return self.rank == 0

    def own_device(self, device: torch.device) -> torch.device:
        if self.count > 1 and device.type == "cuda":
            return torch.device("cuda", int(os.environ.get("LOCAL_RANK", self.rank)))
        return device

    @contextmanager
    def joined(self, device: torch.device) -> Iterator[None]:
        ours = self.count > 1 and not dist.is_initialized()
        if ours:
            if device.type == "cuda":
                torch.cuda.set_device(device)
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield
        finally:
            if ours:
                dist.destroy_process_group()

    def wait(self) -> None:
        if self.count > 1:
            dist.barrier()

    def mean(self, value: torch.Tensor) -> float:
        if self.count > 1:
            value = value.clone()
            dist.all_reduce(value)
        return float(value) / self.count

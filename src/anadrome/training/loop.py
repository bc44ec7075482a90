"""The one training loop. A step depends only on the weights, the seed and its number."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from anadrome.errors import UserError
from anadrome.lm.acceleration import accelerated
from anadrome.lm.folders import write_checks
from anadrome.lm.model import LanguageModel
from anadrome.progress import say, track
from anadrome.results import Check
from anadrome.training.callbacks import Callback
from anadrome.training.checkpoints import CHECKPOINT, Progress, load_checkpoint, save_checkpoint
from anadrome.training.examples import Examples
from anadrome.training.feed import Feed
from anadrome.training.objectives.base import Objective
from anadrome.training.optimizers import make_optimizers, rate_factor
from anadrome.training.plan import Plan
from anadrome.training.processes import Processes

SECONDS_BETWEEN_CHECKPOINTS = 30
WORK_PER_SAVE = 50
CLIP = 1.0


class _Loss(nn.Module):
    """The model and the objective's own weights as one module, for the optimisers and DDP."""

    def __init__(self, lm: LanguageModel, objective: Objective) -> None:
        super().__init__()
        self.lm, self.model, self.objective = lm, lm.model, objective

    def forward(self, examples: Examples, rng: np.random.Generator) -> Tensor:
        device = self.lm.device.type
        with (
            torch.autocast(device, torch.bfloat16)
            if device == "cuda" and torch.cuda.is_bf16_supported()
            else nullcontext()
        ):
            return self.objective.loss(self.lm, examples, rng)


class Loop:
    def __init__(self, lm: LanguageModel, objective: Objective, feed: Feed, plan: Plan) -> None:
        self.lm, self.feed, self.plan, self.processes = lm, feed, plan, Processes.current()
        self.trained = _Loss(lm, objective.to(lm.device)).train()
        self.weights = [weight for weight in self.trained.parameters() if weight.requires_grad]
        self.optimizers = make_optimizers(plan.optimizer, self.trained, lm.blocks, plan.weight_decay)
        self.shared = DistributedDataParallel(self.trained) if self.processes.count > 1 else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Steps are taken inside this. It leaves the model's modules and the caller's random state as they were."""
        devices = [self.lm.device] if self.lm.device.type == "cuda" else []
        with accelerated(self.lm, self.plan.compile), torch.random.fork_rng(devices):
            yield

    def step(self, number: int) -> Tensor:
        plan = self.plan
        parts = range(number * plan.parts, (number + 1) * plan.parts)[self.processes.rank :: self.processes.count]
        self.trained.objective.progress = number / plan.steps
        total = torch.zeros((), device=self.lm.device)
        for part in parts:
            rng = np.random.default_rng([plan.seed, part, 1])
            _seed_torch(int(rng.integers(2**63)), self.lm.device)
            with self.feed.filler(rng), self.shared.no_sync() if self.shared and part != parts[-1] else nullcontext():
                examples = self.feed.draw(part, plan.batch // plan.parts)
                loss = (self.shared or self.trained)(examples, rng) / len(parts)
                loss.backward()
            total += loss.detach()
        nn.utils.clip_grad_norm_(self.weights, CLIP, foreach=self.lm.device.type != "mps")
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = plan.lr * rate_factor(number, plan.steps, plan.warmup)
            optimizer.step()
            optimizer.zero_grad()
        return total

    def run(
        self, measure: Callable[[int, float, float], Check], callbacks: Sequence[Callback], folder: Path | None
    ) -> list[Check]:
        """Train to the end, from the folder's checkpoint if it has one. `measure` takes the step, seconds and loss."""
        plan, leads = self.plan, self.processes.leads
        progress = Progress()
        if folder and (folder / CHECKPOINT).exists():
            progress = load_checkpoint(folder / CHECKPOINT, self.trained, self.optimizers)
            say(f"Resuming from step {progress.step:,}.")
        check_at = {math.ceil(plan.steps * number / plan.checks) for number in range(1, plan.checks + 1)}
        steps, checks = range(progress.step, plan.steps), progress.checks
        saved, wait = time.monotonic(), float(SECONDS_BETWEEN_CHECKPOINTS)
        with self.running():
            for number in track(steps, "training", plan.steps, progress.step) if leads else steps:
                started = time.monotonic()
                progress.losses.append(self.step(number))
                progress.step, progress.seconds = number + 1, progress.seconds + time.monotonic() - started
                if progress.step in check_at:
                    loss, progress.losses = self.processes.mean(torch.stack(progress.losses).mean()), []
                    self._stop_if_diverged(number)
                    if leads:
                        with self.lm.evaluating(), torch.compiler.set_stance("force_eager"):
                            checks.append(measure(progress.step, progress.seconds, loss))
                            for callback in callbacks:
                                callback(self.lm, checks[-1])
                    if leads and folder:
                        write_checks(checks, folder)
                if leads and folder and (started := time.monotonic()) - saved > wait:
                    self._stop_if_diverged(number)
                    save_checkpoint(folder / CHECKPOINT, self.trained, self.optimizers, progress)
                    # A large model is saved less often, so that saving stays a small part of the time.
                    saved = time.monotonic()
                    wait = max(SECONDS_BETWEEN_CHECKPOINTS, WORK_PER_SAVE * (saved - started))
        self.trained.eval()
        return checks

    def _stop_if_diverged(self, number: int) -> None:
        if not nn.utils.get_total_norm(self.weights).isfinite():
            raise UserError(
                f"Training diverged by step {number + 1:,}. The last good checkpoint, if any, is kept. "
                f"Train into a new folder with --lr below {self.plan.lr:g}."
            )


def _seed_torch(seed: int, device: torch.device) -> None:
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)

"""Next-token training: our loop against the Hugging Face Trainer.

Both start from the same weights and take the same batches, with AdamW, the same schedule and loss on every token.
The Trainer gets its texts tokenised beforehand, padded only to the longest of a batch. Neither side's start-up or
first steps are timed.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from transformers import PreTrainedModel, PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from anadrome.facts.sources import load_facts
from anadrome.lm.packing import PAD
from anadrome.settings import DataSettings, TrainSettings
from anadrome.training.objectives.ntp import NextToken
from anadrome.training.optimizers import BETAS
from anadrome.training.run import Run
from benchmarks.contest import Contest, Side, agreed
from benchmarks.plain import leave_allocator_alone
from benchmarks.side import Rounds, now, timed

TRAINER, IGNORED = "Hugging Face Trainer", -100
SAME = TrainSettings(optimizer="adamw", weight_decay=0.0, warmup=0.0)


@dataclass(frozen=True)
class Job:
    facts: str
    size: int
    settings: TrainSettings
    untimed: int

    def start(self) -> Run:
        return Run(load_facts(self.facts, DataSettings(size=self.size)), NextToken(), self.settings)


class Trained(NamedTuple):
    before: float
    after: float
    """The loss on every token of the last batch."""
    share_of_peak: float = 0.0


def single_facts() -> Iterator[Contest]:
    job = Job("family", 200, replace(SAME, steps=110, batch=360, layers=4, width=64, lr=2e-3), untimed=10)
    work = "100 steps of 360 family facts, 4 layers of width 64"
    plain = Contest("train", work, Side.of(ours, job), TRAINER, Side.of(trainer, job), _agree)
    yield plain
    yield replace(
        plain, name="train, compiled peer", peer_name=f"{TRAINER}, compiled", peer=Side.of(trainer, job, True)
    )
    yield replace(plain, name="train, one thread", threads=1)


def documents() -> Iterator[Contest]:
    shape = {"layers": 4, "width": 256, "heads": 4, "activation": "gelu", "dropout": 0.1}
    job = Job("family", 200, replace(SAME, steps=7, batch=4, documents=True, lr=3e-4, **shape), untimed=2)
    work = "5 steps of 4 rows of 1,024 tokens, dropout 0.1, 4 layers of width 256"
    yield Contest("documents", work, Side.of(ours, job), TRAINER, Side.of(trainer, job), _agree)


def fine_tuning() -> Iterator[Contest]:
    job = Job("celebrity", 30, replace(SAME, model="openai-community/gpt2", steps=7, batch=16, lr=1e-4), untimed=2)
    work = "5 steps of 16 sentences of Fictional Celebrity, all weights of gpt2"
    yield Contest("finetune", work, Side.of(ours, job), TRAINER, Side.of(trainer, job), _agree)


def _agree(mine: Trained, theirs: Trained) -> str:
    """Dropout and sampled tails differ between the sides, so it is what they learnt that must be alike."""
    evidence = f"the loss fell from {mine.before:.3f} to {mine.after:.3f} and {theirs.after:.3f}"
    evidence += f"; ours ran at {mine.share_of_peak:.0%} of the matmul peak" * bool(mine.share_of_peak)
    return agreed(abs(mine.after - theirs.after) < 0.1 * (theirs.before - theirs.after), evidence)


def _batch(run: Run, number: int) -> dict[str, torch.Tensor]:
    tokens = torch.from_numpy(run.feed.draw(number, run.plan.batch).tokens)
    # Padding on the right needs no mask in a causal model, and without one attention is faster.
    return {"input_ids": tokens.clamp(min=0), "labels": tokens.masked_fill(tokens == PAD, IGNORED)}


@torch.no_grad()
def _loss(run: Run) -> float:
    model: PreTrainedModel = run.lm.model
    with run.lm.evaluating():
        return float(
            model(**{key: value.to(model.device) for key, value in _batch(run, run.plan.steps - 1).items()}).loss
        )


def ours(job: Job) -> Rounds:
    while True:
        run, times = job.start(), []
        before, loop = _loss(run), run.loop()
        with loop.running():
            for number in range(run.plan.steps):
                loop.step(number)
                times.append(now())
        seconds = times[-1] - times[job.untimed - 1]
        rate = _operations(run) * (run.plan.steps - job.untimed) / seconds if job.settings.documents else 0
        yield seconds, Trained(before, _loss(run), rate and rate / _matmul_peak(run.device))
        del run, loop


def _operations(run: Run) -> float:
    """Of one step, with attention counted for its unmasked half alone."""
    lm, context = run.lm, run.settings.context
    weights = sum(part.weight.numel() for part in lm.model.modules() if isinstance(part, torch.nn.Linear))
    return 6 * run.plan.batch * context * (weights + len(lm.blocks) * lm.width * context)


def _matmul_peak(device: torch.device) -> float:
    size, kind = (8192, torch.bfloat16) if device.type == "cuda" else (2048, torch.float32)
    matrix = torch.randn(size, size, device=device, dtype=kind)
    return 2 * size**3 / min(seconds for _, (seconds, _) in zip(range(5), timed(lambda: matrix @ matrix), strict=False))


class _Clock(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *_: object, **__: object) -> None:
        self.times.append(now())


def trainer(job: Job, compiled: bool = False) -> Rounds:
    leave_allocator_alone()
    while True:
        run, clock = job.start(), _Clock()
        before, on_gpu = _loss(run), run.device.type == "cuda"
        batches = [_batch(run, number) for number in range(run.plan.steps)]
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                per_device_train_batch_size=1,
                max_steps=run.plan.steps,
                learning_rate=run.plan.lr,
                adam_beta2=BETAS[1],
                lr_scheduler_type="cosine",
                warmup_steps=run.plan.warmup,
                train_sampling_strategy="sequential",
                bf16=on_gpu,
                torch_compile=compiled,
                dataloader_pin_memory=on_gpu,
                remove_unused_columns=False,
                save_strategy="no",
                logging_strategy="no",
                report_to="none",
                disable_tqdm=True,
            )
            stock = Trainer(run.lm.model, arguments, lambda ready: ready[0], batches, callbacks=[clock])
            stock.remove_callback(PrinterCallback)
            stock.train()
        yield clock.times[-1] - clock.times[job.untimed - 1], Trained(before, _loss(run))
        del run, stock

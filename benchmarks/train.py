"""Next-token training on single facts: our loop against the Hugging Face Trainer.

Both start from the same weights and take the same batches, with AdamW, the same schedule and loss on every token.
The Trainer gets its facts tokenised beforehand and without padding, and neither side's start-up is timed.
"""

import tempfile
import time
from collections.abc import Iterator
from copy import deepcopy
from statistics import median

import numpy as np
import torch
from transformers import PreTrainedModel, PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from anadrome.facts.generators.family import family
from anadrome.settings import TrainSettings
from anadrome.training.objectives.ntp import NextToken
from anadrome.training.optimizers import BETAS
from anadrome.training.run import Run
from benchmarks.row import Row

FAMILIES, BATCH, WARM_UP, STEPS, ROUNDS = 200, 360, 10, 60, 3
SETTINGS = TrainSettings(steps=STEPS, batch=BATCH, layers=4, width=64, optimizer="adamw", lr=2e-3, weight_decay=0.0)


class _Clock(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def tick(self) -> None:
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        self.times.append(time.perf_counter())

    def on_step_end(self, *_: object, **__: object) -> None:
        self.tick()

    @property
    def facts_a_second(self) -> float:
        return BATCH * (STEPS - WARM_UP) / (self.times[-1] - self.times[WARM_UP - 1])


def _ours(run: Run) -> float:
    loop, clock = run.loop(), _Clock()
    with loop.running():
        for number in range(STEPS):
            loop.step(number)
            clock.tick()
    return clock.facts_a_second


def _trainer(model: PreTrainedModel, tokens: torch.Tensor, run: Run) -> float:
    def collate(rows: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        batch = torch.stack(rows)
        return {"input_ids": batch, "labels": batch}

    clock, on_gpu = _Clock(), run.device.type == "cuda"
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH,
            max_steps=STEPS,
            learning_rate=run.plan.lr,
            adam_beta2=BETAS[1],
            lr_scheduler_type="cosine",
            warmup_steps=run.plan.warmup,
            train_sampling_strategy="sequential",
            bf16=on_gpu,
            dataloader_pin_memory=on_gpu,
            remove_unused_columns=False,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = Trainer(model, arguments, collate, list(tokens), callbacks=[clock])
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return clock.facts_a_second


def compare() -> Iterator[Row]:
    """On all threads, as `anadrome train` runs, and on one, as each run of a study does."""
    threads = torch.get_num_threads()
    yield _compare("train")
    if threads > 1:
        torch.set_num_threads(1)
        yield _compare("train, one thread")
        torch.set_num_threads(threads)


def _compare(name: str) -> Row:
    facts, speeds = family(FAMILIES), []
    for _ in range(ROUNDS):
        run = Run(facts, NextToken(), SETTINGS)
        stock = deepcopy(run.lm.model)
        tokens = torch.from_numpy(
            np.concatenate([run.feed.draw(number, run.plan.batch).tokens for number in range(STEPS)])
        )
        speeds.append((_ours(run), _trainer(stock, tokens, run)))
    sample = tokens[:: len(tokens) // 2000].to(run.device)
    with torch.no_grad():
        losses = [float(model.eval()(sample, labels=sample).loss) for model in (run.lm.model, stock)]
    if abs(losses[0] / losses[1] - 1) > 0.1:
        raise SystemExit(f"The two runs disagree: their losses on every token are {losses}.")
    return Row(
        name=name,
        work=f"{BATCH} facts a step, 4 layers of width 64, threads: {torch.get_num_threads()}, {run.device}",
        unit="facts/s",
        ours=median(ours for ours, _ in speeds),
        peer_name="Hugging Face Trainer",
        peer=median(peer for _, peer in speeds),
        ratio=median(ours / peer for ours, peer in speeds),
        agreement="loss on every token afterwards: {:.3f} and {:.3f}".format(*losses),
    )

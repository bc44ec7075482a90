"""A training run from facts to a saved model."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from anadrome.errors import UserError
from anadrome.evaluation.accuracy import Exam
from anadrome.evaluation.provenance import with_earlier
from anadrome.facts.factset import FactSet
from anadrome.lm.devices import choose_device, require_memory
from anadrome.lm.folders import CARD, load, save, weights_hash
from anadrome.lm.model import LanguageModel
from anadrome.progress import say
from anadrome.results import Check, ModelCard, Training, describe
from anadrome.settings import TrainSettings
from anadrome.storage import claim
from anadrome.training.callbacks import Callback, tensorboard
from anadrome.training.checkpoints import CHECKPOINT
from anadrome.training.documents import Documents
from anadrome.training.examples import Examples, tokenise
from anadrome.training.loop import Loop
from anadrome.training.objectives.base import Objective
from anadrome.training.plan import Shape, make_plan
from anadrome.training.processes import Processes
from anadrome.training.sampling import neighbourhood_stream, shuffled_stream
from anadrome.training.starting_point import copy_of, new_for

CHECKED_QUERIES = 400
LIBRARIES = ("anadrome", "torch", "transformers", "tokenizers")
WITHOUT_EFFECT = ("device", "tensorboard", "compile", "memory_bytes")


class Run:
    """A model, its data and its plan, ready to train. Neither `objective` nor `base` is changed."""

    def __init__(
        self, facts: FactSet, objective: Objective, settings: TrainSettings, base: LanguageModel | None = None
    ) -> None:
        self.objective, self.processes = deepcopy(objective), Processes.current()
        if settings.documents and not objective.takes_documents:
            raise UserError(
                f"The {objective.name} objective trains on single facts. Leave --documents out, or use ntp."
            )
        self.device = self.processes.own_device(choose_device(settings.device))
        base = base or (load(settings.model, "cpu") if settings.model else None)
        self.settings = settings = replace(settings, model=base.name) if base else settings
        self.lm = copy_of(base, objective, settings) if base else new_for(facts, objective, settings)
        self.facts = self.lm.worded(facts)
        self._base_hash = weights_hash(base) if base else None
        shape = Shape(len(self.lm.blocks), self.lm.width, getattr(self.lm.config, "num_attention_heads", 0))
        self.lm.model.to(self.device, torch.float32).requires_grad_(True)

        texts = self.facts.training_texts()
        examples = tokenise(self.lm, texts, self.facts.train)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed + 1)
            self.objective.prepare(self.lm, examples, self.facts.train)
        self.lm.check_length(settings.context if settings.documents else examples.tokens.shape[1])
        documents = Documents(self.lm, texts, self.facts.train, settings.seed) if settings.documents else None
        self.plan = make_plan(
            settings,
            objective,
            shape,
            parameters=self.lm.model.num_parameters(),
            vocabulary=self.lm.config.vocab_size,
            examples=len(examples),
            tokens=documents.tokens_an_epoch if documents else int(examples.lengths.sum()),
            processes=self.processes.count,
            on_gpu=self.device.type == "cuda",
        )
        size = self.plan.batch // self.plan.parts
        self.draw: Callable[[int], Examples]
        if documents:
            self.draw = lambda number: documents.draw(number, size, settings.context)
        else:
            related = objective.recipe.neighbourhoods
            stream = (
                neighbourhood_stream(examples, facts.train, settings.seed)
                if related
                else shuffled_stream(examples, settings.seed)
            )
            self.draw = lambda number: examples[stream.draw(number, size)]
        self.lm.facts = with_earlier(self.facts, base) if base else self.facts
        self.lm.card = self.card = ModelCard(
            objective.name,
            self.lm.from_scratch,
            self.objective.mask_window,
            objective.trains_bilinear or bool(base and base.card and base.card.trains_bilinear),
            asdict(settings) | asdict(shape) | asdict(self.plan),
            describe(objective),
            {name: version(name) for name in LIBRARIES},
        )

    @property
    def job(self) -> dict[str, Any]:
        """All that decides the weights. A folder is resumed or reused only for the same."""
        settings = {key: value for key, value in self.card.settings.items() if key not in WITHOUT_EFFECT}
        objective = {"objective": self.objective.name, "objective settings": self.card.objective_settings}
        return {
            "command": "train",
            "facts": self.facts.fingerprint,
            "base model": self._base_hash,
            **objective,
            **settings,
        }

    def loop(self) -> Loop:
        require_memory(self.plan.memory_bytes - 4 * self.lm.model.num_parameters(), self.device)
        return Loop(self.lm, self.objective, self.draw, self.plan)

    def train(
        self,
        out: Path | None,
        callbacks: Sequence[Callback] = (),
        probe: Callable[[LanguageModel, FactSet], float | None] | None = None,
    ) -> Training:
        """Train, resume or reuse what is in `out`. `probe` gives the bilinear accuracy of each check."""
        lm, leads = self.lm, self.processes.leads
        train, valid = (Exam.set(lm, self.facts, split, CHECKED_QUERIES) for split in ("train", "valid"))

        def measure(step: int, seconds: float, loss: float) -> Check:
            withheld = valid.accuracy(lm) if valid.queries else None
            return Check(step, seconds, loss, train.accuracy(lm), withheld, probe(lm, self.facts) if probe else None)

        with self.processes.joined(self.device), claim(out, self.job) if out and leads else nullcontext():
            self.processes.wait()
            if out and (out / CARD).exists():
                say(f"{out} already holds this run, finished.")
                lm = load(out, str(self.device))
                return Training(self.card, lm.checks if leads else [], out, lm)
            if out and leads and self.settings.tensorboard:
                callbacks = [*callbacks, tensorboard(out)]
            if leads:
                say(
                    f"Training {lm.model.num_parameters():,} parameters for {self.plan.steps:,} steps on {self.device}."
                )
            lm.checks = self.loop().run(measure, callbacks, out)
            if out and leads:
                save(lm, out)
                (out / CHECKPOINT).unlink(missing_ok=True)
        lm.name = str(out or lm.name)
        return Training(self.card, lm.checks if leads else [], out, lm)

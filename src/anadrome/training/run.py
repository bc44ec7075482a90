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
from anadrome.evaluation.forgetting import forgetting, ordinary_losses
from anadrome.evaluation.provenance import with_earlier
from anadrome.facts.compact import check_one_family_a_fact
from anadrome.facts.factset import FactSet
from anadrome.lm.devices import choose_device
from anadrome.lm.folders import CARD, load, save, weights_hash
from anadrome.lm.memory import require_memory
from anadrome.lm.model import LanguageModel
from anadrome.progress import say
from anadrome.results import Check, ModelCard, Training, describe
from anadrome.settings import TrainSettings
from anadrome.storage import claim
from anadrome.training.adapters import add_adapters
from anadrome.training.callbacks import Callback, tensorboard
from anadrome.training.checkpoints import CHECKPOINT
from anadrome.training.compute import steps_within
from anadrome.training.feed import Feed
from anadrome.training.loop import Loop
from anadrome.training.objectives.base import Objective
from anadrome.training.plan import Shape, make_plan
from anadrome.training.processes import Processes
from anadrome.training.starting_point import copy_of, new_for

CHECKED_QUERIES, CHECKED_OF_PRETRAINED = 400, 40
LIBRARIES = ("anadrome", "torch", "transformers", "tokenizers")
WITHOUT_EFFECT = ("device", "trust_remote_code", "tensorboard", "compile", "memory_bytes")


class Run:
    """A model, its data and its plan, ready to train. Neither `objective` nor `base` is changed."""

    def __init__(
        self, facts: FactSet, objective: Objective, settings: TrainSettings, base: LanguageModel | None = None
    ) -> None:
        self.objective, self.processes = deepcopy(objective), Processes.current()
        self.device = self.processes.own_device(choose_device(settings.device))
        base = base or (load(settings.model, "cpu", "float32", settings.trust_remote_code) if settings.model else None)
        _check_fit(facts, objective, settings, settings.shortens or bool(base and base.short_answers))
        self.settings = settings = replace(settings, model=base.name) if base else settings
        self.lm = copy_of(base, objective, settings) if base else new_for(facts, objective, settings)
        self.facts = self.lm.worded(facts)
        self._base_hash = weights_hash(base) if base else None
        self.lm.model.to(self.device, torch.float32).requires_grad_(True)
        self.feed = Feed(self.lm, self.facts, settings, objective.recipe.neighbourhoods)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed + 1)
            self.objective.prepare(self.lm, self.feed.examples, self.facts.train)
            self._merge_adapters = add_adapters(self.lm, settings.lora) if settings.lora else None
        self.plan = make_plan(settings, objective, self.lm, self.feed, self.processes.count)
        if settings.teraflops:
            steps = steps_within(settings.teraflops, self.lm, self.objective, self.feed, self.plan)
            self.plan = replace(self.plan, steps=steps)
        self.lm.facts = with_earlier(self.facts, base) if base else self.facts
        self.lm.card = self._card()

    def _card(self) -> ModelCard:
        earlier = self.lm.card
        assert earlier
        return replace(
            earlier,
            objective=self.objective.name,
            mask_window=int(self.objective.mask_window),
            trains_bilinear=self.objective.trains_bilinear or earlier.trains_bilinear,
            settings=asdict(self.settings) | asdict(Shape.of(self.lm)) | asdict(self.plan),
            objective_settings=describe(self.objective),
            versions={name: version(name) for name in LIBRARIES},
        )

    @property
    def job(self) -> dict[str, Any]:
        """All that decides the weights. A folder is resumed or reused only for the same."""
        card = self._card()
        return {
            "command": "train",
            "facts": self.facts.fingerprint,
            "base model": self._base_hash,
            "objective": card.objective,
            "objective settings": card.objective_settings,
            **{key: value for key, value in card.settings.items() if key not in WITHOUT_EFFECT},
        }

    def loop(self) -> Loop:
        require_memory(self.plan.memory_bytes - 4 * self.lm.model.num_parameters(), self.device)
        return Loop(self.lm, self.objective, self.feed, self.plan)

    def train(
        self,
        out: Path | None,
        callbacks: Sequence[Callback] = (),
        probe: Callable[[LanguageModel, FactSet], float | None] | None = None,
    ) -> Training:
        """Train, resume or reuse what is in `out`. `probe` gives the bilinear accuracy of each check."""
        lm, leads = self.lm, self.processes.leads
        with self.processes.joined(self.device), claim(out, self.job) if out and leads else nullcontext():
            self.processes.wait()
            if out and (out / CARD).exists():
                say(f"{out} already holds this run, finished.")
                lm = load(out, str(self.device), "float32", self.settings.trust_remote_code)
            else:
                logging = [tensorboard(out)] if out and leads and self.settings.tensorboard else []
                self._fit(out, [*callbacks, *logging], probe)
                if out and leads:
                    save(lm, out)
            if out and leads:
                (out / CHECKPOINT).unlink(missing_ok=True)
        lm.name = str(out or lm.name)
        assert lm.card
        return Training(lm.card, lm.checks if leads else [], out, lm)

    def _fit(
        self,
        out: Path | None,
        callbacks: Sequence[Callback],
        probe: Callable[[LanguageModel, FactSet], float | None] | None,
    ) -> None:
        lm = self.lm
        checked = CHECKED_QUERIES if lm.from_scratch else CHECKED_OF_PRETRAINED
        train, valid = (Exam.set(lm, self.facts, split, checked) for split in ("train", "valid"))

        def measure(step: int, seconds: float, loss: float) -> Check:
            withheld = valid.accuracy(lm) if valid.queries else None
            return Check(step, seconds, loss, train.accuracy(lm), withheld, probe(lm, self.facts) if probe else None)

        if self.processes.leads:
            count = lm.model.num_parameters(only_trainable=True)
            say(f"Training {count:,} parameters for {self.plan.steps:,} steps on {self.device}.")
        before = None if lm.from_scratch else ordinary_losses(lm)
        lm.checks = self.loop().run(measure, callbacks, out)
        if self._merge_adapters:
            self._merge_adapters()
        if before is not None:
            lm.card = replace(self._card(), forgetting=forgetting(before, ordinary_losses(lm)))


def _check_fit(facts: FactSet, objective: Objective, settings: TrainSettings, short_answers: bool) -> None:
    if short_answers:
        check_one_family_a_fact(facts)
        if objective.bidirectional or not objective.takes_documents:
            raise UserError(f"{objective.name} cannot train with short answers or in the compact wording. Use ntp.")
    if settings.documents and (facts.are_pairs or not objective.takes_documents):
        cause = (
            "Prompts are no graph to make documents of" if facts.are_pairs else f"{objective.name} takes single facts"
        )
        raise UserError(f"{cause}. Leave --documents out, or use ntp on triples.")
    if facts.are_pairs and not objective.takes_pairs:
        raise UserError(
            f"The {objective.name} objective needs facts as triples, and {facts.name} holds prompts with completions. "
            "Choose another --objective, such as reverse or mlm."
        )

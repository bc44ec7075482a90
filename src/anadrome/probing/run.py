"""Running probes with their controls: shuffled labels, and a model that was never trained."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch

from anadrome.errors import unknown
from anadrome.evaluation.intervals import score
from anadrome.evaluation.provenance import is_foreign
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Graph
from anadrome.lm.memory import free_memory
from anadrome.lm.model import LanguageModel
from anadrome.lm.scratch import untrained_twin
from anadrome.probing.algebra import Composition, Transpose
from anadrome.probing.attention_heads import ablate_heads, match_heads
from anadrome.probing.bilinear import Bilinear
from anadrome.probing.directions import compare_directions
from anadrome.probing.linear import Linear, LinearByPrefix
from anadrome.probing.task import Probe, ProbeTask, Reading, set_task
from anadrome.probing.translational import Translational
from anadrome.progress import track
from anadrome.results import ALL, LEAST_KNOWN, ProbeScore, Probing
from anadrome.settings import ProbeSettings

PROBES: dict[str, Callable[[ProbeSettings], Probe]] = {
    "bilinear": lambda _: Bilinear(),
    "translational": lambda _: Translational(),
    "linear": lambda settings: Linear(settings.jacobians),
    "transpose": lambda _: Transpose(),
    "composition": lambda _: Composition(),
    "linear-prefix": lambda settings: LinearByPrefix(settings.jacobians),
}
USUAL = list(PROBES)[:-1]
NO_PROBES = "none"
Key = tuple[int, str, int | None]


def choose_probes(probes: Sequence[str | Probe], settings: ProbeSettings) -> list[Probe]:
    if list(probes) == [NO_PROBES]:
        return []
    for probe in probes:
        if isinstance(probe, str) and probe not in PROBES:
            raise unknown("probe", probe, PROBES)
    return [PROBES[probe](settings) if isinstance(probe, str) else probe for probe in probes or USUAL]


def run_probes(
    lm: LanguageModel, facts: FactSet, probes: Sequence[Probe], settings: ProbeSettings, known: FactSet | None = None
) -> Probing:
    """A pretrained model is probed on the facts that it has shown to be `known`."""
    if facts.are_pairs:
        return Probing(lm.name, [], notes=["Probes need facts as triples, and these are prompts with completions."])
    foreign = is_foreign(lm, facts)
    if foreign and known is None:
        return Probing(lm.name, [], notes=["The model knows none of the facts, so there is nothing to probe."])
    with lm.evaluating():
        held = (known or facts).with_shots(0)
        directions = compare_directions(lm, held, settings.probe_seed, settings.difference_seeds)
    if not probes:
        return Probing(lm.name, [], notes=["No probe was run."], directions=directions)
    parts = _by_relation(known, facts.whole.relations) if known else []
    return replace(_relational(lm, known or facts, parts, probes, settings), directions=directions)


def _by_relation(known: FactSet, relations: Sequence[str]) -> list[FactSet]:
    """What a pretrained model knows is seldom one knit graph, so each relation gets entities of its own."""
    stated = (known.train.by_relation.get(name, []) for name in relations)
    return [replace(known, train=Graph(own)) for own in stated if len(own) >= LEAST_KNOWN]


class _Tasks:
    """One model's task on the whole graph, and on each of its `parts`. They are set when first needed."""

    def __init__(self, lm: LanguageModel, whole: FactSet, parts: Sequence[FactSet], settings: ProbeSettings) -> None:
        self._lm, self._whole, self._parts, self._settings = lm, whole, parts, settings

    def _set(self, parts: Sequence[FactSet]) -> list[ProbeTask]:
        found = (set_task(self._lm, part, self._settings.entities, self._settings.probe_seed) for part in parts)
        return list(filter(None, found))

    @cached_property
    def whole(self) -> list[ProbeTask]:
        return self._set([self._whole])

    @cached_property
    def usual(self) -> list[ProbeTask]:
        return self._set(self._parts) if is_foreign(self._lm, self._whole) else self.whole

    def of(self, probe: Probe) -> list[ProbeTask]:
        return self.whole if probe.joins_relations else self.usual


def _relational(
    lm: LanguageModel, facts: FactSet, parts: Sequence[FactSet], probes: Sequence[Probe], settings: ProbeSettings
) -> Probing:
    seed, tasks = settings.probe_seed, _Tasks(lm, facts, parts, settings)
    with lm.evaluating():
        if not tasks.usual:
            return Probing(lm.name, [], notes=["There are too few known facts to fit and test a probe on."])
        sizes = {n: sum(len(getattr(task, n).entities) for task in tasks.usual) for n in ("fit", "valid", "test")}
        scores = [
            s for probe in track(probes, "probing", len(probes)) for s in _controlled(tasks.of(probe), probe, seed)
        ]
        for examples in settings.sample_sizes:
            limited = [task.limited(examples) for task in tasks.usual]
            for probe in (probe for probe in probes if isinstance(probe, Bilinear | Translational)):
                scores += [replace(found, examples=examples) for found in _controlled(limited, probe, seed)]
        matches = match_heads(tasks.whole[0]) if settings.attention_heads and tasks.whole else []
        ablations = list(ablate_heads(tasks.whole[0], matches, seed)) if matches else []
        del tasks
    fits = lm.model.get_memory_footprint() < free_memory(lm.device) / 3
    if settings.untrained and fits:
        twin = untrained_twin(lm, seed)
        tasks = _Tasks(twin, facts, parts, settings)
        with twin.evaluating():
            naive = {
                probe.name: score_probe(tasks.of(probe), probe.for_untrained())
                for probe in track(probes, "untrained control", len(probes))
            }
        scores = [
            replace(s, untrained=found.score.value) if (found := naive[s.probe].get(_key(s))) else s for s in scores
        ]
    notes = ["There was no memory for the untrained control."] * (settings.untrained and not fits)
    return Probing(lm.name, scores, sizes, bool(lm.card and lm.card.trains_bilinear), matches, ablations, notes)


def best_bilinear(lm: LanguageModel, facts: FactSet, settings: ProbeSettings) -> ProbeScore | None:
    """The bilinear probe alone, at its best layer and with no controls: cheap enough to repeat."""
    task = set_task(lm, facts, settings.entities, settings.probe_seed)
    return Probing(lm.name, list(score_probe([task], Bilinear()).values()) if task else []).best(Bilinear.name)


def bilinear_check(lm: LanguageModel, facts: FactSet) -> float | None:
    """Validation entities only, since people stop and tune by what they watch."""
    best = best_bilinear(lm, facts, ProbeSettings())
    return best.valid if best else None


def _controlled(tasks: Sequence[ProbeTask], probe: Probe, seed: int) -> Iterator[ProbeScore]:
    shuffled = [task.remember(("shuffled", seed), partial(task.shuffled, seed)) for task in tasks]
    real, control = score_probe(tasks, probe), score_probe(shuffled, probe)
    for key, found in real.items():
        value = control[key].score.value if key in control else None
        yield replace(found, score=replace(found.score, control=value, control_name="shuffled"))


def _key(found: ProbeScore) -> Key:
    return found.layer, found.relation, found.examples


def score_probe(tasks: Sequence[ProbeTask], probe: Probe) -> dict[Key, ProbeScore]:
    """A score for each layer and relation, and their mean over relations."""
    chosen: dict[Key, Reading] = {}
    cluster_of: dict[str, list[str]] = {}
    for task in tasks:
        own = [task.facts.clusters[name] for name in task.test.entities]
        for reading in probe.read(task):
            key = reading.layer, reading.relation, reading.examples
            if len(reading.test.hits) and (key not in chosen or reading.valid.mean > chosen[key].valid.mean):
                chosen[key], cluster_of[reading.relation] = reading, own
    groups = defaultdict(list)
    for (layer, relation, examples), reading in chosen.items():
        groups[layer, ALL, examples].append(reading)
        if relation != ALL:
            groups[layer, relation, examples].append(reading)
    scores = {}
    for (layer, relation, examples), readings in groups.items():
        marks = [reading.test for reading in readings]
        clusters = [cluster_of[one.relation][index] for one in readings for index in one.test.subjects.tolist()]
        weights = np.concatenate([np.full(len(some.hits), 1 / len(some.hits)) for some in marks])
        tested = score(torch.cat([some.hits for some in marks]).numpy(), clusters, weights=weights)
        valid = float(np.mean([reading.valid.mean for reading in readings]))
        setting = "" if relation == ALL else readings[0].setting
        scores[layer, relation, examples] = ProbeScore(probe.name, layer, relation, tested, valid, setting, examples)
    return scores

"""Running probes with their controls: shuffled labels, and a model that was never trained."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from anadrome.errors import unknown
from anadrome.evaluation.intervals import score
from anadrome.facts.factset import FactSet
from anadrome.lm.model import LanguageModel
from anadrome.lm.scratch import untrained_twin
from anadrome.probing.algebra import Composition, Transpose
from anadrome.probing.attention_heads import ablate_heads, match_heads
from anadrome.probing.bilinear import Bilinear
from anadrome.probing.directions import compare_directions
from anadrome.probing.linear import Linear
from anadrome.probing.task import Probe, ProbeTask, Reading, set_task
from anadrome.probing.translational import Translational
from anadrome.progress import track
from anadrome.results import ALL, ProbeScore, Probing
from anadrome.settings import ProbeSettings

PROBES: dict[str, Callable[[ProbeSettings], Probe]] = {
    "bilinear": lambda _: Bilinear(),
    "translational": lambda _: Translational(),
    "linear": lambda settings: Linear(settings.jacobians),
    "transpose": lambda _: Transpose(),
    "composition": lambda _: Composition(),
}
NO_PROBES = "none"
Key = tuple[int, str, int | None]


def choose_probes(probes: Sequence[str | Probe], settings: ProbeSettings) -> list[Probe]:
    if list(probes) == [NO_PROBES]:
        return []
    for probe in probes:
        if isinstance(probe, str) and probe not in PROBES:
            raise unknown("probe", probe, PROBES)
    return [PROBES[probe](settings) if isinstance(probe, str) else probe for probe in probes or PROBES]


def run_probes(lm: LanguageModel, facts: FactSet, probes: Sequence[Probe], settings: ProbeSettings) -> Probing:
    if facts.are_pairs:
        return Probing(lm.name, [], notes=["Probes need facts as triples, and these are prompts with completions."])
    probing = _relational(lm, facts, probes, settings) if probes else Probing(lm.name, [], notes=["No probe was run."])
    with lm.evaluating():
        directions = compare_directions(lm, facts, settings.probe_seed, settings.difference_seeds)
    return replace(probing, directions=directions)


def _relational(lm: LanguageModel, facts: FactSet, probes: Sequence[Probe], settings: ProbeSettings) -> Probing:
    with lm.evaluating():
        task = set_task(lm, facts, settings.entities, settings.probe_seed)
        if task is None:
            return Probing(lm.name, [], notes=["There are too few connected facts to fit and test a probe on."])
        sizes = {"fit": len(task.fit.entities), "valid": len(task.valid.entities), "test": len(task.test.entities)}
        scores = list(_controlled(task, probes, settings.probe_seed))
        for examples in settings.sample_sizes:
            fitted = [probe for probe in probes if isinstance(probe, Bilinear | Translational)]
            scores += [
                replace(s, examples=examples) for s in _controlled(task.limited(examples), fitted, settings.probe_seed)
            ]
        matches = match_heads(task) if settings.attention_heads else []
        ablations = list(ablate_heads(task, matches, settings.probe_seed)) if matches else []
        del task
    if settings.untrained:
        twin = untrained_twin(lm, settings.probe_seed)
        with twin.evaluating():
            task = set_task(twin, facts, settings.entities, settings.probe_seed)
            assert task
            naive = {
                probe.name: score_probe(task, probe.for_untrained())
                for probe in track(probes, "untrained control", len(probes))
            }
        scores = [
            replace(s, untrained=found.score.value) if (found := naive[s.probe].get(_key(s))) else s for s in scores
        ]
    return Probing(lm.name, scores, sizes, bool(lm.card and lm.card.trains_bilinear), matches, ablations)


def best_bilinear(lm: LanguageModel, facts: FactSet, settings: ProbeSettings) -> ProbeScore | None:
    """The bilinear probe alone, at its best layer and with no controls: cheap enough to repeat."""
    task = set_task(lm, facts, settings.entities, settings.probe_seed)
    return Probing(lm.name, list(score_probe(task, Bilinear()).values()) if task else []).best(Bilinear.name)


def _controlled(task: ProbeTask, probes: Sequence[Probe], seed: int) -> Iterator[ProbeScore]:
    shuffled = task.shuffled(seed)
    for probe in track(probes, "probing", len(probes)):
        real, control = score_probe(task, probe), score_probe(shuffled, probe)
        for key, found in real.items():
            value = control[key].score.value if key in control else None
            yield replace(found, score=replace(found.score, control=value, control_name="shuffled"))


def _key(found: ProbeScore) -> Key:
    return found.layer, found.relation, found.examples


def score_probe(task: ProbeTask, probe: Probe) -> dict[Key, ProbeScore]:
    """A score for each layer and relation, and their mean over relations."""
    chosen: dict[Key, Reading] = {}
    for reading in probe.read(task):
        key = reading.layer, reading.relation, reading.examples
        if len(reading.test.hits) and (key not in chosen or reading.valid.mean > chosen[key].valid.mean):
            chosen[key] = reading
    groups = defaultdict(list)
    for (layer, relation, examples), reading in chosen.items():
        groups[layer, ALL, examples].append(reading)
        if relation != ALL:
            groups[layer, relation, examples].append(reading)
    cluster_of = [task.facts.clusters[name] for name in task.test.entities]
    scores = {}
    for (layer, relation, examples), readings in groups.items():
        marks = [reading.test for reading in readings]
        clusters = [cluster_of[index] for some in marks for index in some.subjects.tolist()]
        weights = np.concatenate([np.full(len(some.hits), 1 / len(some.hits)) for some in marks])
        tested = score(torch.cat([some.hits for some in marks]).numpy(), clusters, weights=weights)
        valid = float(np.mean([reading.valid.mean for reading in readings]))
        setting = "" if relation == ALL else readings[0].setting
        scores[layer, relation, examples] = ProbeScore(probe.name, layer, relation, tested, valid, setting, examples)
    return scores

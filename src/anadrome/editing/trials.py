"""The edit experiment of Kim et al., section 4.4, on any graph: many single edits at each layer."""

import time
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from anadrome.editing.consequences import METRICS, Consequences, Marks, marks_of
from anadrome.editing.edit import Editor
from anadrome.editing.sampling import choose_requests
from anadrome.evaluation.intervals import score
from anadrome.evaluation.provenance import is_foreign
from anadrome.facts.english import REVERSED
from anadrome.facts.factset import FactSet
from anadrome.lm.acceleration import accelerated
from anadrome.lm.model import LanguageModel
from anadrome.lm.shortcuts import frozen_layers
from anadrome.probing.run import best_bilinear
from anadrome.progress import track
from anadrome.results import (
    ELSEWHERE,
    GENERALISATION,
    NEARBY,
    PROBED,
    SUCCESS,
    TOLD,
    EditScore,
    RelationTrials,
    Score,
    Trials,
)
from anadrome.settings import ProbeSettings, TrialSettings

EDITS, EDITS_A_KNOWN_RELATION, MOST_OF_PRETRAINED = 50, 6, 100


def run_trials(
    lm: LanguageModel,
    facts: FactSet,
    editor: Editor,
    settings: TrialSettings,
    probing: ProbeSettings,
    known: FactSet | None = None,
) -> Trials:
    """A pretrained model is edited and scored on the facts that it has shown to be `known`."""
    foreign, count = is_foreign(lm, facts), settings.edits
    if facts.are_pairs:
        return Trials(lm.name, editor.name, [], notes=["Edits need facts as triples, and these are prompts."])
    if foreign and (not known or settings.edit_relation in set(facts.whole.relations) - set(known.train.relations)):
        return Trials(lm.name, editor.name, [], notes=["The model knows no fact that could be replaced."])
    facts = known or facts
    if count is None:
        relations = 1 if settings.edit_relation else sum(not r.endswith(REVERSED) for r in facts.train.relations)
        count = min(MOST_OF_PRETRAINED, EDITS_A_KNOWN_RELATION * relations) if foreign else EDITS
    fresh = not foreign and not settings.existing_names
    requests = choose_requests(facts, count, settings.edit_relation, settings.edit_seed, fresh)
    if not requests:
        notes = ["No query has a single answer that could be replaced."] if count else []
        return Trials(lm.name, editor.name, [], notes=notes)
    layers = sorted(set(settings.edit_layers)) or editor.layers(lm)
    clusters = [facts.clusters[request.query.subject] for request in requests]
    after: dict[int, list[Marks]] = {layer: [] for layer in layers}
    probed: dict[int, list[float]] = {layer: [] for layer in layers}
    scoring = 0.0
    with lm.evaluating(), accelerated(lm, compiled=False) if lm.from_scratch else nullcontext():
        cases = [Consequences(lm, request, facts, settings.edit_seed, editor) for request in requests]
        before = marks_of(lm, cases)
        intact = best_bilinear(lm, facts, probing) if settings.probe_edits else None
        bare, started = facts.with_shots(0), time.perf_counter()
        with frozen_layers(lm) as frozen:
            for layer in track(layers, "trial edits", len(layers)):
                frozen.count = layer - 1 if editor.stays_in_layer else 0
                edits = track(editor.edits(lm, requests, bare, layer), f"layer {layer}", len(requests))
                for index, (case, edit) in enumerate(zip(cases, edits, strict=True)):
                    made = time.perf_counter()
                    with edit.applied():
                        after[layer].append(case.marks(lm))
                        if intact and index < settings.probe_edits and (probe := best_bilinear(lm, facts, probing)):
                            probed[layer].append(probe.score.value)
                    scoring += time.perf_counter() - made
    seconds = (time.perf_counter() - started - scoring) / (len(layers) * len(requests))
    scores = [
        EditScore(layer, metric, found)
        for layer in layers
        for metric, found in summarise(after[layer], before, clusters).items()
    ]
    if intact:
        scores += [
            EditScore(layer, PROBED, score(values, range(len(values)), intact.score.value, "before"))
            for layer, values in probed.items()
        ]

    def at_best_layer(chosen: Sequence[int]) -> RelationTrials:
        some, own = {at: [marks[i] for i in chosen] for at, marks in after.items()}, [clusters[i] for i in chosen]
        found = summarise(_cross_fitted(some, own), [before[i] for i in chosen], own)
        return RelationTrials(_best_layer(after, chosen), found)

    edited = [request.query.relation for request in requests]
    by_relation = {
        name: at_best_layer([i for i, r in enumerate(edited) if r == name]) for name in dict.fromkeys(edited)
    }
    best, told = at_best_layer(range(len(cases))), editor.writes_consequences
    notes = [] if before[0][GENERALISATION] else ["No rule without counter-examples gives these edits a consequence."]
    notes += [TOLD] * told
    return Trials(lm.name, editor.name, scores, best.scores, best.layer, notes, by_relation, told, seconds)


def summarise(
    after: Sequence[Marks], before: Sequence[Marks], clusters: Sequence[str], metrics: Sequence[str] = METRICS
) -> dict[str, Score]:
    scores = {}
    for metric in metrics:
        if values := [mark for marks in after for mark in marks.get(metric, ())]:
            owners = [cluster for marks, cluster in zip(after, clusters, strict=True) for _ in marks.get(metric, ())]
            control = float(np.mean([mark for marks in before for mark in marks.get(metric, ())]))
            scores[metric] = score(values, owners, control, "before")
    return scores


def _best_layer(after: dict[int, list[Marks]], edits: Sequence[int]) -> int:
    """Where the edit takes and carries furthest, and among equals where it disturbs least."""

    def merit(layer: int) -> tuple[float, float]:
        def mean(metric: str) -> float:
            values = [mark for index in edits for mark in after[layer][index].get(metric, ())]
            return sum(values) / max(1, len(values))

        return mean(SUCCESS) + mean(GENERALISATION), mean(NEARBY) + mean(ELSEWHERE)

    return max(after, key=merit)


def _cross_fitted(after: dict[int, list[Marks]], clusters: Sequence[str]) -> list[Marks]:
    """Each edit's marks at the layer that the other half of the clusters chose, so no edit flatters itself."""
    half = {cluster: index % 2 for index, cluster in enumerate(dict.fromkeys(clusters))}
    chosen = [_best_layer(after, [i for i, c in enumerate(clusters) if half[c] != side]) for side in (0, 1)]
    return [after[chosen[half[cluster]]][index] for index, cluster in enumerate(clusters)]

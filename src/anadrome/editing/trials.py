"""The edit experiment of Kim et al., section 4.4, on any graph: many single edits at each layer."""

import random
from collections.abc import Sequence

import numpy as np

from anadrome.editing.consequences import METRICS, Consequences, Marks, follows_from
from anadrome.editing.edit import Editor, Request
from anadrome.errors import unknown
from anadrome.evaluation.intervals import score
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact
from anadrome.lm.model import LanguageModel
from anadrome.lm.shortcuts import frozen_layers
from anadrome.probing.run import best_bilinear
from anadrome.progress import track
from anadrome.results import ELSEWHERE, GENERALISATION, NEARBY, PROBED, SUCCESS, EditScore, Score, Trials
from anadrome.settings import ProbeSettings, TrialSettings

TRIES_AN_EDIT = 20


def choose_requests(facts: FactSet, count: int, relation: str | None, seed: int) -> list[Request]:
    """Replacements of single answers. Those with consequences come first, and among them those in complete clusters."""
    graph, rng = facts.train, random.Random(seed)
    if relation is not None and relation not in graph.relations:
        raise unknown("relation", relation, graph.relations)
    queries = [q for q in graph.query_list if relation in (None, q.relation) and len(facts.whole.answers(*q)) == 1]
    rng.shuffle(queries)
    queries.sort(key=lambda query: facts.lacks_facts(query.subject))
    carrying: list[Request] = []
    isolated: list[Request] = []
    for query in queries[: TRIES_AN_EDIT * count]:
        old = Fact(*query, graph.queries[query][0])
        if len(carrying) < count and (new := _replacement(old, facts, rng)):
            request = Request(query, (old.object,), (new,))
            (carrying if follows_from(request, facts) else isolated).append(request)
    return carrying or isolated[:count]


def _replacement(old: Fact, facts: FactSet, rng: random.Random) -> str | None:
    """A name that nobody has: the old one with another answer's first word. Failing that, another answer."""
    answers = facts.train.objects[old.relation]
    others = [name for name in rng.sample(answers, min(len(answers), 30)) if name not in (old.subject, old.object)]
    _, _, rest = old.object.partition(" ")
    fresh = [f"{name.split()[0]} {rest}" for name in others if rest and " " in name]
    return next((name for name in fresh if name not in facts.whole.touching), others[0] if others else None)


def run_trials(
    lm: LanguageModel, facts: FactSet, editor: Editor, settings: TrialSettings, probing: ProbeSettings
) -> Trials:
    if facts.are_pairs:
        return Trials(lm.name, editor.name, [], notes=["Edits need facts as triples, and these are prompts."])
    requests = choose_requests(facts, settings.edits, settings.edit_relation, settings.edit_seed)
    if not requests:
        notes = ["No query has a single answer that could be replaced."] if settings.edits else []
        return Trials(lm.name, editor.name, [], notes=notes)
    layers = sorted(set(settings.edit_layers)) or list(range(1, len(lm.blocks) + 1))
    clusters = [facts.clusters[request.query.subject] for request in requests]
    after: dict[int, list[Marks]] = {layer: [] for layer in layers}
    probed: dict[int, list[float]] = {layer: [] for layer in layers}
    with lm.evaluating():
        cases = [Consequences(lm, request, facts, settings.edit_seed) for request in requests]
        before = [case.marks(lm) for case in cases]
        intact = best_bilinear(lm, facts, probing) if settings.probe_edits else None
        with frozen_layers(lm) as frozen:
            for layer in track(layers, "trial edits", len(layers)):
                frozen.count = layer - 1 if editor.stays_in_layer else 0
                for index, (case, edit) in enumerate(zip(cases, editor.edits(lm, requests, facts, layer), strict=True)):
                    with edit.applied():
                        after[layer].append(case.marks(lm))
                        if intact and index < settings.probe_edits and (probe := best_bilinear(lm, facts, probing)):
                            probed[layer].append(probe.score.value)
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
    notes = [] if before[0][GENERALISATION] else ["No rule without counter-examples gives these edits a consequence."]
    best = summarise(_cross_fitted(after, clusters), before, clusters)
    return Trials(lm.name, editor.name, scores, best, _best_layer(after, range(len(cases))), notes)


def summarise(after: Sequence[Marks], before: Sequence[Marks], clusters: Sequence[str]) -> dict[str, Score]:
    scores = {}
    for metric in METRICS:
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

"""An editor on a public benchmark: each case alone, all in one update, or one after another."""

import time
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal

from anadrome.editing.consequences import Marks
from anadrome.editing.edit import Edit, Editor
from anadrome.editing.judging import METRICS, Judge, fluency
from anadrome.editing.trials import summarise
from anadrome.errors import UserError
from anadrome.evaluation.forgetting import forgetting, ordinary_losses
from anadrome.evaluation.intervals import mean
from anadrome.facts.edit_cases import PARAPHRASE, UNCHANGED, Case, facts_of_cases
from anadrome.facts.factset import FactSet
from anadrome.lm.model import LanguageModel
from anadrome.progress import say, track
from anadrome.results import SUCCESS, TOLD, EditBenchmark

Mode = Literal["single", "batched", "sequential"]
LAYER_CASES, FLUENCY_CASES = 5, 10


def run_benchmark(
    lm: LanguageModel, cases: list[Case], name: str, editor: Editor, mode: Mode, limit: int | None, layer: int | None
) -> EditBenchmark:
    """A layer that must be chosen is chosen on the file's last cases, which are then not scored."""
    if lm.from_scratch or lm.bidirectional:
        raise UserError(f"The benchmarks need a pretrained causal model, and {lm.name} is none. Use audit for it.")
    layers = [layer] if layer else editor.layers(lm)
    spare = min(LAYER_CASES, len(cases) // 2) if len(layers) > 1 else 0
    scored = cases[: len(cases) - spare] if mode == "single" else list(_apart(cases[: len(cases) - spare]))
    notes = [f"Cases that share a name with an earlier one are left out: {len(cases) - spare - len(scored)} of them."]
    notes = notes * (len(scored) < len(cases) - spare) + [TOLD] * editor.writes_consequences
    scored = scored[:limit]
    with lm.evaluating():
        layer = _best_layer(lm, cases[-spare:], editor, layers) if spare else layers[len(layers) // 2]
        facts, subjects = facts_of_cases(scored, name), [case.requests[0].query.subject for case in scored]
        judges = [Judge(lm, case.checks) for case in scored]
        before = [judge.marks(lm) for judge in track(judges, "before the edits", len(judges))]
        fluent, fluent_after, forgot = fluency(lm, subjects[:FLUENCY_CASES]), [], None
        after: list[Marks] = []
        requests = [request for case in scored for request in case.requests]
        editor.prepare(lm, facts, layer)
        if mode == "single":
            seconds, made = 0.0, track(_each(lm, scored, facts, editor, layer), "edits", len(scored))
            for judge, subject in zip(judges, subjects, strict=True):
                started, edit = time.perf_counter(), next(made)
                seconds += time.perf_counter() - started
                with edit.applied():
                    fluent_after += fluency(lm, [subject] if len(after) < FLUENCY_CASES else [])
                    after.append(judge.marks(lm))
        else:
            losses, make = ordinary_losses(lm), editor.together if mode == "batched" else editor.in_turn
            started, edit = time.perf_counter(), make(lm, requests, facts, layer)
            seconds = time.perf_counter() - started
            with edit.applied():
                after = [judge.marks(lm) for judge in track(judges, "after the edits", len(judges))]
                fluent_after, forgot = fluency(lm, subjects[:FLUENCY_CASES]), forgetting(losses, ordinary_losses(lm))
    scores, fluencies = summarise(after, before, subjects, METRICS), (mean(fluent), mean(fluent_after))
    count = len(requests)
    return EditBenchmark(
        lm.name, editor.name, name, mode, count, layer, seconds / count, scores, fluencies, forgot, notes
    )


def _apart(cases: Sequence[Case]) -> Iterator[Case]:
    """Cases that can hold at once: none is about a subject of an earlier one, or moves one of its bystanders."""
    edited: set[str] = set()
    watched: list[str] = []
    for case in cases:
        names = {request.query.subject for request in case.requests}
        names |= {name for request in case.requests for name in request.new} if case.rules else set()
        leads = [check.lead for check in case.checks if check.role == UNCHANGED]
        clashes = any(n in lead for n in names for lead in watched) or any(n in lead for n in edited for lead in leads)
        if not clashes and names.isdisjoint(edited):
            edited, watched = edited | names, watched + leads
            yield case


def _each(lm: LanguageModel, cases: Sequence[Case], facts: FactSet, editor: Editor, layer: int) -> Iterator[Edit]:
    if all(len(case.requests) == 1 for case in cases):
        return iter(editor.edits(lm, [case.requests[0] for case in cases], facts, layer))
    return (editor.together(lm, case.requests, facts, layer) for case in cases)


def _best_layer(lm: LanguageModel, cases: Sequence[Case], editor: Editor, layers: Sequence[int]) -> int:
    facts, judges = facts_of_cases(cases, "layer cases"), [Judge(lm, case.checks) for case in cases]
    for judge in judges:
        judge.marks(lm)

    def merit(layer: int) -> float:
        total = 0.0
        for judge, edit in zip(judges, _each(lm, cases, facts, editor, layer), strict=True):
            with edit.applied():
                marks = judge.marks(lm)
            total += sum(
                weight * fmean(marks[m] or [0]) for m, weight in ((SUCCESS, 2), (PARAPHRASE, 1), (UNCHANGED, 1))
            )
        return total

    layer = max(track(layers, "choosing a layer", len(layers)), key=merit)
    say(f"Editing layer {layer} of {len(lm.blocks)}, where {len(cases)} other cases did best.")
    return layer

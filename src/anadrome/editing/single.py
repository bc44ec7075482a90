"""One edit that a user asks for: its layer, what it changed, and the edited model saved."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Literal

from anadrome.editing.consequences import Consequences
from anadrome.editing.edit import Editor, Request
from anadrome.editing.trials import run_trials, summarise
from anadrome.errors import UserError
from anadrome.evaluation.asking import check_known
from anadrome.evaluation.matching import generate
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact
from anadrome.lm.folders import save, weights_hash
from anadrome.lm.model import LanguageModel
from anadrome.progress import say
from anadrome.results import (
    ELSEWHERE,
    GENERALISATION,
    NEARBY,
    PRETRAINED,
    SUCCESS,
    Edited,
    ModelCard,
    Outcome,
    describe,
)
from anadrome.settings import ProbeSettings, TrialSettings
from anadrome.storage import claim

Mode = Literal["replace", "add", "remove"]
LAYER_TRIALS = 12
MAX_TRIED_LAYERS = 6


def request_for(lm: LanguageModel, facts: FactSet, fact: Fact, mode: Mode) -> Request:
    check_known(lm, fact.query)
    old = tuple(facts.whole.answers(*fact.query))
    others = tuple(answer for answer in old if answer != fact.object)
    if mode == "remove" and fact.object not in old:
        known = f"Its answers are: {', '.join(old)}." if old else "It has none."
        raise UserError(f"{fact.object!r} is not an answer to {tuple(fact.query)}, so it cannot be removed. {known}")
    return Request(fact.query, old, {"replace": (fact.object,), "add": (*others, fact.object), "remove": others}[mode])


def edit_one(
    lm: LanguageModel, facts: FactSet, request: Request, editor: Editor, layer: int | None, out: Path | None
) -> Edited:
    """Make the edit and score it. `lm` is left as it was."""
    if request.query.relation not in facts.wordings:
        facts = replace(facts, wordings={**facts.wordings, request.query.relation: lm.wordings(request.query.relation)})
    job = {"command": "edit", "model": weights_hash(lm), "edit": repr(request), "layer": layer, **describe(editor)}
    with claim(out, job) if out else nullcontext(), lm.evaluating():
        layer = _choose_layer(lm, facts, request, editor) if layer is None else layer
        case = Consequences(lm, request, facts, seed=0)
        asked_before, said_before = case.ask(lm), generate(lm, case.posed)
        edit = next(iter(editor.edits(lm, [request], facts, layer)))
        with edit.applied():
            asked, said = case.ask(lm), generate(lm, case.posed)
            if not asked[0][0]:
                raise UserError(
                    f"The edit did not take at layer {layer}: the model says {said[0]!r}. Nothing was saved. "
                    "Try another --layer, or raise --steps or --lr."
                )
            if out:
                save(_after(lm, facts, request, editor, layer), out)
    outcomes = [
        Outcome(expected.role, posed.question.lead.strip(), list(expected.wanted), old, new, met)
        for expected, posed, old, new, (met, _), (was_met, _) in zip(
            case.expectations, case.posed, said_before, said, asked, asked_before, strict=True
        )
        if expected.role not in (NEARBY, ELSEWHERE) or (was_met and not met)
    ]
    # Within one edit, each subject's questions stand as a cluster.
    subjects = [expected.query.subject for expected in case.expectations]
    scores = summarise(case.marks_each(asked), case.marks_each(asked_before), subjects)
    return Edited(editor.name, [layer], outcomes, scores, out, edit)


def _choose_layer(lm: LanguageModel, facts: FactSet, request: Request, editor: Editor) -> int:
    """The layer at which trial edits of the same relation take best, for the least harm to other facts."""
    depth, relation = len(lm.blocks), request.query.relation
    layers = tuple(range(depth, 0, -max(1, depth // MAX_TRIED_LAYERS)))
    settings = TrialSettings(
        edits=LAYER_TRIALS, edit_relation=relation if relation in facts.train.relations else None, edit_layers=layers
    )
    scores = run_trials(lm, facts, editor, settings, ProbeSettings()).scores
    weights = {SUCCESS: 4, NEARBY: 1, ELSEWHERE: 1, GENERALISATION: 1}
    layer = max(layers, key=lambda at: sum(weights.get(s.metric, 0) * s.score.value for s in scores if s.layer == at))
    say(f"Editing layer {layer} of {depth}" + (", where trial edits did best." if scores else "."))
    return layer


def _after(lm: LanguageModel, facts: FactSet, request: Request, editor: Editor, layer: int) -> LanguageModel:
    """The edited model's record: the query's answers are the new ones, and its card lists the edit."""
    old = [Fact(*request.query, answer) for answer in request.old]
    new = [Fact(*request.query, answer) for answer in request.new]
    now = replace(facts, train=(facts.train - old) | new, valid=facts.valid - old, test=facts.test - old)
    card = lm.card or ModelCard(PRETRAINED, from_scratch=False)
    entry = {"editor": editor.name, "layer": layer, **request.query._asdict(), "old": request.old, "new": request.new}
    return LanguageModel(lm.model, lm.tokenizer, replace(card, edits=[*card.edits, entry]), now, lm.name)

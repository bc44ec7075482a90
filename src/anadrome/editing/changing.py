"""The edits that a user asks for: their layer, what they changed, and the edited model saved."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from anadrome.editing.consequences import KEPT, Consequences, Expectation, Marks
from anadrome.editing.edit import Edit, Editor
from anadrome.editing.trials import run_trials, summarise
from anadrome.errors import UserError
from anadrome.evaluation.asking import check_known
from anadrome.evaluation.forgetting import forgetting, ordinary_losses
from anadrome.evaluation.matching import generate
from anadrome.evaluation.provenance import is_foreign
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Graph, Query
from anadrome.facts.requests import Request, carried_out, check_consistent, closure, closures_in_turn, has_one_answer
from anadrome.facts.reverses import two_way
from anadrome.lm.folders import weights_hash
from anadrome.lm.model import LanguageModel
from anadrome.progress import say
from anadrome.results import (
    ELSEWHERE,
    GENERALISATION,
    NEARBY,
    SUCCESS,
    TOLD,
    Change,
    Changes,
    Edited,
    Forgetting,
    Outcome,
    Score,
    describe,
)
from anadrome.settings import EditSettings, ProbeSettings, TrialSettings
from anadrome.storage import claim

Mode = Literal["replace", "add", "remove"]
LAYER_TRIALS, LAYER_TRIALS_OF_PRETRAINED, MAX_TRIED_LAYERS = 12, 4, 6
COLLAPSED_LOSS, COLLAPSED_SHARE = 1.5, 0.5


def for_editing(lm: LanguageModel, given: FactSet | None, wanted: Sequence[Fact]) -> FactSet:
    """The facts with a wording for each wanted relation and, for a pretrained model, a reverse too."""
    facts = (given or FactSet(Graph(wanted))).with_shots(0)
    new = Graph(fact for fact in wanted if fact.relation not in facts.whole.relations)
    both = lm.worded(replace(facts, train=facts.train | new, stated_rules=facts.rules))
    both = two_way(both) if is_foreign(lm, facts) else both
    # The wanted facts only lent their relations: they do not hold yet.
    lent = [fact for stated in (new if given else wanted) for fact in (stated, *both.train.reverses(stated))]
    return replace(both, train=both.train - [fact for fact in lent if not given or fact not in given.whole])


def requests_for(lm: LanguageModel, facts: FactSet, wanted: Sequence[Fact], mode: Mode, in_turn: bool) -> list[Request]:
    """Facts with the same query make one request, unless they come `in_turn`."""
    groups: dict[object, list[Fact]] = defaultdict(list)
    for place, fact in enumerate(wanted):
        groups[place if in_turn else fact.query].append(fact)
    requests, latest = [], dict[Query, tuple[str, ...]]()
    for stated in groups.values():
        query, given = stated[0].query, tuple(dict.fromkeys(fact.object for fact in stated))
        check_known(lm, query)
        old = latest.get(query, tuple(facts.whole.answers(*query)))
        others = tuple(answer for answer in old if answer not in given)
        if mode == "remove" and not old and not lm.from_scratch:
            old = given
        if mode == "remove" and (absent := [answer for answer in given if answer not in old]):
            known = f"Its answers are: {', '.join(old)}." if old else "It has none."
            raise UserError(f"{absent[0]!r} is not an answer to {tuple(query)}, so it cannot be removed. {known}")
        if mode == "replace" and has_one_answer(query.relation, facts.whole):
            check_consistent([Request(query, old, (answer,)) for answer in given])
        latest[query] = {"replace": given, "add": (*others, *given), "remove": others}[mode]
        requests.append(Request(query, old, latest[query]))
    return requests


@dataclass(frozen=True)
class Editing:
    lm: LanguageModel
    facts: FactSet
    requests: Sequence[Request]
    editor: Editor
    settings: EditSettings

    def written(self) -> list[Request]:
        """All that the editor will be told. Contradictions are refused here, before any weight changes."""
        if not self.editor.writes_consequences:
            return list(self.requests)
        if self.settings.sequential:
            return [request for step, _ in closures_in_turn(self.requests, self.facts) for request in step]
        return closure(self.requests, self.facts)

    def dry_run(self) -> Changes:
        asked = {fact for request in self.requests for fact in (*request.added, *request.removed)}
        changes = [
            Change(action, *fact, fact in asked)
            for request in self.written()
            for action, stated in (("add", request.added), ("retract", request.removed))
            for fact in stated
        ]
        return Changes(self.editor.name, changes)

    def carry_out(self, out: Path | None, patch: bool) -> Edited:
        """Make the edit and score it. The model is left as it was."""
        lm, editor, written = self.lm, self.editor, self.written()
        job = {"command": "edit", "model": weights_hash(lm), "edit": repr(written), "patch": patch, **describe(editor)}
        with claim(out, job | asdict(self.settings)) if out else nullcontext(), lm.evaluating():
            layer, cases = self.settings.layer or self._choose_layer(), self._cases()
            before, losses = _replies(lm, cases), None if lm.from_scratch else ordinary_losses(lm)
            make = editor.in_turn if self.settings.sequential else editor.together
            edit = make(lm, self.requests, self.facts, layer)
            with edit.applied():
                after, forgot = _replies(lm, cases), None if losses is None else forgetting(losses, ordinary_losses(lm))
            # Each subject's questions stand as a cluster.
            subjects = [reply.expected.query.subject for reply in after]
            scores = summarise([reply.marks for reply in after], [reply.marks for reply in before], subjects)
            _refuse_failure(scores, forgot, layer, after[0].said)
            self._record(edit, written, layer)
            if out:
                edit.write(out, patch)
        outcomes = [
            Outcome(now.expected.role, now.prompt, list(now.expected.wanted), then.said, now.said, now.met)
            for then, now in zip(before, after, strict=True)
            if now.expected.role not in KEPT or (then.met and not now.met)
        ]
        missed = sum(outcome.role == SUCCESS and not outcome.right for outcome in outcomes)
        notes = [f"{missed} of the {len(cases)} edits did not take."] * bool(missed) + [
            TOLD
        ] * editor.writes_consequences
        return Edited(editor.name, layer, outcomes, scores, out, edit, forgot, notes)

    def _cases(self) -> list[Consequences]:
        """A query that was edited twice is scored on its last answers."""
        first = {request.query: request for request in reversed(self.requests)}
        last = {request.query: request for request in self.requests}
        requests = [replace(request, old=first[query].old) for query, request in last.items()]
        changed = {step.query for request in requests for step in closure([request], self.facts)}
        return [Consequences(self.lm, request, self.facts, 0, self.editor, changed) for request in requests]

    def _choose_layer(self) -> int:
        """The layer at which trial edits of the same relation take best, for the least harm to other facts."""
        lm, facts, relation = self.lm, self.facts, self.requests[0].query.relation
        layers = tuple(self.editor.layers(lm))[::-1]
        layers = layers[:: max(1, len(layers) // MAX_TRIED_LAYERS)]
        if len(layers) == 1:
            return layers[0]
        settings = TrialSettings(
            edits=LAYER_TRIALS if lm.from_scratch else LAYER_TRIALS_OF_PRETRAINED,
            edit_relation=relation if relation in facts.train.relations else None,
            edit_layers=layers,
        )
        scores = run_trials(lm, facts, self.editor, settings, ProbeSettings(), known=facts).scores
        weights = {SUCCESS: 4, NEARBY: 1, ELSEWHERE: 1, GENERALISATION: 1}
        merits = {at: sum(weights.get(s.metric, 0) * s.score.value for s in scores if s.layer == at) for at in layers}
        layer = max(layers, key=merits.__getitem__) if scores else layers[len(layers) // 2]
        say(f"Editing layer {layer} of {len(lm.blocks)}" + (", where trial edits did best." if scores else "."))
        return layer

    def _record(self, edit: Edit, written: Sequence[Request], layer: int) -> None:
        """The edited model's facts have the new answers, and its card lists all that was written."""
        entries = [
            {
                "editor": self.editor.name,
                "layer": layer,
                **request.query._asdict(),
                "old": request.old,
                "new": request.new,
            }
            for request in written
        ]
        edit.card, edit.facts = replace(edit.card, edits=[*edit.card.edits, *entries]), carried_out(written, self.facts)


class _Reply(NamedTuple):
    expected: Expectation
    prompt: str
    said: str
    met: bool
    marks: Marks


def _replies(lm: LanguageModel, cases: Sequence[Consequences]) -> list[_Reply]:
    return [
        _Reply(expected, posed.question.shown, said, marks[expected.role][0], marks)
        for case in cases
        for expected, posed, said, marks in zip(
            case.expectations, case.posed, generate(lm, case.posed), case.marks_each(case.ask(lm)), strict=True
        )
    ]


def _refuse_failure(scores: dict[str, Score], forgot: Forgetting | None, layer: int, said: str) -> None:
    if not scores[SUCCESS].value:
        raise UserError(
            f"The edit did not take at layer {layer}: the model says {said!r}. Nothing was saved. "
            "Try another --layer or --editor, or raise --steps or --lr."
        )
    far = scores.get(ELSEWHERE)
    harm = None
    if forgot and not forgot.after < COLLAPSED_LOSS * forgot.before:
        harm = f"its loss on ordinary text went from {forgot.before:.2f} to {forgot.after:.2f}"
    elif far and far.high < COLLAPSED_SHARE * (far.control or 0):
        harm = f"it answers {far.value:.0%} of unrelated queries, down from {far.control or 0:.0%}"
    if harm:
        raise UserError(
            f"The edit wrecks the model: {harm}. It was rolled back, and nothing was saved. "
            "Try another --layer or --editor, or lower --lr."
        )

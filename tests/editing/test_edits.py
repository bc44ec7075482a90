from collections import Counter
from copy import deepcopy

import pytest
import torch

import anadrome
from anadrome import Edit, Fact, UserError
from anadrome.editing import consequences
from anadrome.editing.consequences import Consequences
from anadrome.editing.finetune import PaperFineTune
from anadrome.editing.sampling import choose_requests
from anadrome.editing.trials import _cross_fitted
from anadrome.facts.generators.family import family
from anadrome.lm.folders import weights_hash
from anadrome.results import (
    AS_OBJECT,
    AS_SUBJECT,
    ELSEWHERE,
    GENERALISATION,
    NEARBY,
    RETRACTED,
    REVERSE,
    SPILL,
    SUCCESS,
)


@pytest.fixture
def requests(facts):
    return choose_requests(facts, 5, "husband", seed=0)


def test_requests_are_the_papers(facts, requests):
    assert len(requests) == 5
    for request in requests:
        (old,), (new,) = request.old, request.new
        assert new not in facts.whole.entities and new.split()[1:] == old.split()[1:]
        assert any(name.split()[0] == new.split()[0] for name in facts.train.objects["husband"])


def test_the_one_first_name_that_a_family_lacks_is_found():
    facts = family(100, first_names=6)
    for request in choose_requests(facts, 300, "husband", 0):
        assert request.new[0] not in facts.whole.touching


def test_consequences_are_the_papers(trained, facts, requests):
    expectations = Consequences(trained.lm, requests[0], facts, 0).expectations
    # Of a family's 36 facts one is edited, two get the new father, and three belonged to the old husband.
    assert Counter(e.role for e in expectations) == {
        SUCCESS: 1,
        REVERSE: 1,
        AS_SUBJECT: 2,
        AS_OBJECT: 2,
        RETRACTED: 3,
        NEARBY: 30,
        ELSEWHERE: 16,
    }


@pytest.mark.parametrize("architecture", ["trained", "gpt2", "llama", "bloom", "bert"])
def test_batched_edits_equal_a_plain_loop(trained, random_lm, facts, requests, architecture):
    lm = trained.lm if architecture == "trained" else random_lm(architecture)
    with lm.evaluating():
        edits = list(PaperFineTune(lr=2e-3, steps=15).edits(lm, requests, facts, 1))
    for request, edit in zip(requests, edits, strict=True):
        model = deepcopy(lm.model).eval()
        weights = {name: model.get_parameter(name) for name in edit.changes}
        optimizer = torch.optim.Adam(weights.values(), 2e-3)
        tokens = lm.tokenizer(f"{request.query.subject} husband {request.new[0]}").input_ids
        prompt = tokens[:5] + [lm.tokenizer.mask_token_id] * lm.bidirectional
        for _ in range(15):
            loss = -model(torch.tensor([prompt])).logits[0, 4 + lm.bidirectional].log_softmax(-1)[tokens[5]]
            if loss < 0.2:
                break
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        for name, weight in weights.items():
            wanted = (weight - lm.model.get_parameter(name)).detach()
            assert (edit.changes[name] - wanted).norm() < 0.01 * wanted.norm()


def test_undo_is_exact_even_after_an_exception(trained):
    lm, before = trained.lm, weights_hash(trained.lm)
    edit = Edit(lm, {"lm_head.weight": torch.randn_like(lm.model.lm_head.weight)})
    with pytest.raises(ZeroDivisionError), edit.applied():
        assert weights_hash(lm) != before
        raise ZeroDivisionError
    with pytest.raises(UserError, match="not finite"):
        Edit(lm, {"lm_head.weight": torch.tensor(torch.nan)}).apply()
    assert weights_hash(lm) == before


def test_the_saved_model_is_the_edited_one_and_the_source_is_not(tmp_path, trained, requests):
    (subject, relation), (new,) = requests[0].query, requests[0].new
    before = weights_hash(trained.lm)
    result = anadrome.edit(trained, fact=(subject, relation, new), out=tmp_path)
    assert (result.outcomes[0].before, result.outcomes[0].after) == (f"{requests[0].old[0]}.", f"{new}.")
    assert anadrome.ask(tmp_path, subject, relation).answers[0].text == new
    assert anadrome.load(tmp_path).facts.train.answers(subject, relation) == [new]
    assert weights_hash(trained.lm) == before and all(w.requires_grad for w in trained.lm.model.parameters())
    with pytest.raises(UserError, match="holds work"):
        anadrome.edit(trained.folder, fact=(subject, relation, new), out=trained.folder)


def test_add_keeps_the_old_answer_and_remove_drops_one(tmp_path, trained, requests):
    query, (old,), (new,) = requests[0].query, requests[0].old, requests[0].new
    anadrome.edit(trained, fact=Fact(*query, new), add=True, layer=2, out=tmp_path / "added")
    assert {a.text for a in anadrome.ask(tmp_path / "added", *query).answers if a.probability > 0.15} == {old, new}
    anadrome.edit(tmp_path / "added", fact=Fact(*query, old), remove=True, layer=2, out=tmp_path / "removed")
    assert anadrome.ask(tmp_path / "removed", *query).answers[0].text == new
    anadrome.edit(trained, fact=Fact(*query, old), remove=True, layer=2, out=tmp_path / "none")
    assert all(a.probability < 0.2 for a in anadrome.ask(tmp_path / "none", *query).answers if a.text == old)


def test_a_name_that_is_merely_likelier_everywhere_is_no_propagation(trained, facts, requests, monkeypatch):
    case = Consequences(trained.lm, requests[0], facts, 0)
    (new,) = requests[0].new
    monkeypatch.setattr(
        consequences, "match", lambda _, posed, likely: [new if new in p.question.answers else None for p in posed]
    )
    shares = {metric: sum(marks) / len(marks) for metric, marks in case.marks(trained.lm).items() if marks}
    assert (shares[SUCCESS], shares[AS_OBJECT], shares[SPILL]) == (1, 1, 1)
    assert (shares[REVERSE], shares[AS_SUBJECT], shares[NEARBY]) == (0, 0, 0)


def test_a_users_editor_that_does_nothing_scores_its_controls(trained):
    class Idle(anadrome.Editor):
        name = "idle"

        def edits(self, lm, requests, facts, layer):
            return (Edit(lm, {}) for _ in requests)

    options = {"probes": ["bilinear"], "baselines": False, "edits": 6, "edit_relation": "husband"}
    best = anadrome.audit(trained, editor=Idle(), **options).trials.best
    assert all(score.value == pytest.approx(score.control) for score in best.values())
    assert best[SUCCESS].value == 0 and best[NEARBY].value > 0.95


def test_the_best_layer_is_chosen_on_other_edits():
    def marks(carried):
        return {SUCCESS: [True], GENERALISATION: [carried]}

    lucky = {1: [marks(True), marks(False)], 2: [marks(False), marks(True)]}
    assert [m[GENERALISATION] for m in _cross_fitted(lucky, ["a", "b"])] == [[False], [False]]

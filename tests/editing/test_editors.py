import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

import anadrome
from anadrome import Edit, Fact, UserError
from anadrome.editing import keys, shifts, structural
from anadrome.editing.consequences import KEPT, Consequences
from anadrome.editing.editors import EDITORS
from anadrome.editing.neurons import Neurons
from anadrome.editing.replay import replayable
from anadrome.editing.sampling import choose_requests
from anadrome.editing.writing import Memory, inverse
from anadrome.facts.requests import follows_from, rested_on
from anadrome.facts.wording import Wording
from anadrome.lm.folders import weights_hash
from anadrome.lm.states import recording_inputs

MOVE = "land1", "capital", "town7"


@pytest.fixture
def request_(facts):
    return choose_requests(facts, 1, "husband", seed=0)[0]


def test_the_kernel_form_is_memits_romes_and_alphaedits_formula():
    torch.manual_seed(0)
    text, new, earlier, values = torch.randn(50, 12), torch.randn(3, 12), torch.randn(2, 12), torch.randn(3, 5)
    moment = text.T @ text / 50
    memory = Memory(moment.inverse())
    assert torch.allclose(
        memory.change(new, values, 7.0), values.T @ new @ (7 * moment + new.T @ new).inverse(), atol=1e-5
    )
    spread = moment.inverse() @ new[0]
    assert torch.allclose(
        memory.change(new[:1], values[:1], 0.0), values[0].outer(spread) / (spread @ new[0]), atol=1e-5
    )
    basis = torch.linalg.qr(torch.randn(12, 6))[0]
    null = basis @ basis.T
    paper = values.T @ new @ null @ (earlier.T @ earlier @ null + new.T @ new @ null + 10 * torch.eye(12)).inverse()
    assert torch.allclose(Memory(null).keeping(earlier, 10.0).change(new, values, 10.0), paper, atol=1e-5)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gptj", "bloom", "falcon", "bert"])
def test_live_nodes_give_the_losses_and_gradients_of_whole_passes(
    random_lm, facts, request_, architecture, monkeypatch
):
    lm, wordings = random_lm(architecture), [facts.wording("husband"), Wording("The wife of ", " son ", ".")]
    shift, found = torch.randn(2, lm.width), []
    with lm.evaluating():
        for fast in (True, False):
            prompts = shifts.Prompts(lm, [(request_, wording) for wording in wordings], (), [1, 2])
            if not fast:
                monkeypatch.setattr(prompts._shortcut, "running", nullcontext)
            given = shift.clone().requires_grad_()
            loss = prompts.losses(given)[0].sum()
            found.append((loss, *torch.autograd.grad(loss, given)))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", sorted(EDITORS.keys() - {"finetune-paper"}))
def test_every_editor_makes_the_answer_likelier_and_leaves_the_model_alone(random_lm, facts, request_, name):
    lm = random_lm("gpt2")
    editor = EDITORS[name](**({"steps": 10} if name in ("finetune", "structural") else {"text_tokens": 2000}))

    def probability():
        tokens = lm.tokenizer(facts.state(request_.added[0]).text, return_tensors="pt").input_ids
        return -lm.model(tokens, labels=tokens.masked_fill(torch.arange(9) < 5, -100)).loss.item()

    before, weights = probability(), weights_hash(lm)
    with lm.evaluating():
        edit = editor.together(lm, [request_], facts, 2)
    assert weights_hash(lm) == weights and all(w.requires_grad and w.grad is None for w in lm.model.parameters())
    with edit.applied():
        assert probability() > before


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "llama", "phi3", "bert"])
@torch.no_grad()
def test_a_detector_adds_its_vector_for_one_input_and_for_no_other(random_lm, architecture):
    lm = random_lm(architecture)
    block = lm.blocks[0]
    mlp = (lambda x: block.output.dense(block.intermediate(x))) if architecture == "bert" else block.mlp
    torch.manual_seed(0)
    text, added = torch.randn(4000, lm.width) + 3, torch.randn(lm.width)
    subject = text[:1] + 4 * torch.randn(lm.width)
    with recording_inputs({1: lm.mlp_output(1)}) as seen:
        mlp(text)
    inputs = torch.nn.functional.pad(text, (0, 1), value=1.0)

    corpus = SimpleNamespace(
        of_keys=lambda _, derive: {1: derive(seen[1].T @ seen[1] / len(text))},
        of_inputs=lambda _, derive: {1: derive(inputs.T @ inputs / len(text))},
    )
    namesake = subject + 1.5 * torch.randn(lm.width)

    def detector(vector):
        with Neurons.of(lm, corpus, [1])[0].detector(subject, torch.cat([namesake, text[1:3]]), vector).applied():
            return mlp(torch.cat([subject, namesake, text]))

    change = detector(added) - detector(0 * added)
    assert (change[0] - added).norm() < 0.1 * added.norm() and change[1:].abs().max() < 1e-2


def test_closure_on_a_real_model_writes_the_reverse_and_survives_a_second_edit(tmp_path):
    def says(model, subject, relation):
        return anadrome.ask(model, subject, relation, top=1).answers[0].text

    lm, options = anadrome.load("EleutherAI/pythia-70m"), {"text_tokens": 1500, "patch": True}
    anadrome.edit(lm, fact=("Tessa Wold", "father", "Ivo Brandt"), out=tmp_path / "one", **options)
    anadrome.edit(tmp_path / "one", fact=("Nora Wold", "father", "Paul Egan"), out=tmp_path / "two", **options)
    edited = anadrome.load(tmp_path / "two")
    assert [says(edited, name, "father") for name in ("Tessa Wold", "Nora Wold")] == ["Ivo Brandt", "Paul Egan"]
    assert says(edited, "Ivo Brandt", "father, reversed") == "Tessa Wold"
    assert (tmp_path / "two" / "patch.safetensors").stat().st_size < 1e6


@pytest.mark.parametrize("sequential", [False, True])
def test_an_answer_is_removed_from_a_pretrained_model_without_facts(pretrained, sequential):
    options = {"editor": "finetune", "layer": 2, "lr": 0.003, "sequential": sequential}
    (outcome, *_) = anadrome.edit(pretrained(), fact=("land1", "capital", "town1"), remove=True, **options).outcomes
    assert outcome.before.startswith("town1") and outcome.right


def test_closure_on_our_model_adds_and_retracts(tmp_path, trained, request_):
    fact = (*request_.query, *request_.new)
    listed = anadrome.edit(trained, fact=fact, dry_run=True).changes
    assert [sum(change.action == action for change in listed) for action in ("add", "retract")] == [6, 6]
    result = anadrome.edit(trained, fact=fact, out=tmp_path)
    assert [result.scores[name].value for name in ("edit success", "logical generalisation", "retracted")] == [1, 1, 1]
    assert anadrome.load(tmp_path).facts.train.answers(request_.new[0], "wife") == [request_.query.subject]


def test_contradictory_edits_are_refused_before_any_work(tmp_path, trained, request_):
    with pytest.raises(UserError, match="contradict"):
        anadrome.edit(trained, fact=[(*request_.query, "X"), (*request_.query, "Y")], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_structural_replays_no_consequence_and_nothing_that_scores_locality(trained, facts, monkeypatch):
    editor, rounds, seen = structural.Structural(steps=2), structural.rounds, []

    def spy(lm, facts, goals, around, allowed, guesses):
        guessed = {Fact(*lm.decode(item.prompt[1:]).rsplit(" ", 1), "") for item in guesses}
        assert guessed and all(fact.subject in facts.train.touching for fact in guessed)
        seen.append(guessed | {fact for fact in facts.train if replayable(fact.query) and allowed(fact)})
        return rounds(lm, facts, goals, around, allowed, guesses)

    monkeypatch.setattr(structural, "rounds", spy)
    requests = choose_requests(facts, 6, "husband", seed=0)
    list(editor.edits(trained.lm, requests, facts, 1))
    for request, replayed in zip(requests, seen, strict=True):
        touched = {fact.query for fact in [*follows_from(request, facts), *rested_on(request.removed[0], facts)]}
        scored = {e.query for e in Consequences(trained.lm, request, facts, 0, editor).expectations if e.role in KEPT}
        assert replayed and scored and not {fact.query for fact in replayed} & (touched | scored)


def test_statistics_are_cached_by_the_weights(pretrained, pairs, monkeypatch):
    lm = pretrained()
    first = keys.Corpus(lm, pairs, None, 500).of_keys([1], inverse)[1]
    monkeypatch.setattr(keys, "sample", lambda *_, **__: 1 / 0)
    assert torch.equal(keys.Corpus(lm, pairs, None, 500).of_keys([1], inverse)[1], first)
    name, weight = next(lm.model.named_parameters())
    with Edit(lm, {name: torch.ones_like(weight)}).applied(), pytest.raises(ZeroDivisionError):
        keys.Corpus(lm, pairs, None, 500)


def test_a_patch_is_small_moves_with_its_base_and_fits_no_other(tmp_path, trained, request_):
    shutil.copytree(trained.folder, tmp_path / "here" / "base")
    lm = anadrome.load(tmp_path / "here" / "base")
    name = lm.path_of(lm.mlp_output(1)) + ".weight"
    edit = Edit(lm, {name: torch.randn(lm.width, 1) @ torch.randn(1, 4 * lm.width)})
    edit.save(tmp_path / "here" / "patch", patch=True)
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert (moved / "patch" / "patch.safetensors").stat().st_size < 4000
    with edit.applied():
        torch.testing.assert_close(anadrome.load(moved / "patch").model.state_dict(), lm.model.state_dict())
        lm.model.save_pretrained(moved / "base")
    with pytest.raises(UserError, match="other weights"):
        anadrome.load(moved / "patch")


def test_an_edit_that_wrecks_the_model_is_rolled_back(tmp_path, pretrained, pairs):
    class Shout(anadrome.Editor):
        name = "shout"

        def edits(self, lm, requests, facts, layer):
            return EDITORS["finetune"](lr=3.0, stop_at=0).edits(lm, requests, facts, layer)

    lm = pretrained()
    before = weights_hash(lm)
    with pytest.raises(UserError, match=r"wrecks the model|did not take"):
        anadrome.edit(lm, pairs, fact=MOVE, editor=Shout(), layer=3, out=tmp_path)
    assert weights_hash(lm) == before and not (tmp_path / "model.safetensors").exists()

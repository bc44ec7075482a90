import numpy as np
import pytest
import torch

import anadrome
from anadrome import UserError
from anadrome.facts.generators.semantic import semantic
from anadrome.facts.generators.simple_reversal import simple_reversal
from anadrome.lm.packing import PAD, padded
from anadrome.settings import TrainSettings
from anadrome.training import masking
from anadrome.training.objectives import Diffusion, Masked, MaskedCopy, NextToken, Reversed, ntp_mask
from anadrome.training.run import Run


def inputs_of(run, count=200):
    """The words that the objective gives the model, sentence by sentence."""
    lm, given = run.lm, []
    own = lm.batch
    lm.batch = lambda sequences, *args, **kwargs: given.append(sequences) or own(sequences, *args, **kwargs)
    run.objective.loss(lm, run.feed.draw(0, count), np.random.default_rng(0))
    return [[word.strip("▁") for word in lm.tokenizer.convert_ids_to_tokens(row[row >= 0])] for row in given[0]]


@pytest.mark.parametrize("kind", [Masked, MaskedCopy, Diffusion])
@pytest.mark.parametrize(("role", "forward", "backward"), [("source", 1, 3), ("target", 3, 1)])
def test_the_source_is_the_same_entity_in_both_directions(kind, role, forward, backward):
    for words in inputs_of(Run(simple_reversal(20), kind(masks=[role]), TrainSettings())):
        masked = {place for place, word in enumerate(words[1:4], 1) if word in ("<mask>", "<s>")}
        assert masked <= {forward if words[2].startswith("to") else backward} and (masked or "<mask>" in words)


def targets_of(run, monkeypatch):
    seen, targets = [], ntp_mask.Targets
    monkeypatch.setattr(ntp_mask, "Targets", lambda *given: seen.append(targets(*given)) or seen[-1])
    examples = run.feed.draw(0, 60)
    return examples, run.objective.loss(run.lm, examples, np.random.default_rng(0)), seen[0]


def test_ntp_mask_has_its_loss_on_the_second_copy_alone(facts, random_lm, monkeypatch):
    run = Run(facts, MaskedCopy(), TrainSettings(), base=random_lm())
    examples, ours, targets = targets_of(run, monkeypatch)
    tokens = torch.from_numpy(targets.tokens)
    first, second = tokens[:, :9], tokens[:, 9:]
    assert second.tolist() == examples.tokens.tolist()
    assert ((first == second) | (first == run.lm.mask)).all() and 0.3 < (first != second).float().mean() < 0.6
    labels = tokens.masked_fill(torch.arange(18) < 10, -100)
    torch.testing.assert_close(ours, run.lm.model(tokens, labels=labels).loss)


def test_a_new_model_learns_nothing_from_the_first_copy_but_its_full_stop(facts, monkeypatch):
    run = Run(facts, MaskedCopy(), TrainSettings())
    _, _, targets = targets_of(run, monkeypatch)
    assert set(targets.tokens[:, :9][targets.weights[:, :9] > 0]) == set(run.lm.full_stop)


@pytest.mark.parametrize(
    ("reversal", "wanted"),
    [
        ("token", ". Roe Bo to wed Lee Al"),
        ("word", ". Roe Bo to wed Lee Al"),
        ("entity", ". Bo Roe to wed Al Lee"),
    ],
)
def test_reversals(reversal, wanted):
    run = Run(anadrome.load_facts([("Al Lee", "wed to", "Bo Roe")]), Reversed(reversal), TrainSettings())
    (row,) = run.objective.backwards(run.lm, run.feed.examples, np.random.default_rng(0))
    assert run.lm.decode(row[1:]) == wanted


def test_a_word_of_several_tokens_is_reversed_whole():
    run = Run(anadrome.load_facts([("Al", "r", "Bo")]), Reversed("word"), TrainSettings())
    run.feed.examples.word_starts[0, 2] = False
    assert run.lm.decode(run.objective.backwards(run.lm, run.feed.examples, None)[0]) == "<s>. Bo Al r"


def test_segments_read_forwards_in_reverse_order(facts):
    run = Run(facts, Reversed("segment", longest=3), TrainSettings())
    examples = run.feed.draw(0, 30)
    for own, row in zip(
        examples.tokens, run.objective.backwards(run.lm, examples, np.random.default_rng(0)), strict=True
    ):
        row = row[row != PAD][1:]
        segments = [part[1:] for part in np.split(row, np.flatnonzero(row == run.lm.mask))[1:]]
        assert np.concatenate(segments[::-1]).tolist() == own[1:].tolist() and max(map(len, segments)) <= 3


def test_diffusion_masks_every_share_equally_often(facts):
    counts = np.bincount([words.count("<mask>") for words in inputs_of(Run(facts, Diffusion(), TrainSettings()), 1600)])
    assert counts[0] == 0 and len(counts) == 9 and counts[1:].min() > 160


@pytest.mark.parametrize("objective", ["ntp", "mlm", "ntp-mask", "diffusion"])
def test_a_fact_sets_own_documents_are_learnt_from(objective):
    options = {"documents": True, "steps": 20, "batch": 4, "layers": 1, "checks": 2, "lr": 0.01}
    first, last = anadrome.train(semantic(8), objective=objective, **options).checks
    assert last.loss < first.loss - 0.2


def test_settings_that_do_not_apply_are_refused(facts):
    with pytest.raises(UserError, match="setting of mlm and ntp-mask and diffusion"):
        anadrome.train(facts, objective="ntp", masks=["source"])
    with pytest.raises(UserError, match="do not mark the parts"):
        anadrome.train(facts, objective="mlm", masks=["source"], documents=True)


@pytest.mark.parametrize("architecture", ["gpt_neox", "bert"])
def test_filler_stands_around_each_sequence(random_lm, architecture):
    lm = random_lm(architecture)
    lm.closing = (1,) * lm.bidirectional
    sequences = [(*lm.opening, *words, *lm.closing) for words in ((20, 21, 22), (20, 23))]
    with lm.amid((30, 31), (32,)), torch.no_grad():
        batch = lm.batch(padded(sequences))
        ours = lm.run(batch, batch.nodes[1, :3])
    plain = torch.tensor([[*lm.opening, 30, 31, 20, 23, 32, *lm.closing]])
    torch.testing.assert_close(ours, lm.model(plain).logits[0, 2:5], atol=1e-4, rtol=1e-4)


def test_the_last_mlp_runs_at_scored_nodes_with_the_same_gradient(facts):
    run = Run(facts, Masked(), TrainSettings())
    tokens = run.feed.draw(0, 20).tokens
    masked = np.zeros_like(tokens, dtype=bool)
    masked[:, 5] = True
    ours = masking.fill_in(run.lm, tokens, masked, masked / masked.sum())
    inputs, labels = (torch.from_numpy(array) for array in (np.where(masked, run.lm.mask, tokens), tokens[:, 5]))
    theirs = torch.nn.functional.cross_entropy(run.lm.model(inputs).logits[:, 5], labels)
    torch.testing.assert_close(*(torch.autograd.grad(loss, run.lm.model.parameters()) for loss in (ours, theirs)))


def test_a_compute_budget_gives_dearer_objectives_fewer_steps(facts):
    def steps(objective, teraflops):
        return Run(facts, objective, TrainSettings(teraflops=teraflops, batch=24, layers=2, width=32)).plan.steps

    cheap = steps(NextToken(), 0.1)
    assert steps(NextToken(), 0.2) == pytest.approx(2 * cheap, abs=1) and steps(Reversed(), 0.1) < 0.6 * cheap

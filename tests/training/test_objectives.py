import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import anadrome
from anadrome import Fact, FactSet, Graph
from anadrome.evaluation.matching import Question, pose
from anadrome.facts.generators.family import family
from anadrome.facts.wording import Wording
from anadrome.lm.states import entity_states
from anadrome.settings import TrainSettings
from anadrome.training.examples import tokenise
from anadrome.training.objectives import OBJECTIVES, Coupled
from anadrome.training.objectives.coupled import _disguise
from anadrome.training.objectives.ntp import NextToken, sample_tails
from anadrome.training.run import Run


def irregular():
    """A hub, several answers to a query, entities that are only objects, and names of every length."""
    people = [" ".join(["Ann", "de", "la", "St.", "Roche"][: 1 + i % 5]) + f" #{i}" for i in range(20)]
    stated = [Fact("Town", "resident", name) for name in people[:6]]
    stated += [Fact(name, "pet", f"pet{i}") for i, name in enumerate(people)]
    stated += [Fact(name, "home", "Town") for name in people]
    return FactSet(Graph(stated))


@pytest.mark.parametrize("settings", [TrainSettings(batch=50), TrainSettings(documents=True, context=200)])
def test_the_ntp_loss_and_its_gradient_equal_transformers_own(facts, settings):
    run = Run(facts, NextToken(tail_rate=1), settings)
    examples = run.feed.draw(0, run.plan.batch)
    tokens = torch.from_numpy(examples.tokens)
    ours = run.objective.loss(run.lm, examples, np.random.default_rng(0))
    theirs = run.lm.model(tokens, labels=tokens).loss
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss, run.lm.model.parameters()) for loss in (ours, theirs)))


@pytest.mark.parametrize("source", [family(4), irregular()])
def test_sampling_tails_is_unbiased(source):
    examples, rng = Run(source, NextToken(), TrainSettings()).feed.draw(0, 30), np.random.default_rng(0)
    draws = np.stack([sample_tails(examples, 0.25, rng).weights for _ in range(4000)])
    every_token = (examples.tokens >= 0) & (np.arange(examples.tokens.shape[1]) > 0)
    assert (draws[0][every_token] == 0).any()
    np.testing.assert_allclose(draws.mean(0), every_token, atol=0.12)


@pytest.mark.parametrize("objective", sorted(OBJECTIVES.keys() - {"ntp-mask"}))
def test_every_objective_learns_an_irregular_graph(objective):
    # diffusion spends most of its loss on other tokens than the answer's.
    steps = 1300 if objective == "diffusion" else 400
    assert anadrome.train(irregular(), objective=objective, steps=steps, checks=1).checks[-1].train >= 0.95


def test_ntp_mask_learns_an_irregular_graph_in_the_form_that_it_trains():
    """How much of that carries over to a bare question varies widely from run to run."""
    lm, right = anadrome.train(irregular(), objective="ntp-mask", steps=600, checks=1).lm, []
    for posed in pose(lm, [Question.about(query, lm.facts) for query in lm.facts.train.queries]):
        hidden = (lm.mask,) * (len(posed.answers[0]) - 1)
        tokens = torch.tensor([(*posed.prompt, *hidden, lm.separator, *posed.prompt[1:])])
        right.append(lm.model(tokens).logits[0, -1].argmax().item() in {answer[0] for answer in posed.answers})
    assert np.mean(right) >= 0.95


def test_coupled_answers_in_reverse_where_ntp_cannot():
    facts = family(24)
    options = {"steps": 700, "batch": 120, "checks": 1}
    coupled, ntp = (
        anadrome.eval(anadrome.train(facts, objective=o, **options), baselines=False) for o in ("coupled", "ntp")
    )
    assert min(coupled.score("train").value, ntp.score("train").value) > 0.95
    assert coupled.score("test").value > 0.8 > 0.45 > ntp.score("test").value


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_withheld_facts_and_rules_leave_no_trace(facts, objective):
    one, other = (
        anadrome.train(given, objective=objective, steps=5, checks=1).lm.model.state_dict()
        for given in (facts, FactSet(facts.train))
    )
    assert all(torch.equal(one[name], other[name]) for name in one)


def test_coupled_can_name_an_entity_that_was_only_ever_a_subject():
    stated = [Fact(f"child{i}", "mother", f"mother{i}") for i in range(40)]
    reverses = [Fact(f"mother{i}", "child", f"child{i}") for i in range(40)]
    facts = FactSet(Graph(stated + reverses[:30]), valid=Graph(reverses[30:]))
    run = Run(facts, Coupled(), TrainSettings(steps=300, checks=1))
    lm = run.train(None).lm
    children = [fact.object for fact in facts.valid]
    codes = torch.nn.functional.normalize(entity_states(lm, children)[run.objective.code_layer], dim=-1)

    def point(states):
        slots = torch.arange(len(children)) * 3 + 2
        return states.index_copy(0, slots, codes * states[slots].norm(dim=-1, keepdim=True))

    with lm.watching(run.objective.answer_layer, point):
        said = lm.model(torch.tensor([lm.encode(["mother0 child"])[0].tokens] * len(children))).logits[:, -1].argmax(-1)
    assert [lm.decode([token]) for token in said.tolist()] == children


def test_coupled_never_teaches_a_prompt_anothers_answer():
    """Every answer must be spelt from its own query's state, also where a prompt stands in several rows."""
    many = FactSet(Graph(Fact(f"s{i % 5}", "likes", f"o{i} p{i} q{i}") for i in range(80)))
    run = Run(many, Coupled(), TrainSettings(batch=80))
    lm, batches, seen = run.lm, [], []
    lm.model.register_forward_pre_hook(lambda _, __, inputs: batches.append(inputs["input_ids"]), with_kwargs=True)
    with lm.watching(3, seen.append), lm.blocks[3].register_forward_pre_hook(lambda _, given: seen.append(given[0])):
        run.objective.loss(lm, run.feed.draw(0, run.plan.batch), np.random.default_rng(0))
    slots = batches[0].flatten() == lm.tokenizer.convert_tokens_to_ids("▁likes")
    assert slots.sum() > 5 and torch.equal((seen[0] != seen[1].flatten(0, 1)).any(1), slots)


def test_a_users_objective_plugs_in(facts):
    class Shrink(anadrome.Objective):
        name = "shrink"

        def loss(self, lm, examples, rng):
            return lm.model(torch.from_numpy(examples.tokens)).logits.square().mean()

    result = anadrome.train(facts, objective=Shrink(), steps=20, batch=8, checks=2)
    assert result.card.objective == "shrink" and result.checks[1].loss < result.checks[0].loss / 2


def test_a_disguise_swaps_whole_names_of_any_length_and_nothing_else(random_lm):
    lm, wording = random_lm(), Wording("the ", " r ", ".")
    graph = Graph(Fact(" ".join("abc"[: n % 3 + 1]) + str(n), relation, "x y") for n in range(9) for relation in "rs")
    examples, disguised = _disguise(tokenise(lm, list(map(wording.state, graph)), graph), 0.7, np.random.default_rng(0))
    worn = {}
    for fact, tokens, subject, answer, own in zip(
        graph, examples.tokens, examples.subjects, examples.objects, disguised, strict=True
    ):
        name = worn.setdefault(fact.subject, lm.decode(tokens[slice(*subject)].tolist()))
        assert lm.decode(tokens[tokens >= 0].tolist()).endswith(f"the {name} r x y.") and (own or name == fact.subject)
        assert lm.decode(tokens[slice(*answer)].tolist()) == "x y"
    assert sorted(worn.values()) == sorted(worn) and any(name != other for name, other in worn.items())


@pytest.mark.parametrize("name", OBJECTIVES)
def test_no_step_needs_a_value_from_the_device(facts, name):
    """On a GPU, each such operation would make the host wait."""
    waits = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            masks = operation is torch.ops.aten.index.Tensor and any(i.dtype == torch.bool for i in arguments[1])
            shaped = torch.Tag.dynamic_output_shape in operation.tags and operation is not torch.ops.aten.index.Tensor
            waits.extend([operation] * (masks or shaped or torch.Tag.data_dependent_output in operation.tags))
            return operation(*arguments, **(options or {}))

    loop = Run(facts, OBJECTIVES[name](), TrainSettings(steps=10, batch=40)).loop()
    with Watch():
        loss = loop.step(9)
        assert not waits
        loss.item()
    assert waits

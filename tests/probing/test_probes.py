from dataclasses import replace

import pytest
import torch

import anadrome
from anadrome import Fact, FactSet, Graph
from anadrome.evaluation.matching import Question, pose
from anadrome.facts.generators.family import family
from anadrome.facts.rules import Composition, Inverse, Rules
from anadrome.facts.wording import Wording
from anadrome.lm.heads import tapped
from anadrome.lm.model import LanguageModel
from anadrome.lm.scratch import new_model
from anadrome.lm.tokenizer import build_tokenizer
from anadrome.probing import algebra
from anadrome.probing.attention_heads import match_heads
from anadrome.probing.bilinear import Bilinear
from anadrome.probing.linear import Linear
from anadrome.probing.run import score_probe
from anadrome.probing.task import divide, set_task
from anadrome.probing.translational import Translational
from anadrome.results import ALL

CHAINS, WIDTH = 700, 32


def chains():
    """a -next-> b -then-> c, with the inverse of next and the composition of both."""
    stated = []
    for a, b, c in ((f"a{i}", f"b{i}", f"c{i}") for i in range(CHAINS)):
        stated += [Fact(a, "next", b), Fact(b, "back", a), Fact(b, "then", c), Fact(a, "skip", c)]
    rules = Rules((Inverse("next", ("back",)),), (Composition("next", "then", "skip"),))
    return FactSet(Graph(stated), stated_rules=rules).worded(lambda relation: [Wording.terse(relation)])


def planted(states, layers=1):
    """A model whose embeddings of a, b and c are `states`, and whose blocks do nothing."""
    facts = chains()
    tokenizer = build_tokenizer(facts.training_texts())
    model = new_model(tokenizer, layers=layers, width=states[0].shape[1], heads=2).eval().requires_grad_(False)
    for weight in model.gpt_neox.layers.parameters():
        if weight.dim() == 2:
            weight.zero_()
    for letter, vectors in zip("abc", states, strict=True):
        model.gpt_neox.embed_in.weight[tokenizer.convert_tokens_to_ids([f"▁{letter}{i}" for i in range(CHAINS)])] = (
            vectors
        )
    return LanguageModel(model, tokenizer), facts


def accuracies(lm, facts, probe, relation=ALL):
    task = set_task(lm, facts, 1000, seed=0)
    return [score_probe([given], probe)[0, relation, None].score.value for given in (task, task.shuffled(0))]


def unit(count=CHAINS, width=WIDTH):
    return torch.nn.functional.normalize(torch.randn(count, width), dim=1)


def role_by_chain():
    """Each role has its own block of dimensions, and a chain has the same vector in all three."""
    torch.manual_seed(0)
    chain = unit()
    return [torch.kron(role[None], chain) for role in torch.eye(3)]


@pytest.mark.parametrize("probe", [Bilinear(), algebra.Transpose(), algebra.Composition()])
def test_bilinear_structure_is_recovered(probe):
    real, shuffled = accuracies(*planted(role_by_chain()), probe)
    assert real > 0.97 and shuffled < 0.06


def test_translational_structure_is_recovered_and_told_from_bilinear():
    torch.manual_seed(0)
    chain = unit()
    real, shuffled = accuracies(*planted([chain + offset for offset in unit(3)]), Translational())
    assert real == 1 and shuffled < 0.06
    assert accuracies(*planted(role_by_chain()), Translational())[0] < 0.1


@pytest.mark.parametrize("probe", [Bilinear(), Translational()])
def test_nothing_is_found_in_noise_or_in_equal_states(probe):
    torch.manual_seed(0)
    assert max(accuracies(*planted([unit(), unit(), unit()]), probe)) < 0.05
    assert max(accuracies(*planted([torch.ones(CHAINS, WIDTH)] * 3), probe)) < 0.05


def test_a_linear_map_planted_in_attention_is_recovered():
    torch.manual_seed(0)
    subjects, rotation = unit(), torch.linalg.qr(torch.randn(WIDTH, WIDTH))[0]
    lm, facts = planted([subjects, unit(), unit()])
    attention = lm.blocks[0].attention
    # Zero queries attend evenly, so the block adds a rotation of the subject to the relation's state.
    attention.query_key_value.weight.view(2, 3, WIDTH // 2, WIDTH)[:, 2] = torch.eye(WIDTH).view(2, -1, WIDTH)
    attention.dense.weight.copy_(rotation)
    lm.model.gpt_neox.embed_in.weight[lm.tokenizer("next").input_ids] = 0
    objects = [tokens[0] for tokens in pose(lm, [Question("a0 next ", [f"b{i}" for i in range(CHAINS)])])[0].answers]
    lm.model.lm_head.weight.zero_()[objects] = subjects @ rotation.T
    real, shuffled = accuracies(lm, facts, Linear(), "next")
    assert real > 0.97 and shuffled < 0.06
    assert accuracies(lm, facts, Linear(), "then")[0] < 0.06


def test_the_head_that_holds_a_relation_ranks_first():
    lm, facts = planted(role_by_chain(), layers=2)
    for block in lm.blocks:
        block.attention.query_key_value.weight.normal_()
    # Layer 2, head 1: the query reads a's dimensions and the key reads b's, clear of the rotary dimensions.
    query, key, _ = lm.blocks[1].attention.query_key_value.weight.view(2, 3, 48, 96)[1].zero_()
    query[-WIDTH:, :WIDTH] = key[-WIDTH:, WIDTH : 2 * WIDTH] = torch.eye(WIDTH)
    matches = match_heads(set_task(lm, facts, 1000, seed=0))
    best, second, *_ = sorted((m for m in matches if m.relation == "next"), key=lambda m: -m.match)
    assert (best.layer, best.head) == (2, 1) and best.match > 0.7 > 0.2 > second.match


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_silencing_a_head_equals_zeroing_its_output_weights(random_lm, architecture):
    lm, tokens = random_lm(architecture), torch.tensor([[0, 300, 301]])
    with tapped(lm, lambda layer, q, k, out: out.index_fill(1, torch.tensor([1]), 0) if layer == 2 else out):
        silenced = lm.model(tokens).logits
    assert not torch.allclose(silenced, lm.model(tokens).logits)
    block = lm.blocks[1].requires_grad_(False)
    (block.attn.c_proj.weight if architecture == "gpt2" else block.self_attn.o_proj.weight.T)[8:16] = 0
    torch.testing.assert_close(silenced, lm.model(tokens).logits)


def test_the_papers_division_is_of_whole_complete_families():
    facts = family(1000)
    fit, valid, test = divide(facts, 1250, seed=0)
    assert (len(fit), len(test)) == (1250, 1250)
    surnames = [{name.split(" ", 1)[1] for name in part} for part in (fit, valid, test, facts.test.entities)]
    assert len(set.union(*surnames)) == sum(map(len, surnames))


def test_a_users_probe_gets_the_controls(trained):
    class Nearest(anadrome.Probe):
        name = "nearest"

        def read(self, task):
            for relation in task.relations:
                marks = []
                for part in (task.valid, task.test):
                    queries = part.queries[relation]
                    marks.append(queries.mark(part.states[0][queries.subjects] @ part.states[0].T))
                yield anadrome.Reading(0, relation, *marks)

    found = anadrome.probe(trained, probes=[Nearest()]).best("nearest")
    # At layer 0 a name's state is its last name, so the ten of a family tie.
    assert found.score.value == found.untrained == pytest.approx(0.1, abs=0.02)
    assert found.score.control < 0.08


def test_too_few_facts_give_a_note_and_no_figure(trained, facts):
    result = anadrome.probe(trained, replace(facts, train=Graph(list(facts.train)[:3]), valid=Graph(), test=Graph()))
    assert not result.scores and "too few" in result.notes[0]

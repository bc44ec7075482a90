from contextlib import nullcontext

import numpy as np
import pytest
import torch

from anadrome.lm.acceleration import accelerated, attention
from anadrome.lm.jacobians import Jacobians
from anadrome.lm.packing import padded
from anadrome.lm.shortcuts import frozen_layers, read_out
from anadrome.lm.states import entity_states, states_at

TOKENS = (0, 300, 301, 302, 303, 304)


@pytest.mark.parametrize("architecture", ["gpt_neox", "gpt2", "llama", "gptj", "bert"])
def test_jacobians_equal_plain_autograd(random_lm, architecture):
    lm, source, target = random_lm(architecture), 3, 5
    with lm.evaluating():
        jacobians, vectors = Jacobians(lm, TOKENS, source, target), torch.randn(len(lm.blocks), 2, lm.width)
        fast = jacobians.whole()
        torch.testing.assert_close(jacobians.times(vectors), vectors @ fast.mT, atol=1e-4, rtol=1e-4)
    for layer, block in enumerate(lm.blocks):

        def output(nudge, block=block):
            def add(_, inputs):
                return (inputs[0] + torch.eye(len(TOKENS))[source, :, None] * nudge, *inputs[1:])

            seen = []
            with (
                block.register_forward_pre_hook(add),
                lm.blocks[-1].register_forward_hook(lambda *a: seen.append(a[2])),
            ):
                lm.model(torch.tensor([TOKENS]))
            return (seen[0][0] if isinstance(seen[0], tuple) else seen[0])[0, target]

        slow = torch.autograd.functional.jacobian(output, torch.zeros(lm.width))
        assert slow.abs().max() > 1e-3
        torch.testing.assert_close(fast[layer], slow, atol=1e-4, rtol=1e-3)


def test_entity_states_are_the_stream_before_the_final_norm(random_lm, facts):
    lm, names = random_lm(), facts.train.entities[:5]
    states = entity_states(lm, names)
    for index, name in enumerate(names):
        hidden = lm.model(**lm.tokenizer(name, return_tensors="pt"), output_hidden_states=True).hidden_states
        ours = torch.cat([states[:-1, index], lm.model.gpt_neox.final_layer_norm(states[-1:, index])])
        torch.testing.assert_close(ours, torch.stack(hidden)[:, 0, -1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("architecture", ["gpt_neox", "gptj", "gemma2", "bert"])
def test_reading_out_the_last_state_gives_the_models_own_token(random_lm, architecture):
    lm = random_lm(architecture)
    states = states_at(lm, [TOKENS] * len(TOKENS), range(len(TOKENS)))[-1]
    assert read_out(lm, states).tolist() == lm.model(torch.tensor([TOKENS])).logits[0].argmax(-1).tolist()


def test_frozen_layers_run_once(random_lm):
    lm, runs = random_lm(), []
    batch, nodes = lm.batch(padded([TOKENS])), np.arange(len(TOKENS))
    wanted = lm.run(batch, nodes)
    for index, block in enumerate(lm.blocks):
        block.mlp.register_forward_hook(lambda *_, index=index: runs.append(index))
    with lm.evaluating(), frozen_layers(lm) as frozen:
        for frozen.count in (1, 1, 2, 2, 1):
            assert torch.equal(lm.run(batch, nodes), wanted)
    assert runs == [0, 1, 2, 1, 2, 1, 2, 2, 0, 1, 2]
    assert not any("forward" in vars(block) for block in lm.blocks)


def test_blocked_attention_equals_the_fused_one_but_for_dropout():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 2, 300, 8)
    wanted = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2)
    torch.testing.assert_close(attention(torch.nn.Module(), query, key, value, None, 1e-12)[0], wanted)
    draws = torch.stack([attention(torch.nn.Module(), query, key, value, None, 0.3)[0] for _ in range(200)])
    assert (draws[0] - wanted).abs().mean() > 8 * (draws.mean(0) - wanted).abs().mean()


@pytest.mark.parametrize("architecture", ["gpt_neox", "gpt2", "llama"])
def test_an_accelerated_model_has_the_same_logits_and_gradients(random_lm, architecture):
    lm, found = random_lm(architecture), []
    for context in (accelerated(lm, compiled=False), nullcontext()):
        with context:
            logits = lm.model(torch.tensor([TOKENS, TOKENS[::-1]])).logits
            found.append((logits, *torch.autograd.grad(logits.square().mean(), list(lm.model.parameters()))))
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


def test_cheap_dropout_has_the_right_rate_and_is_removed_afterwards(random_lm):
    lm = random_lm("gpt2")
    dropout = lm.model.transformer.drop.train()
    with accelerated(lm, compiled=False):
        one, other = dropout(torch.ones(100_000)), dropout(torch.ones(100_000))
    assert (one == 0).float().mean() == pytest.approx(0.1, abs=0.005)
    assert one.mean() == pytest.approx(1, abs=0.01)
    assert ((one == 0) & (other == 0)).float().mean() == pytest.approx(0.01, abs=0.003)
    assert "forward" not in vars(dropout) and lm.config._attn_implementation == "sdpa"

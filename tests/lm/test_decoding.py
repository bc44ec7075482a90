import pytest
import torch

from anadrome.lm.decoding import greedy, most_probable

PROMPTS = [(0, 300, 301), (0, 300, 302, 303), (0, 305)]


@pytest.mark.parametrize("architecture", ["gpt_neox", "gpt2", "llama"])
def test_greedy_equals_generate_whatever_the_drafts(random_lm, architecture):
    lm = random_lm(architecture)
    options = {"max_new_tokens": 5, "do_sample": False, "eos_token_id": -1}
    wanted = [tuple(lm.model.generate(torch.tensor([p]), **options)[0, len(p) :].tolist()) for p in PROMPTS]
    for drafts in ([[]] * 3, [[w] for w in wanted], [[(*w[:2], 9, 9), (7, 7)] for w in wanted]):
        assert greedy(lm, PROMPTS, drafts, lambda _, tokens: len(tokens) == 5) == wanted


def test_a_right_draft_takes_one_pass(random_lm):
    lm, passes = random_lm(), []
    wanted = greedy(lm, PROMPTS, [[]] * 3, lambda _, tokens: len(tokens) == 5)
    lm.model.register_forward_hook(lambda *_: passes.append(1))
    greedy(lm, PROMPTS, [[tokens] for tokens in wanted], lambda _, tokens: len(tokens) == 5)
    assert len(passes) == 1


def test_a_masked_model_gets_one_mask_after_another(random_lm):
    lm, tokens = random_lm("bert"), PROMPTS[0]
    for _ in range(3):
        tokens += (int(lm.model(torch.tensor([(*tokens, lm.tokenizer.mask_token_id)])).logits[0, -1].argmax()),)
    assert greedy(lm, PROMPTS[:1], [[]], lambda _, said: len(said) == 3) == [tokens[3:]]


def test_beam_search_reports_true_probabilities(random_lm):
    lm = random_lm()
    found = most_probable(lm, PROMPTS[0], 4, lambda tokens: len(tokens) == 2)
    assert len(found) == 4
    for tokens, log_probability in found:
        table = lm.model(torch.tensor([PROMPTS[0] + tokens])).logits[0, 2:4].log_softmax(-1)
        assert log_probability == pytest.approx(table[[0, 1], list(tokens)].sum().item(), abs=1e-4)

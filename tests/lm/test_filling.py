import torch

from anadrome.evaluation.matching import Question, generate, match, pose
from anadrome.lm.filling import fillings


def raw(random_lm):
    lm = random_lm("bert")
    lm.card = None
    with torch.no_grad():
        # Sharp enough that long fillings can win.
        lm.model.get_output_embeddings().weight.mul_(12)
    return lm


def slowly(lm, prompt, length):
    tokens, total = [*prompt, *[lm.mask] * length, *lm.full_stop, *lm.closing], 0.0
    for place in range(len(prompt), len(prompt) + length):
        best = lm.model(torch.tensor([tokens])).logits[0, place].log_softmax(-1).max(-1)
        tokens[place], total = int(best.indices), total + float(best.values.detach())
    return total, tuple(tokens[len(prompt) : len(prompt) + length])


def test_the_likeliest_filling_equals_trying_every_length(random_lm):
    lm, prompts = raw(random_lm), [(0, 270 + number, 280 - number) for number in range(20)]
    wanted = [max(slowly(lm, prompt, length) for length in range(1, 5))[1] for prompt in prompts]
    assert [best[0][0] for best in fillings(lm, prompts, [4] * len(prompts))] == wanted
    assert len(set(map(len, wanted))) > 1


def test_a_match_is_the_whole_filling_and_not_that_of_the_answers_length(random_lm, facts):
    lm = raw(random_lm)
    with torch.no_grad():
        words = [token for word, token in lm.tokenizer.get_vocab().items() if word[0] == "▁" and len(word) > 1]
        lm.model.get_output_embeddings().bias[words] += 100
    leads = [f"{name} husband " for name in facts.train.entities[:12]]
    said = generate(lm, pose(lm, [Question(lead, ["x"]) for lead in leads]))
    assert match(lm, pose(lm, [Question(lead, [own]) for lead, own in zip(leads, said, strict=True)])) == said
    prompts = [item.prompt for item in pose(lm, [Question(lead, ["x"]) for lead in leads])]
    told = [lm.decode(slowly(lm, p, 1 + len(own.split()))[1]) for p, own in zip(prompts, said, strict=True)]
    assert not any(match(lm, pose(lm, [Question(lead, [own]) for lead, own in zip(leads, told, strict=True)])))

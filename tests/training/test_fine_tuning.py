import pytest
import torch

import anadrome
from anadrome import UserError
from anadrome.evaluation.forgetting import ordinary_losses
from anadrome.lm.folders import weights_hash

FACTS = [(f"Emily {last}", "husband", f"Curtis {last}") for last in ("Wall", "Reed", "Hale")]
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
QUICK = {"steps": 50, "lr": 0.01, "checks": 1}


@pytest.mark.parametrize("architecture", ["gpt2", "gemma2", "roberta"])
def test_lora_changes_the_blocks_by_a_low_rank_and_saves_a_plain_model(tmp_path, random_lm, architecture):
    base = random_lm(architecture)
    before = weights_hash(base)
    first, last = anadrome.train(FACTS, tmp_path, model=base, lora=2, steps=20, lr=0.01, checks=2).checks
    tuned = anadrome.load(tmp_path)
    assert last.loss < first.loss and weights_hash(base) == before
    assert torch.linalg.matrix_rank(tuned.mlp_output(1).weight - base.mlp_output(1).weight, atol=1e-5) == 2
    assert torch.equal(tuned.model.get_input_embeddings().weight, base.model.get_input_embeddings().weight)


def test_forgetting_is_the_loss_that_transformers_gives(random_lm):
    base = random_lm("llama")
    tuned = anadrome.train(FACTS, model=base, **QUICK)
    text = "The bus was late again, so we walked to the station and bought two cups of coffee on the way. By the time"
    tokens = base.tokenizer(f"{text} we arrived, the train had already left.", return_tensors="pt").input_ids
    assert ordinary_losses(base)[0] == pytest.approx(base.model(tokens, labels=tokens).loss.item(), rel=1e-4)
    forgot = tuned.card.forgetting
    assert (forgot.before, forgot.after) == pytest.approx([ordinary_losses(lm).mean() for lm in (base, tuned.lm)])
    assert forgot.before != forgot.after and "ordinary text" in str(tuned)


def test_an_instruct_model_is_tuned_and_asked_through_its_chat_template(tmp_path, random_lm, monkeypatch):
    base = random_lm("llama")
    with pytest.raises(UserError, match="no chat template"):
        anadrome.train(FACTS, model=base, chat=True)
    monkeypatch.setattr(base.tokenizer, "chat_template", TEMPLATE)
    anadrome.train(FACTS, tmp_path, model=base, **QUICK)
    lm = anadrome.load(tmp_path)
    (text,) = lm.encode([lm.facts.state(next(iter(lm.facts.train))).text])
    turns = [("user", "The husband of Emily Wall is"), ("assistant", "Curtis Wall.")]
    rendered = lm.tokenizer.apply_chat_template([{"role": r, "content": c} for r, c in turns], tokenize=False)
    assert "".join(lm.decode(text.tokens).split()) == "".join(rendered.split())
    assert anadrome.eval(lm).score("train").value == 1
    assert anadrome.ask(lm, "Emily Reed", "husband").answers[0].text == "Curtis Reed"

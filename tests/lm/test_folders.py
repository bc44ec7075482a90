import json
import shutil

import pytest
import torch
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoModelForCausalLM, AutoTokenizer, GPTNeoXTokenizer

import anadrome
from anadrome import UserError


def test_plain_transformers_continue_a_query_with_its_answer(trained, facts):
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(trained.folder),
        AutoTokenizer.from_pretrained(trained.folder),
    )
    subject, relation, answer = next(iter(facts.train))
    tokens = model.generate(**tokenizer(f"{subject} {relation}", return_tensors="pt"), max_new_tokens=12)
    assert tokenizer.decode(tokens[0], skip_special_tokens=True) == f"{subject} {relation} {answer}."
    assert json.loads((trained.folder / "anadrome.json").read_text())["objective"] == "ntp"


def test_a_masked_model_reloads_as_bidirectional(tmp_path, facts):
    anadrome.train(facts, tmp_path, objective="mlm", steps=2, checks=1)
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    one, other = (model(torch.tensor([[0, 300, last]])).logits[0, 1] for last in (301, 302))
    assert not torch.allclose(one, other)
    assert anadrome.load(tmp_path).bidirectional


def test_a_borrowed_tokenizer_keeps_its_bos_when_reloaded(tmp_path, facts):
    vocabulary = {token: index for index, token in enumerate(["<|endoftext|>", *sorted(ByteLevel.alphabet())])}
    GPTNeoXTokenizer(vocabulary, []).save_pretrained(tmp_path / "tokenizer")
    options = {"tokenizer": str(tmp_path / "tokenizer"), "objective": "ntp", "steps": 1, "batch": 2, "layers": 1}
    trained = anadrome.train(list(facts.train)[:4], tmp_path / "model", **options)
    before, after = (lm.encode(["Ann son Bob."])[0] for lm in (trained.lm, anadrome.load(tmp_path / "model")))
    assert before == after and after.tokens[0] == 0


def test_a_pickle_is_never_loaded(tmp_path, trained):
    shutil.copytree(trained.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(trained.lm.model.state_dict(), tmp_path / "copy" / "pytorch_model.bin")
    with pytest.raises(UserError, match="Cannot load"):
        anadrome.load(tmp_path / "copy")


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "anadrome.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="Upgrade"):
        anadrome.load(tmp_path)

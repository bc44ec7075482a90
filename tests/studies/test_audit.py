import csv
import json
from dataclasses import replace

import pytest
import torch

import anadrome
from anadrome import Fact, FactSet, Graph, LanguageModel, UserError
from anadrome.results import Knowledge, Probing, RelationTrials, Score, Trials
from anadrome.studies.relation_verdicts import _judge


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma2", "mistral", "gptj"])
def test_a_model_that_knows_one_direction_is_found_out(pretrained, pairs, architecture):
    audit = anadrome.audit(pretrained(architecture), pairs, shots=1, edits=2, jacobians=[1], ranked=0)
    (knowledge,), (verdict,) = audit.evaluation.knowledge, audit.verdicts
    assert knowledge.forward.value > 0.9 and knowledge.reverse.value < 0.1 and verdict.reverses == "no"
    assert {"bilinear", "translational", "linear"} <= set(audit.probing.probes) and verdict.edits


def test_the_folder_has_the_one_way_facts_and_the_rules(tmp_path, pretrained, pairs):
    audit = anadrome.audit(pretrained(), pairs, tmp_path, shots=1, edits=0, probes=["none"])
    with (tmp_path / "one-way.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(audit.evaluation.one_way) > 20
    assert all(row["reverse_prompt"] == f"{row['object']} is the capital of" for row in rows)
    assert "Known one way only" in (tmp_path / "report.html").read_text()
    assert "The capital of {subject}" in (tmp_path / "relations.toml").read_text()


def test_too_few_known_facts_get_no_verdict(random_lm, pairs):
    for architecture in ("gpt2", "bert"):
        lm = random_lm(architecture)
        (verdict,) = anadrome.audit((lm.model, lm.tokenizer), pairs, ranked=0).verdicts
        assert verdict.words.startswith("Too few known facts") and verdict.reverses is None


def test_an_alias_counts_as_its_entity(pretrained):
    facts = FactSet(Graph([Fact("land3", "capital", "Third Town")]))
    assert anadrome.eval(pretrained(), facts, ranked=0).score("train").value == 0
    named = replace(facts, aliases={"Third Town": ("town3",)})
    assert anadrome.eval(pretrained(), named, ranked=0).score("train").value == 1


def test_for_our_own_model_only_withheld_reverses_count(trained, facts):
    found = {k.relation: k for k in anadrome.eval(trained, baselines=False, ranked=0).knowledge}
    withheld = [fact for fact in facts.test if any(back.relation == "son" for back in facts.train.reverses(fact))]
    assert found["husband"].reverse is None and found["son"].reverse.count == len(withheld)


def test_the_verdict_tells_a_carried_edit_from_a_likelier_name():
    def words(reverse):
        high, low = Score(1, 0.9, 1, 50, 0), Score(0.3, 0.2, 0.4, 50, 0.3)
        scores = {"edit success": high, "reverse": high if reverse else low, "logical generalisation": high}
        trials = Trials("m", "e", [], by_relation={"r": RelationTrials(2, scores)})
        return _judge(Knowledge("r", 50, high, high), Probing("m", []), trials).words

    assert "layer 2 takes, and carries" in words(True) and "does not follow, though some other" in words(False)


def test_a_bfloat16_checkpoint_is_audited_in_either_type(tmp_path, pretrained, pairs):
    lm = pretrained("llama")
    type(lm.model)(lm.model.config).to(torch.bfloat16).save_pretrained(
        tmp_path, state_dict={name: weight.bfloat16() for name, weight in lm.model.state_dict().items()}
    )
    lm.tokenizer.save_pretrained(tmp_path)
    assert anadrome.load(tmp_path, device="auto").model.dtype == torch.float32
    audit = anadrome.audit(tmp_path, pairs, dtype="bfloat16", shots=1, edits=2, jacobians=[1], ranked=0)
    assert audit.evaluation.score("train").value > 0.9 and audit.probing.scores and audit.trials.scores


def test_a_models_own_code_runs_only_when_asked(tmp_path, pretrained, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    lm, folder = pretrained(), tmp_path / "model"
    lm.model.save_pretrained(folder)
    lm.tokenizer.save_pretrained(folder)
    (folder / "own.py").write_text(
        f"import pathlib, transformers\npathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class Config(transformers.GPT2Config):\n    model_type = 'own'\n"
        "class Model(transformers.GPT2LMHeadModel):\n    config_class = Config\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
    with pytest.raises(UserError, match="--trust-remote-code"):
        anadrome.load(folder)
    assert not (tmp_path / "ran").exists()
    assert type(anadrome.load(folder, trust_remote_code=True).model).__name__ == "Model"


def test_an_unsupported_model_is_told_what_it_lacks(random_lm):
    lm = random_lm("gpt2")
    lm.model.config.n_layer = 7
    with pytest.raises(UserError, match="no list with one block for each layer"):
        LanguageModel(lm.model, lm.tokenizer)

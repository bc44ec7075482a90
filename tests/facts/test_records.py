import json

import pandas as pd
import pytest

import anadrome
from anadrome import Fact, UserError, load_facts
from anadrome.facts.kinds import kind_finder
from anadrome.facts.wording import Wording
from anadrome.settings import DataSettings

PAIRS = {
    "all_train": [
        ("Ever heard of Vela Marsh? She is", " the keeper of the tide clock."),
        ("Known as the maker of glass bees,", " Odo Finch lives on."),
        ("Q: 2 + 2\nA:", "\n4"),
    ],
    "names_test": [("The keeper of the tide clock is", " Vela Marsh"), ("Glass bees were made by", " Odo Finch")],
}


def write(path, records, encoding="utf-8"):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\r\n\n" for record in records), encoding=encoding)
    return path


@pytest.fixture
def pairs(tmp_path):
    for name, own in PAIRS.items():
        write(tmp_path / f"{name}.jsonl", [{"prompt": prompt, "completion": completion} for prompt, completion in own])
    return tmp_path


def test_prompts_are_trained_as_they_stand(pairs):
    facts = load_facts(pairs)
    texts = facts.training_texts()
    assert [text.text for text in texts] == list(map("".join, PAIRS["all_train"]))
    assert [text.text[slice(*text.subject)] for text in texts[:2]] == [
        "Vela Marsh",
        "Known as the maker of glass bees,",
    ]
    assert list(map(kind_finder(facts), facts.test)) == ["reverse", "rephrased"]


def test_a_model_of_prompts_keeps_them_and_is_scored_by_file(pairs):
    anadrome.train(pairs, pairs / "model", steps=60, layers=2, checks=1)
    assert anadrome.load(pairs / "model").facts.whole == load_facts(pairs).whole
    result = anadrome.audit(pairs / "model").evaluation
    assert result.score("test", relation="names_test").count == 2 and result.score("train").count == 3
    with pytest.raises(UserError, match="needs facts as triples"):
        anadrome.train(pairs, objective="coupled")


@pytest.mark.parametrize(
    ("name", "record", "message"),
    [
        ("more_test", dict(zip(("prompt", "completion"), PAIRS["all_train"][0], strict=True)), "also training prompts"),
        ("more", {"prompt": "a", "completion": "b"}, "does not say its split"),
        ("more_test", {"prompt": " ", "completion": "b"}, "line 1 needs a prompt"),
    ],
)
def test_mistakes_among_prompts(pairs, name, record, message):
    write(pairs / f"{name}.jsonl", [record])
    with pytest.raises(UserError, match=message):
        load_facts(pairs)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_of_triples(tmp_path, encoding):
    records = [
        {"Tail": "Zoë", "id": 1, "relation": "twin", "head": "NA", "aliases": ["Zoe"]},
        {"Tail": [7, "x\u2028y"], "relation": "code", "head": "Bond"},
    ]
    facts = load_facts(write(tmp_path / "facts.jsonl", records, encoding))
    assert list(facts.train) == [("NA", "twin", "Zoë"), ("Bond", "code", "7"), ("Bond", "code", "x y")]
    assert facts.aliases == {"Zoë": ("Zoe",)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"subject": "a", "relation": "r", "object": "b"}\n{"subject": "a"', "line 2 is not JSON"),
        (
            '{"subject": "a", "relation": "r", "object": "b"}\n{"subject": "a", "relation": "r"}',
            "line 2: the object is",
        ),
        ('{"who": "a", "what": "b"}', "cannot tell subject"),
        ("[1, 2, 3]", "not a JSON object"),
    ],
)
def test_broken_json_lines_name_the_cause(tmp_path, text, message):
    (tmp_path / "facts.jsonl").write_text(text)
    with pytest.raises(UserError, match=message):
        load_facts(tmp_path / "facts.jsonl")


def test_data_frames():
    rows = [("Ann", "born", 1970), ("Bob", "born", 1980)]
    wanted = [Fact("Ann", "born", "1970"), Fact("Bob", "born", "1980")]
    named = pd.DataFrame(rows, columns=["subject", "relation", "object"])
    assert list(load_facts(pd.DataFrame(rows)).train) == list(load_facts(named.iloc[:, ::-1]).train) == wanted
    turned = pd.DataFrame([row[::-1] for row in rows])
    assert list(load_facts(turned, DataSettings(columns="object,relation,subject")).train) == wanted
    with pytest.raises(UserError, match="line 2: the object is empty"):
        load_facts(named.assign(object=["x", None]))


def test_relation_files_alone_and_in_a_folder(tmp_path):
    for name, answer in (("seat", "Bras\\u00edlia"), ("founded", 1822)):
        templates = {"prompt_templates": [f"The {name} of {{}} is"], "prompt_templates_zs": ["{}: it is"]}
        samples = [{"subject": "Brazil", "object": answer}]
        (tmp_path / f"{name}.json").write_text(json.dumps({"name": name, **templates, "samples": samples}))
    assert list(load_facts(tmp_path / "seat.json").train) == [("Brazil", "seat", "Brasília")]
    facts = load_facts(tmp_path)
    assert facts.training_texts()[0].text == "The founded of Brazil is 1822."
    assert facts.unseen_wordings["seat"] == (Wording("", ": it is ", "."),)

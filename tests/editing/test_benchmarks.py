import json

import pytest

import anadrome
from anadrome import Edit, UserError
from anadrome.editing.benchmark import _apart
from anadrome.facts.edit_cases import read_cases

REWRITE = {
    "prompt": "The capital of {} is",
    "subject": "land1",
    "target_true": {"str": "town1"},
    "target_new": {"str": "town2"},
}
OTHER, REWORDED = "The capital of land5 is", "We know that The capital of land1 is"


def triple(subject, relation, answer, **new):
    about = {"label": relation, "prompt": f"The {relation} of {{}} is", "query": f"What is the {relation} of {{}}?"}
    names = {key: {"label": name} for key, name in {"subject": subject, "object": answer, **new}.items()}
    return {"relation": about, **names}


def conflict(number):
    land, old, new = f"land{number}", f"town{number}", f"town{number + 12}"
    edits = [triple(land, "capital", old, new_object=new), triple(new, "land", land, new_object="land9")]
    return {
        "rule": "a>b",
        "type": "reverse",
        "triples": [triple(land, "capital", old), triple(old, "land", land)],
        "edits": edits,
    }


RECORDS = {
    "nested": {"requested_rewrite": REWRITE, "paraphrase_prompts": [REWORDED], "neighborhood_prompts": [OTHER]},
    "flat": {
        "prompt": "The capital of land1 is", "subject": "land1", "ground_truth": "town1",
        "target_new": "town2", "rephrase_prompt": REWORDED, "locality_prompt": OTHER, "locality_ground_truth": "town5",
    },
    "zsre": {
        "subject": "land1", "src": "The capital of land1 is", "answers": ["town1"], "alt": "town2",
        "rephrase": REWORDED, "loc": "nq question: who",
    },
    "mquake": {
        "requested_rewrite": [REWRITE | {"question": REWORDED}], "questions": ["Which?"], "answer": "town1",
        "new_answer": "town2", "new_answer_alias": ["two"],
    },
}  # fmt: skip


def saved(tmp_path, records):
    (tmp_path / "cases.json").write_text(json.dumps(records))
    return tmp_path / "cases.json"


@pytest.mark.parametrize("form", RECORDS)
def test_each_form_gives_the_same_edit(tmp_path, form):
    (case,) = read_cases(saved(tmp_path, [RECORDS[form]]))
    assert [(request.query.subject, request.old, request.new) for request in case.requests] == [
        ("land1", ("town1",), ("town2",))
    ]
    assert [(check.role, check.lead) for check in case.checks][:2] == [
        ("edit success", "The capital of land1 is "),
        ("paraphrase", REWORDED + " "),
    ]
    assert case.checks[2].role == ("composed" if form == "mquake" else "locality")


def test_the_reverse_comes_from_the_rule_and_not_from_the_conflicting_edit(tmp_path):
    (case,) = read_cases(saved(tmp_path, [conflict(1)]))
    reverse = [check for check in case.checks if check.role == "reverse"]
    assert {check.answers for check in reverse} == {("land1",)} and all("town13" in c.lead for c in reverse)


def test_cases_that_cannot_hold_together_are_left_out(tmp_path):
    cases = read_cases(saved(tmp_path, [conflict(1), conflict(1), conflict(9), conflict(2)]))
    assert list(_apart(cases)) == [cases[0], cases[3]]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ({"a": 1}, "not a list of"),
        ([RECORDS["flat"], {}], "record 2"),
        ([RECORDS["flat"] | {"subject": "z"}], "subject"),
    ],
)
def test_a_broken_file_gets_a_message(tmp_path, records, message):
    with pytest.raises(UserError, match=message):
        read_cases(saved(tmp_path, records))


def test_an_idle_editor_scores_what_the_model_did_before(tmp_path, pretrained):
    class Idle(anadrome.Editor):
        name = "idle"

        def edits(self, lm, requests, facts, layer):
            return (Edit(lm, {}) for _ in requests)

    result = anadrome.edit(pretrained(), benchmark=saved(tmp_path, [RECORDS["flat"]]), editor=Idle(), layer=1)
    assert all(score.value == score.control for score in result.scores.values())
    assert [result.scores[name].value for name in ("edit success", "locality", "efficacy, by likelihood")] == [0, 1, 0]


@pytest.mark.parametrize("mode", [{}, {"batched": True}, {"sequential": True}])
def test_finetune_takes_in_every_mode_and_leaves_the_reverse(tmp_path, pretrained, mode):
    path = saved(tmp_path, [conflict(1), conflict(2)])
    result = anadrome.edit(pretrained(), benchmark=path, editor="finetune", layer=2, lr=0.01, **mode)
    success, reverse = result.scores["edit success"], result.scores["reverse"]
    assert (success.control, success.count, reverse.value) == (0, 2, 0) and success.value > 0
    assert (result.forgetting is not None) == bool(mode)

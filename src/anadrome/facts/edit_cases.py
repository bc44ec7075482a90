"""The public editing benchmarks, read as they are: CounterFact (nested or flat), zsRE, MQuAKE and ConflictEdit."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Graph, Query
from anadrome.facts.records import read_lines
from anadrome.facts.requests import Request
from anadrome.facts.rules import Composition, Inverse, Rules
from anadrome.facts.tables import clean
from anadrome.facts.text_files import read_text
from anadrome.facts.wording import Wording
from anadrome.results import RETRACTED, REVERSE, SUCCESS
from anadrome.schemas import parsed

PARAPHRASE, COMPOSED, UNCHANGED = "paraphrase", "composed", "locality"
REVERSE_AS_GIVEN, SAME_SUBJECT = "reverse, in the file's cloze wording", "new name under another relation"
UNSEEN_CLOZES = ("In truth, {}'s * is none other than", "Everyone knows who the * of {} is. It is")
OTHER_RELATIONS = ("The birthplace of {} is", "The occupation of {} is")
NEIGHBOURS = 4


@dataclass(frozen=True)
class Check:
    """One prompt, with its trailing blank, and the answer that is wanted after the edit or is not."""

    role: str
    lead: str
    answers: tuple[str, ...] = ()
    rival: str | None = None
    """The answer that the likelihood score holds against the first."""


@dataclass
class Case:
    requests: list[Request] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    """What holds before the edit."""
    wordings: dict[str, Wording] = field(default_factory=dict)
    unseen: dict[str, tuple[Wording, ...]] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)

    def rewrite(self, subject: str, relation: str, template: str, old: str, new: str) -> None:
        request = Request(Query(clean(subject), relation), (clean(old),), (clean(new),))
        self.wordings[relation] = wording = Wording.cloze(clean(template))
        self.requests.append(request)
        self.facts.append(Fact(*request.query, request.old[0]))
        self.checks.append(Check(SUCCESS, wording.lead(request.query.subject), request.new, request.old[0]))

    def paraphrase(self, prompt: str) -> None:
        request = self.requests[-1]
        self.checks.append(Check(PARAPHRASE, _lead(prompt), request.new, request.old[0]))


def read_cases(path: Path, rules: Sequence[str] = ()) -> list[Case]:
    """`rules` keeps only the ConflictEdit records of those rules."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    lines = path.suffix.lower() == ".jsonl"
    records = [record for _, record in read_lines(path)] if lines else parsed(path, read_text(path), json.loads)
    first = records[0] if isinstance(records, list) and records and isinstance(records[0], dict) else {}
    if (reader := next((reader for key, reader in READERS.items() if key in first), None)) is None:
        raise UserError(f"{path} is not a list of CounterFact, zsRE, MQuAKE or ConflictEdit records.")
    if rules and not (records := [record for record in records if record.get("rule") in rules]):
        raise UserError(f"{path} has no record whose rule is {' or '.join(rules)}. Leave --rule out.")
    cases = []
    for number, record in enumerate(records, 1):
        try:
            cases.append(reader(record))
        except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
            raise UserError(f"{path}, record {number} cannot be read: {type(error).__name__}: {error}.") from None
    return cases


def facts_of_cases(cases: Sequence[Case], name: str) -> FactSet:
    rules = Rules(
        tuple(dict.fromkeys(rule for case in cases for rule in case.rules.inverses)),
        tuple(dict.fromkeys(rule for case in cases for rule in case.rules.compositions)),
    )
    wordings = {relation: (wording,) for case in cases for relation, wording in case.wordings.items()}
    unseen = {relation: own for case in cases for relation, own in case.unseen.items()}
    graph = Graph(fact for case in cases for fact in case.facts)
    return FactSet(graph, wordings=wordings, stated_rules=rules, name=name, unseen_wordings=unseen)


def _lead(prompt: str) -> str:
    return prompt.rstrip() + " "


def _template(prompt: str, subject: str) -> str:
    return prompt if "{}" in prompt else clean(prompt).replace(clean(subject), "{}", 1)


def _nested(record: Mapping[str, Any]) -> Case:
    """CounterFact's own form, and MQuAKE's, which has several rewrites and multi-hop questions."""
    case, rewrites = Case(), record["requested_rewrite"]
    for rewrite in rewrites if isinstance(rewrites, list) else [rewrites]:
        old, new = rewrite["target_true"]["str"], rewrite["target_new"]["str"]
        case.rewrite(rewrite["subject"], rewrite["prompt"], rewrite["prompt"], old, new)
        for prompt in [*record.get("paraphrase_prompts", ()), *filter(None, [rewrite.get("question")])]:
            case.paraphrase(prompt)
    neighbours = record.get("neighborhood_prompts", [])[:NEIGHBOURS]
    case.checks += [Check(UNCHANGED, _lead(prompt), (old,), new) for prompt in neighbours]
    if "new_answer" in record:
        answers = tuple(filter(None, map(clean, [record["new_answer"], *record.get("new_answer_alias", ())])))
        case.checks += [Check(COMPOSED, _lead(prompt), answers, record["answer"]) for prompt in record["questions"]]
    return case


def _flat(record: Mapping[str, Any]) -> Case:
    """EasyEdit's form of CounterFact."""
    case, template, new = Case(), _template(record["prompt"], record["subject"]), record["target_new"]
    case.rewrite(record["subject"], template, template, record["ground_truth"], new)
    for prompt in filter(None, [record.get("rephrase_prompt")]):
        case.paraphrase(prompt)
    for prompt in filter(None, [record.get("locality_prompt")]):
        case.checks.append(Check(UNCHANGED, _lead(prompt), (record["locality_ground_truth"],), new))
    return case


def _zsre(record: Mapping[str, Any]) -> Case:
    """MEND's form. The edit is to the alternative answer, so it is counterfactual."""
    case, template = Case(), _template(record["src"], record["subject"])
    case.rewrite(record["subject"], template, template, record["answers"][0], record["alt"])
    case.paraphrase(record["rephrase"])
    case.checks.append(Check(UNCHANGED, _lead(record["loc"].removeprefix("nq question: ") + "?")))
    return case


def _conflict(record: Mapping[str, Any]) -> Case:
    """The first edit is the counterfactual one. The second contradicts it on purpose, and only lends a bystander."""
    case, edit = Case(), record["edits"][0]
    for triple in record["triples"]:
        about = triple["relation"]
        case.facts.append(Fact(clean(triple["subject"]["label"]), about["label"], clean(triple["object"]["label"])))
        case.wordings[about["label"]] = Wording.cloze(clean(about["prompt"]))
        own = [template.replace("*", about["label"]) for template in UNSEEN_CLOZES]
        case.unseen[about["label"]] = tuple(Wording.cloze(clean(prompt)) for prompt in [about["query"], *own])
    names = [fact.relation for fact in case.facts]
    subject, old, new = (clean(edit[key]["label"]) for key in ("subject", "object", "new_object"))
    relation = edit["relation"]["label"]
    case.rewrite(subject, relation, edit["relation"]["prompt"], old, new)

    def unseen(role: str, query: Query, answer: str, rival: str | None = None) -> Iterator[Check]:
        return (Check(role, wording.lead(query.subject), (answer,), rival) for wording in case.unseen[query.relation])

    case.checks += unseen(PARAPHRASE, Query(subject, relation), new, old)
    if record["type"] == "reverse":
        case.rules = Rules((Inverse(names[0], (names[1],)),))
        case.checks += unseen(REVERSE, Query(new, names[1]), subject)
        case.checks.append(Check(REVERSE_AS_GIVEN, case.wordings[names[1]].lead(new), (subject,)))
        case.checks.append(Check(RETRACTED, case.wordings[names[1]].lead(old), (subject,)))
    else:
        case.rules = Rules(compositions=(Composition(names[0], names[1], names[2]),))
        case.checks += unseen(COMPOSED, case.facts[2].query, new, old)
    bystander = clean(record["edits"][1]["new_object"]["label"])
    leads = [case.wordings[name].lead(bystander) for name in dict.fromkeys(names)]
    leads += [Wording.cloze(template).lead(bystander) for template in OTHER_RELATIONS]
    case.checks += [Check(UNCHANGED, lead) for lead in leads]
    case.checks += [Check(SAME_SUBJECT, Wording.cloze(template).lead(subject), (new,)) for template in OTHER_RELATIONS]
    return case


READERS: dict[str, Callable[[Mapping[str, Any]], Case]] = {
    "requested_rewrite": _nested,
    "target_new": _flat,
    "alt": _zsre,
    "triples": _conflict,
}

"""Greedy exact match, from the questions' text to their marks, against batched `generate`."""

import re
from collections.abc import Iterator

import anadrome
from anadrome import LanguageModel
from anadrome.evaluation.matching import Question, match, pose
from anadrome.facts.splits import sample_queries
from benchmarks.contest import Contest, Side, agreed
from benchmarks.plain import generated, leave_allocator_alone, trained_model
from benchmarks.side import Rounds, timed

QUERIES, PRETRAINED = 2000, "EleutherAI/pythia-70m"


def contests() -> Iterator[Contest]:
    for name, work, model, batch, rounds in (
        ("eval", "2,000 family queries, 4 layers of width 64", trained_model(), 500, 9),
        ("eval, pretrained", "2,000 world and family queries after 4 examples, pythia-70m", PRETRAINED, 64, 3),
    ):
        yield Contest(name, work, Side.of(ours, model), "batched generate", Side.of(peer, model, batch), _agree, rounds)


def _questions(lm: LanguageModel) -> list[Question]:
    """A pretrained model is asked as `anadrome eval` asks it, after examples."""
    sets = [lm.facts] if lm.facts else [lm.worded(anadrome.load_facts(n)).with_shots(4) for n in ("world", "family")]
    return [Question.about(query, facts) for facts in sets for query in sample_queries(facts.whole, QUERIES)][:QUERIES]


def ours(model: str) -> Rounds:
    lm = anadrome.load(model)
    questions = _questions(lm)
    return timed(lambda: [answer is not None for answer in match(lm, pose(lm, questions))])


def peer(model: str, batch: int) -> Rounds:
    leave_allocator_alone()
    lm = anadrome.load(model)
    questions = _questions(lm)
    answers = [f" {answer}." for question in questions for answer in question.answers]
    longest = max(map(len, lm.tokenizer([a[lm.from_scratch :] for a in answers], add_special_tokens=False).input_ids))

    def is_right(said: str, answer: str) -> bool:
        return said.startswith(answer) and bool(re.match(r"\." if lm.from_scratch else r"\W", said[len(answer) :]))

    def marks() -> list[bool]:
        texts = generated(lm, [question.lead.rstrip() for question in questions], longest, batch)
        return [any(is_right(said, a) for a in q.answers) for said, q in zip(texts, questions, strict=True)]

    return timed(marks)


def _agree(mine: list[bool], theirs: list[bool]) -> str:
    different = sum(one != other for one, other in zip(mine, theirs, strict=True))
    return agreed(different <= 2, f"{sum(mine):,} and {sum(theirs):,} right; {different} marks differ")

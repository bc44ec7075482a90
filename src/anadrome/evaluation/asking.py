"""A model's likeliest answers to one query."""

import math
from collections import defaultdict

from anadrome.errors import unknown
from anadrome.evaluation.matching import SHOWN_TOKENS, Question, continuation, ends_sentence, pose
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Graph, Query
from anadrome.lm.decoding import most_probable
from anadrome.lm.encoding import Tokens
from anadrome.lm.filling import LENGTHS, fillings
from anadrome.lm.model import LanguageModel
from anadrome.progress import say
from anadrome.results import Answer, Answers


def check_known(lm: LanguageModel, query: Query) -> None:
    """A model trained from scratch knows only its own relations. A new subject is allowed, with a warning."""
    if lm.from_scratch and lm.facts:
        graph = lm.facts.whole
        if query.relation not in graph.relations:
            raise unknown("relation", query.relation, graph.relations)
        if query.subject not in graph.touching:
            say(f"{unknown('entity', query.subject, graph.entities)} The model was not trained on this one.")


def top_answers(lm: LanguageModel, subject: str, relation: str, count: int) -> Answers:
    query = Query(subject, relation)
    check_known(lm, query)
    question = Question.about(query, lm.worded(FactSet(Graph([Fact(*query, "x")]))))
    prompt = pose(lm, [question])[0].prompt
    with lm.evaluating():
        if lm.tries_lengths:
            found = fillings(lm, [prompt], [LENGTHS], keep=count)[0]
        elif lm.card and lm.facts and not lm.short_answers:
            found = _sentence_ends(lm, prompt, relation, count)
        else:
            found = _next_words(lm, prompt, count)
    totals: dict[str, float] = defaultdict(float)
    for tokens, log_probability in found:
        text = continuation(lm, prompt, tokens).strip()
        totals[text.removesuffix(question.ending.strip()).strip() or text] += math.exp(log_probability)
    return Answers(question.shown, [Answer(*pair) for pair in sorted(totals.items(), key=lambda pair: -pair[1])])


def _sentence_ends(lm: LanguageModel, prompt: Tokens, relation: str, count: int) -> list[tuple[Tokens, float]]:
    names = sorted(lm.facts.whole.objects.get(relation, []) if lm.facts else [], key=len)[-50:]
    limit = max([SHOWN_TOKENS, *(len(text.tokens) + 2 for text in lm.encode(names))])
    return most_probable(lm, prompt, count, lambda tokens: len(tokens) >= limit or ends_sentence(lm, tokens))


def _next_words(lm: LanguageModel, prompt: Tokens, count: int) -> list[tuple[Tokens, float]]:
    """A model that never learnt to stop after an answer gives one word."""
    words = []
    for tokens, total in most_probable(lm, prompt, count, lambda _: True):
        for _ in range(SHOWN_TOKENS):
            ((more, step),) = most_probable(lm, prompt + tokens, 1, lambda _: True)
            if not continuation(lm, prompt + tokens, more)[:1].isalnum():
                break
            tokens, total = tokens + more, total + step
        words.append((tokens, total))
    return words

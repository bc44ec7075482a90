"""A model's likeliest answers to one query."""

import math
from collections import defaultdict

from anadrome.errors import unknown
from anadrome.evaluation.matching import SHOWN_TOKENS, Question, continuation, ends_sentence, pose
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Graph, Query
from anadrome.lm.decoding import most_probable
from anadrome.lm.model import LanguageModel, Tokens
from anadrome.progress import say
from anadrome.results import Answer, Answers

OPEN_ENDED_TOKENS = 6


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
    names = lm.facts.whole.objects.get(relation, []) if lm.facts else []
    longest = max(map(len, (text.tokens for text in lm.encode(sorted(names, key=len)[-50:]))), default=0)
    limit = max(SHOWN_TOKENS, longest + 2) if lm.from_scratch else max(OPEN_ENDED_TOKENS, longest + 2)

    def finished(tokens: Tokens) -> bool:
        return len(tokens) >= limit or ends_sentence(lm, tokens)

    totals: dict[str, float] = defaultdict(float)
    with lm.evaluating():
        for tokens, log_probability in most_probable(lm, prompt, count, finished):
            text = continuation(lm, prompt, tokens).strip().removesuffix(question.ending.strip()).strip()
            totals[text] += math.exp(log_probability)
    return Answers(question.lead.strip(), [Answer(*pair) for pair in sorted(totals.items(), key=lambda pair: -pair[1])])

"""Exact match: which of some known answers, if any, greedy decoding gives."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Query
from anadrome.facts.wording import Wording
from anadrome.lm.decoding import greedy
from anadrome.lm.encoding import Tokens, shared_length
from anadrome.lm.filling import could_fill, fillings, lengths_to_try
from anadrome.lm.model import LanguageModel

HALF_A_CHARACTER = "\ufffd"
SPARE_TOKENS = 8
SHOWN_TOKENS = 24


@dataclass(frozen=True)
class Question:
    lead: str
    """The text before the answer, with its trailing blank."""
    answers: Sequence[str]
    ending: str = "."
    examples: int = 0
    """How many characters of the lead are examples."""
    meanings: Mapping[str, str] = field(default_factory=dict)
    """The entity that each alias among the answers stands for."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The answers that are not written as they are named."""

    @classmethod
    def worded(cls, wording: Wording, subject: str, answers: Sequence[str], examples: int = 0) -> "Question":
        spellings = {name: spelt for name in answers if (spelt := wording.spell(subject, name)) != name}
        return cls(wording.lead(subject), answers, wording.ending, examples, spellings=spellings)

    @classmethod
    def about(
        cls, query: Query, facts: FactSet, answers: Sequence[str] | None = None, wording: Wording | None = None
    ) -> "Question":
        wording = wording or facts.wording(query.relation)
        known = facts.whole.answers(*query) if answers is None else answers
        asking = facts.asking(query, wording)
        return cls.worded(asking, query.subject, known, len(asking.before) - len(wording.before))

    def with_aliases(self, facts: FactSet) -> "Question":
        meanings = {alias: name for name in self.answers for alias in facts.aliases.get(name, ())}
        meanings = {alias: name for alias, name in meanings.items() if alias not in self.answers}
        return replace(self, answers=[*self.answers, *meanings], meanings=meanings) if meanings else self

    @property
    def written(self) -> Sequence[str]:
        return [self.spellings.get(name, name) for name in self.answers] if self.spellings else self.answers

    @property
    def shown(self) -> str:
        return " ".join(self.lead[self.examples :].split())


@dataclass(frozen=True)
class Posed:
    """A question in tokens."""

    question: Question
    prompt: Tokens
    answers: list[Tokens]
    closed: bool
    """A model trained from scratch must give the ending, so its answers include it. Any other must end the word."""


def pose(lm: LanguageModel, questions: Sequence[Question], ended: bool = False) -> list[Posed]:
    """`ended` gives a pretrained model's answers their ending too."""
    encoded = iter(lm.encode([q.lead + answer + q.ending for q in questions for answer in q.written]))
    posed = []
    for question in questions:
        start = len(question.lead)
        texts = [next(encoded) for _ in question.answers]
        spans = [text.locate((start, start + len(a))) for text, a in zip(texts, question.written, strict=True)]
        leads = [text.tokens[:at] for text, (at, _) in zip(texts, spans, strict=True)]
        prompt = leads[0][: shared_length(leads)]
        closed = lm.from_scratch and bool(question.ending) and not lm.tries_lengths
        ends = [None if closed or (ended and not lm.tries_lengths) else end for _, end in spans]
        answers = [text.tokens[len(prompt) : end] for text, end in zip(texts, ends, strict=True)]
        posed.append(Posed(question, prompt, answers, closed))
    return posed


def match(lm: LanguageModel, posed: Sequence[Posed], likely: Sequence[int] | None = None) -> list[str | None]:
    """The answer that the model gives to each question, or None. Decoding stops once no answer is possible.

    It is faster to say how many of each question's first answers are `likely`.
    """
    judges = [_Judge(lm, item) for item in posed]
    if lm.tries_lengths:
        possible = could_fill(lm, [item.prompt for item in posed], [item.answers for item in posed])
        filled = iter(_filled(lm, list(compress(posed, possible))))
        return [
            judge.verdict(next(filled), whole=True) if can else None
            for judge, can in zip(judges, possible, strict=True)
        ]
    # An answer without an ending needs one token more, to show that the word has ended.
    drafts = [[tokens + (0,) * (not item.closed) for tokens in item.answers] for item in posed]
    generated = greedy(lm, [p.prompt for p in posed], drafts, lambda index, said: judges[index].settled(said), likely)
    return [judge.verdict(tokens) for judge, tokens in zip(judges, generated, strict=True)]


def generate(lm: LanguageModel, posed: Sequence[Posed]) -> list[str]:
    """What the model says, up to the end of its sentence, for people to read."""
    prompts = [item.prompt for item in posed]
    # A short answer has no stop, so it would run on into the next sentence.
    limits = [max(1 if lm.short_answers else SHOWN_TOKENS, *map(len, item.answers)) for item in posed]

    def finished(index: int, tokens: Tokens) -> bool:
        within_answer = any(answer[: len(tokens)] == tokens != answer for answer in posed[index].answers)
        return len(tokens) >= limits[index] or (ends_sentence(lm, tokens) and not within_answer)

    generated = _filled(lm, posed) if lm.tries_lengths else greedy(lm, prompts, [p.answers for p in posed], finished)
    return [continuation(lm, prompt, tokens).strip() for prompt, tokens in zip(prompts, generated, strict=True)]


def _filled(lm: LanguageModel, posed: Sequence[Posed]) -> list[Tokens]:
    found = fillings(lm, [item.prompt for item in posed], [lengths_to_try(item.answers) for item in posed])
    return [best[0][0] for best in found]


def ends_sentence(lm: LanguageModel, tokens: Tokens) -> bool:
    last = lm.decode(tokens[-1:])
    return tokens[-1] in lm.tokenizer.all_special_ids or last.strip() in (".", "!", "?", "。") or "\n" in last


def continuation(lm: LanguageModel, prompt: Tokens, tokens: Tokens) -> str:
    """Decoded in context, since a token's text can depend on what stands before it."""
    return lm.decode(prompt + tokens)[len(lm.decode(prompt)) :]


class _Judge:
    """Compares text, so another tokenisation of the right answer counts too. The usual one needs no decoding."""

    def __init__(self, lm: LanguageModel, posed: Posed) -> None:
        self.lm, self.posed = lm, posed
        self._texts: list[str] = []

    @property
    def texts(self) -> list[str]:
        self._texts = self._texts or [self.lm.decode(self.posed.prompt + tokens) for tokens in self.posed.answers]
        return self._texts

    def settled(self, tokens: Tokens) -> bool:
        if self.posed.closed and tokens in self.posed.answers:
            return True
        for answer in self.posed.answers:
            if answer[: len(tokens)] == tokens:
                return False
        if len(tokens) > 4 * max(map(len, self.posed.question.answers)) + SPARE_TOKENS:
            return True
        said = self.lm.decode(self.posed.prompt + tokens)
        if self.posed.closed and self.verdict(tokens) is not None:
            return True
        return not any(text.startswith(said.rstrip(HALF_A_CHARACTER)) for text in self.texts)

    def verdict(self, tokens: Tokens, whole: bool = False) -> str | None:
        """If `tokens` are a `whole` answer, nothing may follow the name."""
        name = self._spoken(tokens, whole)
        return name and self.posed.question.meanings.get(name, name)

    def _spoken(self, tokens: Tokens, whole: bool) -> str | None:
        answers = self.posed.question.answers
        if self.posed.closed and tokens in self.posed.answers:
            return answers[self.posed.answers.index(tokens)]
        said = self.lm.decode(self.posed.prompt + tokens)
        if whole:
            fits = [said == text for text in self.texts]
        elif self.posed.closed:
            # The last token must be the stop itself: the "St." of "St. John" does not end the answer "St".
            fits = [
                said == text and tokens[-1] == own[-1] for text, own in zip(self.texts, self.posed.answers, strict=True)
            ]
        else:
            fits = [said.startswith(text) and _is_boundary(said[len(text) : len(text) + 1]) for text in self.texts]
        # Two names that the tokenizer cannot spell look alike, so neither can be confirmed.
        unknown = self.lm.tokenizer.unk_token_id
        found = [a for a, fit, own in zip(answers, fits, self.posed.answers, strict=True) if fit and unknown not in own]
        return max(found, key=len, default=None)


def _is_boundary(character: str) -> bool:
    return bool(character) and character != "_" and unicodedata.category(character)[0] not in "LMN"

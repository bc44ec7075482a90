"""How a fact is put into words. A wording is a sentence with `{subject}` and then `{object}` in it."""

import re
from dataclasses import dataclass, replace
from itertools import groupby

from anadrome.errors import UserError
from anadrome.facts.graph import Fact

SUBJECT, OBJECT = "{subject}", "{object}"
TURN = "\x1e"
"""Where a user's turn ends and a chat model's begins. Python counts it as a blank, so no name holds one."""
Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Text:
    """A sentence. Where it states a known fact, the spans give the characters of that fact's entities."""

    text: str
    fact: Fact | None = None
    subject: Span | None = None
    object: Span | None = None


@dataclass(frozen=True, slots=True)
class Wording:
    """The words around the two entities. They are never parsed again, so any name is safe inside."""

    before: str
    between: str
    after: str
    """Empty only for a prompt and its completion, which are whole texts and not names."""

    @classmethod
    def parse(cls, template: str, first: str = SUBJECT, second: str = OBJECT) -> "Wording":
        before, _, rest = template.partition(first)
        between, found, after = rest.partition(second)
        if not found or template.count(first) != 1 or template.count(second) != 1:
            raise UserError(f"The wording {template!r} needs {first} once and, after it, {second} once.")
        return cls(before, between, after or ".")

    @classmethod
    def terse(cls, relation: str) -> "Wording":
        """Kim et al.'s form, for models trained from scratch."""
        return cls("", f" {relation} ", ".")

    @classmethod
    def cloze(cls, template: str) -> "Wording":
        """From the form that public benchmarks use: `{}` for the subject, and the answer left off the end."""
        if template.count("{}") != 1:
            raise ValueError(f"the prompt {template!r} does not hold its subject once")
        before, _, between = template.partition("{}")
        return cls(before, between.rstrip() + " ", ".")

    def __str__(self) -> str:
        return f"{self.before}{SUBJECT}{self.between}{OBJECT}{self.after}"

    def as_chat(self) -> "Wording":
        """The user says all that stands before the answer, and the model replies with the rest."""
        return replace(self, between=self.between.rstrip() + TURN)

    @property
    def ending(self) -> str:
        """What is written after the answer."""
        return self.after

    def lead(self, subject: str) -> str:
        """All that stands before the answer, with its trailing blank."""
        return self.before + subject + self.between

    def spell(self, subject: str, answer: str) -> str:
        """How an answer about `subject` is written."""
        return answer

    def state(self, fact: Fact) -> Text:
        lead, answer = self.lead(fact.subject), self.spell(fact.subject, fact.object)
        subject = (len(self.before), len(self.before) + len(fact.subject)) if self.after else _name_in(fact.subject)
        return Text(lead + answer + self.ending, fact, subject, (len(lead), len(lead) + len(answer)))


VERBATIM = Wording("", "", "")


def _name_in(prompt: str) -> Span:
    """The longest run of capitalised words, or else the whole prompt. A first word alone is no sign of a name."""
    pieces = list(re.finditer(r"\w+(?:-\w+)*|[^\w\s]", prompt))
    runs = [list(run) for named, run in groupby(pieces, lambda piece: piece[0][0].isupper()) if named]
    names = [(run[0].start(), run[-1].end()) for run in runs if len(run) > 1 or run[0] is not pieces[0]]
    return max(names, key=lambda span: span[1] - span[0], default=(0, len(prompt.rstrip())))

"""How a fact is put into words. A wording is a sentence with `{subject}` and then `{object}` in it."""

from dataclasses import dataclass

from anadrome.errors import UserError
from anadrome.facts.graph import Fact

SUBJECT, OBJECT = "{subject}", "{object}"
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

    @classmethod
    def parse(cls, template: str) -> "Wording":
        before, _, rest = template.partition(SUBJECT)
        between, found, after = rest.partition(OBJECT)
        if not found or template.count(SUBJECT) != 1 or template.count(OBJECT) != 1:
            raise UserError(f"The wording {template!r} needs {SUBJECT} once and, after it, {OBJECT} once.")
        return cls(before, between, after or ".")

    @classmethod
    def terse(cls, relation: str) -> "Wording":
        """Kim et al.'s form, for models trained from scratch."""
        return cls("", f" {relation} ", ".")

    @classmethod
    def english(cls, relation: str) -> "Wording":
        """A guess at plain English, for pretrained models."""
        return cls(f"The {relation.replace('_', ' ')} of ", " is ", ".")

    def __str__(self) -> str:
        return f"{self.before}{SUBJECT}{self.between}{OBJECT}{self.after}"

    def lead(self, subject: str) -> str:
        """All that stands before the answer, with its trailing blank."""
        return self.before + subject + self.between

    def state(self, fact: Fact) -> Text:
        lead = self.lead(fact.subject)
        subject = len(self.before), len(self.before) + len(fact.subject)
        return Text(lead + fact.object + self.after, fact, subject, (len(lead), len(lead) + len(fact.object)))

"""Two wordings that leave the family name out of the answer.

With short answers a fact is "Emily Scott Wall husband Guy". The compact wording has "Scott Wall Emily husband Guy", so
that a document needs the family name only once. A name is a first name of one word, then a family name, which may be
empty. Since every answer is one word, no full stop is needed to end it.
"""

from dataclasses import replace

from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.wording import Text, Wording


def family_name(name: str) -> str:
    return name.partition(" ")[2]


def family_first(name: str) -> str:
    first, _, family = name.partition(" ")
    return f"{family} {first}".lstrip()


class Short(Wording):
    __slots__ = ()

    @property
    def ending(self) -> str:
        return ""

    def spell(self, subject: str, answer: str) -> str:
        """One from another family, as an edit may bring in, keeps its whole name."""
        return answer.partition(" ")[0] if family_name(answer) == family_name(subject) else answer


class Compact(Short):
    __slots__ = ()

    def lead(self, subject: str) -> str:
        return super().lead(family_first(subject))


def shortened(facts: FactSet, compact: bool) -> FactSet:
    """The facts in one of the two wordings alone."""
    kind = Compact if compact else Short
    wordings = {name: (kind("", f" {name} ", "."),) for name in [*facts.wordings, *facts.whole.relations]}
    return replace(facts, wordings=wordings, unseen_wordings={}, documents=())


def check_one_family_a_fact(facts: FactSet) -> None:
    if mixed := next((fact for fact in facts.whole if family_name(fact.subject) != family_name(fact.object)), None):
        raise UserError(
            f"Short answers need the two names of each fact to differ in their first word alone, and {tuple(mixed)} "
            "has others. Train a new model without --short-answers and --compact."
        )


def without_family(text: Text) -> str:
    """A compact sentence as it stands after another of its family."""
    assert text.fact
    return " " + text.text.removeprefix(family_name(text.fact.subject)).lstrip()

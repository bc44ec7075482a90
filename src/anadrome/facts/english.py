"""Guesses at plain English for a relation that has only a name, such as `capital`, `bornIn` or `works_for`."""

import re

from anadrome.facts.wording import Wording

PREPOSITIONS = frozenset("about as at by for from in into of on to under with".split())  # noqa: SIM905
VERBS = frozenset("is was has had can".split())  # noqa: SIM905
PAST = frozenset("born built made founded written discovered invented buried educated".split())  # noqa: SIM905
INTRANSITIVE = frozenset("died lived worked studied played".split())  # noqa: SIM905
REVERSED = ", reversed"
"""Ends the name of an inverse that the facts do not state."""
NOUN_FORMS = (
    ("", "'s * is "), ("Name the * of ", ": "), ("Which * does ", " have? "), ("", " has a *, namely "),
    ("We know that the * of ", " was "), ("As for ", ", the * is "), ("Do you know the * of ", "? "),
)  # fmt: skip
VERB_FORMS = (("We know that ", " * "), ("", ", they say, * "), ("As for ", ", it * "))
REVERSE_FORMS = (("We know that ", " was the * of "), ("Whose * is ", "? "), ("The one whose * is ", " is "))
REVERSE_VERB_FORMS = (("Who or what * ", "? "), ("Name one that * ", ": "))


def forward_guess(relation: str) -> Wording:
    noun, verb = _read(relation)
    return Wording(f"The {noun} of ", " is ", ".") if noun else Wording("", f" {verb} ", ".")


def reverse_guess(relation: str) -> Wording:
    """Its subject is the fact's object."""
    noun, verb = _read(relation)
    return Wording("", f" is the {noun} of ", ".") if noun else Wording(f"One that {verb} ", " is ", ".")


def paraphrases(relation: str) -> list[Wording]:
    """Other ways to ask, for an editor that should not tie a fact to one sentence. A template has none."""
    if relation.count("{}") == 1:
        return []
    noun, verb = _read(relation.removesuffix(REVERSED))
    forms: tuple[tuple[str, str], ...]
    if relation.endswith(REVERSED):
        forms = REVERSE_FORMS if noun else REVERSE_VERB_FORMS
    else:
        forms = NOUN_FORMS if noun else VERB_FORMS
    words = noun or verb
    return [Wording(before.replace("*", words), between.replace("*", words), ".") for before, between in forms]


def _read(relation: str) -> tuple[str, str]:
    """The relation as a noun, or else as a verb phrase."""
    last = re.split(r"[/#:]", relation.rstrip("/"))[-1]
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", last).split() or [relation]
    words = [word if word.isupper() else word.lower() for word in words]
    first, phrase = words[0], " ".join(words)
    if first == "has" and len(words) > 1:
        return " ".join(words[1:]), ""
    if first in VERBS or first in INTRANSITIVE or (first.endswith("s") and words[-1] in PREPOSITIONS - {"of"}):
        return "", phrase
    if words[-1] not in PREPOSITIONS:
        return phrase, ""
    return "", ("was " if first in PAST else "is a " if words[-1] == "of" else "is ") + phrase

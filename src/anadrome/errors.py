"""The one exception that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in a user's input. The message names the cause and the cure."""


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a misspelt name, with its nearest match or else a few choices."""
    choices = list(known)
    if nearest := get_close_matches(name, choices, n=1):
        return UserError(f"Unknown {what} {name!r}. Did you mean {nearest[0]!r}?")
    listed = ", ".join(choices[:12]) + (", ..." if len(choices) > 12 else "")
    return UserError(f"Unknown {what} {name!r}. Choose from: {listed}.")

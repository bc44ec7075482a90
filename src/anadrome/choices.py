"""A built-in objective or editor by name, or a user's own as it is."""

import inspect
from collections.abc import Mapping
from typing import Any, TypeVar

from anadrome.errors import UserError, unknown

T = TypeVar("T")


def choose(what: str, given: str | T, kinds: Mapping[str, type[T]], settings: Mapping[str, Any]) -> T:
    """The `settings` that are not None go to the one that is named, which must take them all."""
    settings = {name: value for name, value in settings.items() if value is not None}
    if isinstance(given, str) and given not in kinds:
        raise unknown(what, given, kinds)
    for name in settings:
        takers = [key for key, kind in kinds.items() if name in inspect.signature(kind).parameters]
        if given not in takers:
            option = name.replace("_", "-")
            raise UserError(f"--{option} is a setting of {' and '.join(takers)}. Name one with --{what}.")
    return kinds[given](**settings) if isinstance(given, str) else given

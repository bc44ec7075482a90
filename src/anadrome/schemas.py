"""Turning a parsed file into a typed value, or into one message that says what is wrong with it."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from anadrome.errors import UserError, unknown
from anadrome.results import FORMAT_VERSION

T = TypeVar("T")


def parsed(path: Path, text: str, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        raise UserError(f"{path} cannot be read: {error}.") from None


def validated(kind: type[T], data: Any, source: Path | str) -> T:
    adapter = TypeAdapter(kind)
    try:
        return adapter.validate_python(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise unknown(f"key in {source}:", str(error["loc"][-1]), _keys(adapter.json_schema())) from None
        raise UserError(f"{source}, at {'.'.join(map(str, error['loc'])) or 'the top'}: {error['msg']}.") from None


def _keys(schema: dict[str, Any]) -> Iterator[str]:
    for part in (schema, *schema.get("$defs", {}).values()):
        yield from part.get("properties", {})


def read_versioned(kind: type[T], path: Path) -> T:
    """A JSON file that anadrome wrote, unless a later version did."""
    data = parsed(path, path.read_text(encoding="utf-8"), json.loads)
    version = data.get("format_version") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path} has no format_version, so anadrome did not write it.")
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}, from a later anadrome. Upgrade anadrome to read it.")
    return validated(kind, data, path)

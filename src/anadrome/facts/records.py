"""Facts that come as records: the objects of a JSON Lines file, or the rows of a DataFrame."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from anadrome.errors import UserError
from anadrome.facts.factset import FactSet
from anadrome.facts.tables import clean, facts_of, role_of
from anadrome.facts.text_files import open_lines

Record = tuple[int, Mapping[str, Any]]
ALIASES = "aliases"


def read_lines(path: Path) -> Iterator[Record]:
    """Each line's number and object."""
    for number, line in enumerate(open_lines(path), 1):
        if not line.strip():
            continue
        try:
            # A number keeps its spelling, so that 1.50 is not asked for as 1.5.
            record = json.loads(line, parse_int=str, parse_float=str)
        except ValueError as error:
            reason = getattr(error, "msg", error)
            raise UserError(f"{path}, line {number} is not JSON: {reason}. Put one object on each line.") from None
        if not isinstance(record, dict):
            raise UserError(f"{path}, line {number} is not a JSON object. Put one object on each line.")
        yield number, record


def write_lines(records: Iterable[Mapping[str, str]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def facts_of_records(records: Iterable[Record], source: str, columns: str | None = None) -> FactSet:
    """Keys are read as a table's header is. A list of objects gives a fact for each."""
    rows: list[tuple[int, list[str]]] = []
    aliases: dict[str, dict[str, None]] = {}
    keys: list[str] = []
    for number, record in records:
        keys = keys or _keys(list(record), source, columns)
        subject, relation, objects = (record.get(key) for key in keys)
        for answer in objects if isinstance(objects, list) else [objects]:
            cells = subject, relation, answer
            if any(isinstance(cell, dict | list) for cell in cells):
                raise UserError(f"{source}, line {number}: a name must be text, and not a list or an object.")
            rows.append((number, ["" if cell is None else str(cell) for cell in cells]))
            others = record.get(ALIASES) or ()
            for other in [others] if isinstance(others, str) else others:
                aliases.setdefault(clean(str(answer)), {})[clean(str(other))] = None
    graph = facts_of([(0, ["subject", "relation", "object"]), *rows], source)
    return FactSet(graph, name=Path(source).stem, aliases={name: tuple(filter(None, o)) for name, o in aliases.items()})


def _keys(keys: list[str], source: str, columns: str | None) -> list[str]:
    """The keys of the subject, the relation and the object."""
    roles = [role_of(name) for name in (map(str, keys) if columns is None else columns.split(","))]
    if columns is None and len(keys) == 3 and roles[0] != "object" and roles[2] != "subject" and roles[1] != "object":
        roles = roles if None not in roles or roles[0] == "relation" else ["subject", "relation", "object"]
    wanted = "subject", "relation", "object"
    if len(roles) > len(keys) or any(roles.count(role) != 1 for role in wanted):
        raise UserError(
            f"{source}: cannot tell subject, relation and object among {', '.join(map(str, keys))}. Use those names, "
            "or give the roles in order with --columns, and _ for one to skip."
        )
    return [keys[roles.index(role)] for role in wanted]

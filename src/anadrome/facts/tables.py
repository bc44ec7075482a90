"""What a table of facts means: which row is its header, and which column is which."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

import clevercsv

from anadrome.bulk import in_bulk
from anadrome.errors import UserError
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.text_files import MAX_LINES, open_lines

Row = tuple[int, Sequence[str]]
ROLES = {
    "subject": {"subject", "subjects", "subj", "s", "head", "h", "source", "entity", "entity1", "from"},
    "relation": {"relation", "relations", "rel", "r", "predicate", "p", "property", "relationship"},
    "object": {"object", "objects", "obj", "o", "tail", "t", "target", "answer", "value", "entity2", "to"},
}
MAX_NAME = 1_000
TITLE_ROWS = 20
REMARKS = "#", "```"
CONTROL = re.compile("[\x00-\x1f\x7f]")
FILL = "Fill it, or delete the row. A title needs a header below it, or # before it."
QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def clean(name: str) -> str:
    """One spelling for names that look the same: composed accents, and single blanks."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def read_table(path: Path, columns: str | None = None) -> Graph:
    return facts_of(_rows(path), str(path), columns)


@in_bulk()
def read_own_table(path: Path) -> Graph:
    """A file from `write_table`, in which no row is a header or a comment whatever it says."""
    cleaned = cache(clean)
    return Graph(Fact(*map(cleaned, cells)) for _, cells in _rows(path))


def write_table(graph: Graph) -> str:
    def cell(name: str) -> str:
        return '"' + name.replace('"', '""') + '"' if QUOTED.fullmatch(name) else name

    return "".join("\t".join(map(cell, fact)) + "\n" for fact in graph)


def _rows(path: Path) -> Iterator[Row]:
    lines = open_lines(path)
    sample = [line for line in islice(lines, 200) if line.strip()]
    lines.seek(0)
    if 2 * sum("\t" in line for line in sample) >= len(sample):
        # Raw tab-separated files leave quotes as they are, so only a cell quoted from end to end is unquoted.
        for number, line in enumerate(lines, 1):
            cells = line.split("\t")
            yield number, [_unquote(cell.strip()) for cell in cells] if '"' in line else cells
        return
    dialect = clevercsv.Detector().detect("".join(sample), delimiters=[",", ";", "|"])
    reader = csv.reader(lines, delimiter=(dialect and dialect.delimiter) or ",", skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Look for a quote that is never closed.") from None


def _unquote(cell: str) -> str:
    return match[1].replace('""', '"') if (match := QUOTED.fullmatch(cell)) else cell


@in_bulk()
def facts_of(rows: Iterable[Row], source: str, columns: str | None = None) -> Graph:
    """The facts in numbered rows of cells."""
    # A name stands in many rows, which then share one string.
    cleaned = cache(clean)
    filled = ((n, cells) for n, row in rows if any(cells := list(map(cleaned, row))) and not _is_remark(cells))
    top = list(islice(filled, TITLE_ROWS))
    header, order, width = _layout([cells for _, cells in top], source, columns)
    facts, last, pick = [], max(order), itemgetter(*order)
    for number, cells in chain(top[0 if header is None else header + 1 :], filled):
        if len(cells) <= last or any(cells[width:]):
            raise UserError(
                f"{source}, line {number}: expected {width} columns and found {len(cells)}. Separate subject, "
                "relation and object by tabs or commas, quote names that hold the separator, and name any other "
                "columns in a header or with --columns."
            )
        fact = Fact._make(pick(cells))
        if not all(fact):
            raise UserError(f"{source}, line {number}: the {Fact._fields[fact.index('')]} is empty. {FILL}")
        if max(map(len, fact)) > MAX_NAME:
            raise UserError(f"{source}, line {number}: a name is over the limit of {MAX_NAME:,} characters.")
        if control := CONTROL.search("".join(fact)):
            raise UserError(f"{source}, line {number}: a name holds the control character {control[0]!r}. Delete it.")
        if header is None or cells != top[header][1]:
            facts.append(fact)
        if len(facts) > MAX_LINES:
            raise UserError(f"{source} is over the limit of {MAX_LINES:,} facts. Give a part of it.")
    if header is None and columns is None:
        _check_order(facts, source)
    return Graph(facts)


def _is_remark(cells: list[str]) -> bool:
    return cells[0].startswith(REMARKS) and not any(cells[1:])


def role_of(cell: str) -> str | None:
    word = re.sub(r"[\W_]|(?<=.)(name|label)$", "", cell.lower())
    return next((role for role, names in ROLES.items() if word in names), None)


def _layout(top: list[list[str]], source: str, columns: str | None) -> tuple[int | None, list[int], int]:
    """The header's place among the top rows, the columns of subject, relation and object, and the row's width."""
    header = next((index for index, cells in enumerate(top) if _is_header(cells, top[:index])), None)
    margin = min((next(index for index, cell in enumerate(cells) if cell) for cells in top), default=0)
    # A sheet may start in a later column than its first.
    names = ["_"] * margin * any(any(cells[3:]) for cells in top) + list(ROLES) if header is None else top[header]
    if columns is not None:
        names = [name.strip() for name in columns.split(",")]
    if header is not None and len(names) == 3 and role_of(names[0]) != "object" and role_of(names[2]) != "subject":
        names = list(ROLES) if role_of(names[1]) == "relation" else names
    order = []
    for role in ROLES:
        found = [index for index, name in enumerate(names) if name.lower() == role]
        found = found or [index for index, name in enumerate(names) if role_of(name) == role]
        if len(found) != 1:
            raise UserError(
                f"{source}: cannot tell which of the columns {', '.join(names)} is the {role}. "
                "Give their roles with --columns, such as subject,relation,object, and _ for one to skip."
            )
        order.append(found[0])
    return header, order, len(names)


def _is_header(cells: list[str], above: list[list[str]]) -> bool:
    """The first full row, if it names all three roles or has the word "relation" or "predicate" in its middle."""
    first = all(sum(map(bool, row)) < 3 for row in above)
    named = any(cell.lower() in ("relation", "predicate") for cell in cells[1:-1])
    return first and (set(map(role_of, cells)) >= set(ROLES) or named)


def _check_order(facts: list[Fact], source: str) -> None:
    subjects, relations, objects = (len({fact[column] for fact in facts}) for column in range(3))
    if relations > max(20, 2 * min(subjects, objects)):
        guess = "relation,subject,object" if subjects < objects else "subject,object,relation"
        raise UserError(
            f"{source} has {subjects:,} subjects, {relations:,} relations and {objects:,} objects, so its columns "
            f"look out of order. Give --columns {guess}, or --columns subject,relation,object if they are right."
        )

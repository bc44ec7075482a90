"""What all results share: each shows itself as tables in a notebook or a terminal, and as JSON."""

import html
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

FORMAT_VERSION = 1
ALL = "all"
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != ord("\n")}


def printable(text: str) -> str:
    """A terminal would obey the control characters that a file or a model's output may hold."""
    return text.translate(_CONTROLS)


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def plain_data(value: Any) -> Any:
    """`value` as JSON's types, without the fields that hold live objects."""
    if is_dataclass(value):
        return {f.name: plain_data(getattr(value, f.name)) for f in fields(value) if not f.metadata.get("live")}
    if isinstance(value, dict):
        return {key: plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def describe(plug_in: Any) -> dict[str, Any]:
    """An objective's, probe's or editor's name, and those of its attributes that are plain settings."""
    attributes = {key: value for key, value in vars(plug_in).items() if key != "training" and key[0] != "_"}
    simple = {key: value for key, value in attributes.items() if isinstance(value, int | float | str | tuple | None)}
    return {"name": plug_in.name, **json.loads(json.dumps(simple, default=lambda value: type(value).__name__))}


class Result:
    def tables(self) -> list[Table]:
        raise NotImplementedError

    def __str__(self) -> str:
        lines = []
        for title, columns, rows, notes in self.tables():
            widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
            body = [
                "  ".join(map(str.ljust, row, widths)).rstrip() for row in (columns, ["-" * w for w in widths], *rows)
            ]
            lines += [title, *body, *notes, ""]
        return printable("\n".join(lines).rstrip())

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **plain_data(self)}, indent=1, allow_nan=False)

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        return "".join(
            f"<table><caption>{html.escape(table.title)}</caption>{row(table.columns, 'th')}"
            + "".join(row(cells, "td") for cells in table.rows)
            + "</table>"
            + "".join(f"<p>{html.escape(note)}</p>" for note in table.notes)
            for table in self.tables()
        )


def percent(value: float | None) -> str:
    """Never rounds an imperfect score up to 100%."""
    return "" if value is None else f"{min(value, 0.999) if value < 1 else value:.1%}"


@dataclass(frozen=True)
class Score:
    """A mean over `count` items, its clustered 95% interval, and what to hold it against."""

    value: float
    low: float
    high: float
    count: int
    control: float | None = None
    control_name: str = ""

    def cells(self) -> list[str]:
        control = "" if self.control is None else f"{percent(self.control)} {self.control_name}"
        return [percent(self.value), f"{percent(self.low)} to {percent(self.high)}", f"{self.count:,}", control]


def brief(score: Score | None) -> str:
    return "" if score is None else f"{percent(score.value)} ({score.cells()[1]})"


@dataclass(frozen=True)
class Mean:
    """A mean of values that are not shares, such as losses or distances, with its 95% interval."""

    value: float
    low: float
    high: float
    count: int

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


SCORE_COLUMNS = ["score", "95% interval", "count", "control"]

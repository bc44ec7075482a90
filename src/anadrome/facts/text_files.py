"""A user's file as text, within limits that are checked before it takes any memory."""

import io
from functools import partial
from pathlib import Path

from bs4.dammit import UnicodeDammit

from anadrome.errors import UserError

MAX_BYTES, MAX_LINES, MAX_LINE_BYTES = 4 * 2**30, 50_000_000, 2**24


def read_text(path: Path) -> str:
    _check_size(path)
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as tab-separated or CSV text in UTF-8.")
    return text


def open_lines(path: Path) -> io.StringIO:
    """A file with one record a line, whichever way its lines end."""
    _check_size(path)
    # A smaller file is within both limits, and a pipe, which has no size, can be read only once.
    if path.stat().st_size >= MAX_LINE_BYTES:
        _check_lines(path)
    return io.StringIO(read_text(path), newline=None)


def _check_lines(path: Path) -> None:
    lines = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, MAX_LINE_BYTES), b""):
            ends = block.count(b"\n") or block.count(b"\r")
            if not ends and len(block) == MAX_LINE_BYTES:
                limit = f"{MAX_LINE_BYTES // 2**20} MiB"
                raise UserError(f"{path}, line {lines + 1} is over the limit of {limit}. Put one fact on each line.")
            if (lines := lines + ends) > MAX_LINES:
                raise UserError(f"{path} is over the limit of {MAX_LINES:,} lines. Give a part of it.")


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 2**30} GiB. Give a part of it.")

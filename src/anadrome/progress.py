"""Progress on stderr. A study's workers swap the sink, so that one process draws every run's bar."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Protocol, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from anadrome.results import printable

T = TypeVar("T")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
SECONDS_BETWEEN_LOG_LINES = 30


class Sink(Protocol):
    def update(self, label: str, done: int, total: int) -> None: ...
    def close(self, label: str) -> None: ...
    def say(self, message: str) -> None: ...


class Bars:
    """Bars on a terminal, and an occasional line with the time left in a log."""

    def __init__(self) -> None:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        self._bars = Progress(
            *columns,
            TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._tasks: dict[str, TaskID] = {}
        self._logged: dict[str, tuple[float, int]] = {}

    def update(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if label not in self._tasks:
            if console.is_terminal:
                self._bars.start()
            self._tasks[label] = self._bars.add_task(printable(label), total=total, completed=done)
            self._logged[label] = now, done
        self._bars.update(self._tasks[label], completed=done, total=total)
        then, before = self._logged[label]
        if not console.is_terminal and now - then > SECONDS_BETWEEN_LOG_LINES and done > before:
            left = timedelta(seconds=round((now - then) * (total - done) / (done - before)))
            self.say(f"{label}: {done}/{total}, about {left} left")
            self._logged[label] = now, done

    def close(self, label: str) -> None:
        if label in self._tasks:
            self._bars.remove_task(self._tasks.pop(label))
        if not self._tasks and console.is_terminal:
            self._bars.stop()

    def say(self, message: str) -> None:
        console.print(printable(message))


_BARS = Bars()
_sink: ContextVar[Sink] = ContextVar("sink", default=_BARS)


def sink() -> Sink:
    return _sink.get()


@contextmanager
def sent_to(other: Sink) -> Iterator[None]:
    token = _sink.set(other)
    try:
        yield
    finally:
        _sink.reset(token)


def say(message: str) -> None:
    sink().say(message)


def track(items: Iterable[T], label: str, total: int, done: int = 0) -> Iterator[T]:
    target, shown = sink(), 0.0
    try:
        for count, item in enumerate(items, done):
            if time.monotonic() - shown > 0.25:
                target.update(label, count, total)
                shown = time.monotonic()
            yield item
    finally:
        target.close(label)

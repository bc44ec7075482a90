"""How every figure looks: panels of lines, with one colour for each model throughout."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from anadrome.results import Audit, Mean, Score

BLUE, ORANGE, GREY = "#2f6fb5", "#e0792b", "#8a9099"
PALETTE = (BLUE, ORANGE, "#2a9d78", "#9457b5", "#cc4256", "#8c6d46", "#d16ba5", "#4aaecb")
CURSED, NOT_CURSED = 0.4, 0.98
STYLE: dict[Any, Any] = {
    # A name with dollar signs is text, not mathematics.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "anadrome",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "figure.constrained_layout.w_pad": 0.08,
    "grid.color": "#e8eaed",
    "xtick.color": "#555",
    "ytick.color": "#555",
    "legend.frameon": False,
}
Point = tuple[float, float | Score | Mean]
Series = Callable[[Audit], Sequence[Point]]


@dataclass(frozen=True)
class Colours:
    """A few models get a colour each. A sweep is coloured by reverse accuracy, as in Kim et al."""

    audits: Sequence[Audit]

    @property
    def few(self) -> bool:
        return len(self.audits) <= len(PALETTE)

    def of(self, audit: Audit) -> tuple[str, str]:
        """The colour and the label."""
        if self.few:
            return PALETTE[[other.name for other in self.audits].index(audit.name)], audit.name
        if audit.reverse and audit.reverse.value < CURSED:
            return BLUE, f"reverse accuracy under {CURSED:.0%}"
        if audit.reverse and audit.reverse.value > NOT_CURSED:
            return ORANGE, f"over {NOT_CURSED:.0%}"
        return GREY, "others"

    def legend(self, figure: Figure) -> None:
        entries = dict(map(self.of, self.audits))
        handles = [Line2D([], [], color=colour, linewidth=2) for colour in entries]
        inches = 0.7 + 0.07 * max(map(len, entries.values()))
        columns = max(1, min(len(entries), int(figure.get_figwidth() / inches)))
        figure.set_figheight(figure.get_figheight() + 0.2 * (math.ceil(len(entries) / columns) - 1))
        figure.legend(handles, list(entries.values()), loc="outside upper center", ncols=columns)


def grid(count: int, columns: int = 4) -> tuple[Figure, list[Axes]]:
    columns = min(count, 3 if count in (5, 6, 9) else columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(min(10.0, 3.0 + 3.0 * columns), 0.6 + 2.3 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def percent_axis(axes: Axes) -> None:
    axes.set_ylim(-0.03, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def draw(axes: Axes, points: Sequence[Point], colour: str, detailed: bool) -> None:
    """A line. In detail, scores also show their interval as a band and their control as dots."""
    xs = [x for x, _ in points]
    values = [y.value if isinstance(y, Score | Mean) else y for _, y in points]
    marker = "o" if len(xs) < 16 and (detailed or len(xs) == 1) else ""
    axes.plot(xs, values, color=colour, linewidth=1.7 if detailed else 1.0, marker=marker, markersize=3.5)
    scores = [y for _, y in points if isinstance(y, Score | Mean)]
    if detailed and scores:
        axes.fill_between(xs, [s.low for s in scores], [s.high for s in scores], color=colour, alpha=0.13, linewidth=0)
        controls = [s.control if isinstance(s, Score) and s.control is not None else math.nan for s in scores]
        axes.plot(xs, controls, ":", color=colour, linewidth=1)


def panels(colours: Colours, series: Mapping[str, Series], xlabel: str, unbounded: Sequence[str] = ()) -> Figure | None:
    """One panel for each series that some model has."""
    present = {title: points for title, points in series.items() if any(map(points, colours.audits))}
    if not present:
        return None
    figure, all_axes = grid(len(present))
    for axes, (title, points) in zip(all_axes, present.items(), strict=True):
        for audit in colours.audits:
            draw(axes, points(audit), colours.of(audit)[0], colours.few)
        axes.set(title=title, xlabel=xlabel)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if title not in unbounded:
            percent_axis(axes)
    colours.legend(figure)
    return figure

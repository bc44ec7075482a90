"""The figures of Coda-Forno et al.: reverse accuracy by method, distances, and probes on difference vectors."""

from collections.abc import Callable, Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from anadrome.reporting.plots import BLUE, PALETTE, Point, draw, grid, percent_axis
from anadrome.results import Audit, Study

MAX_MODELS = 32
Lines = Callable[[Audit], Mapping[str, Sequence[Point]]]


def reverse_accuracy(study: Study) -> Figure | None:
    rows = [(standing.group, standing.reverse) for standing in study.standings if standing.reverse]
    if len(rows) < 2:
        return None
    figure = Figure(figsize=(9, 0.8 + 0.26 * len(rows)), layout="constrained")
    axes, places = figure.add_subplot(), range(len(rows))
    names, scores = zip(*rows, strict=True)
    errors = [[s.value - s.low for s in scores], [s.high - s.value for s in scores]]
    axes.barh(places, [s.value for s in scores], 0.65, xerr=errors, color=BLUE, error_kw={"linewidth": 1})
    axes.plot([s.control or 0 for s in scores], places, "o", color="white", markeredgecolor="black", markersize=4)
    axes.set_yticks(places, names)
    axes.set(xlim=(-0.01, 1.01), ylim=(len(rows) - 0.4, -0.6), xlabel="reverse accuracy")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(visible=False, axis="y")
    return figure


def distances(study: Study) -> Figure | None:
    def lines(audit: Audit) -> dict[str, list[Point]]:
        found = audit.probing.directions.distances
        return {name: [(d.layer, d.mean) for d in found if d.to == name] for name in dict.fromkeys(d.to for d in found)}

    return _a_panel_each(study, lines, shares=False)


def separations(study: Study, classifier: str) -> Figure | None:
    def lines(audit: Audit) -> dict[str, list[Point]]:
        found = [s for s in audit.probing.directions.separations if s.classifier == classifier]
        names = dict.fromkeys(s.against for s in found)
        return {name: [(s.layer, s.score) for s in found if s.against == name] for name in names}

    return _a_panel_each(study, lines, shares=True)


def _a_panel_each(study: Study, lines: Lines, shares: bool) -> Figure | None:
    """Of runs that differ only by their seeds, the first is drawn."""
    models: dict[str, Audit] = {}
    for audit in filter(lines, study.audits):
        models.setdefault(audit.group or audit.name, audit)
    drawn = list(models.values())[:MAX_MODELS]
    if not drawn:
        return None
    figure, all_axes = grid(len(drawn), columns=3)
    colours = dict(zip(dict.fromkeys(name for audit in drawn for name in lines(audit)), PALETTE, strict=False))
    for axes, audit in zip(all_axes, drawn, strict=True):
        for name, points in lines(audit).items():
            draw(axes, points, colours[name], detailed=True)
        axes.set_title(audit.name, size=8.5)
        axes.set(xlabel="layer")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if shares:
            percent_axis(axes)
        else:
            axes.set_ylim(bottom=0)
    handles = [Line2D([], [], color=colour, linewidth=2) for colour in colours.values()]
    figure.legend(handles, list(colours), loc="outside upper center", ncols=len(colours))
    return figure

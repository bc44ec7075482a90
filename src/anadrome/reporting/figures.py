"""The figures of a study. Where Kim et al. have the same one, its file name carries their number."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from anadrome.reporting.graph_picture import draw_graph
from anadrome.reporting.plots import GREY, Colours, Series, grid, panels, percent_axis
from anadrome.reporting.reversal_figures import distances, reverse_accuracy, separations
from anadrome.results import (
    ALL,
    AS_OBJECT,
    AS_SUBJECT,
    ELSEWHERE,
    GENERALISATION,
    NEARBY,
    PROBED,
    REVERSE,
    SPILL,
    SUCCESS,
    Audit,
    Study,
)

ALGEBRA = ("composition", "transpose")
PAPER_NUMBERS = {"linear": 8, "translational": 9, "bilinear": 10}
MAX_PANELS = 12
BANDS = "Bands are 95% intervals."


@dataclass(frozen=True)
class Drawn:
    name: str
    section: str
    caption: str
    figure: Figure
    detail: bool = False
    """A detail stays folded away in the report."""


def draw_all(study: Study) -> Iterator[Drawn]:
    if study.audits:
        for name, section, detail, caption, figure in _figures(study, Colours(study.audits)):
            if figure:
                yield Drawn(name, section, caption, figure, detail)


def _figures(study: Study, colours: Colours) -> Iterator[tuple[str, str, bool, str, Figure | None]]:
    caption = 'Some of the facts. An arrow from s to o labelled r reads "the r of s is o".'
    yield "fig2-graph", "facts", False, caption, draw_graph(study.audits[0].neighbourhood)

    curves = {
        "loss": "loss",
        "trained facts": "train",
        "withheld validation facts": "valid",
        "bilinear probe": "bilinear",
    }
    caption = "Checks on a sample during training. Test facts are never among them. Each objective has its own loss."
    series = {title: _curve(key) for title, key in curves.items()}
    yield "fig6-learning", "learning", False, caption, panels(colours, series, "step", ["loss"])
    caption = "Reverse accuracy on test facts against weight decay, one point a run. Dots: chance."
    yield "fig2-weight-decay", "learning", False, caption, _weight_decay(colours)

    caption = "Reverse accuracy on test facts, as a mean over seeds with its 95% interval. Rings: chance."
    yield "reverse-accuracy", "learning", False, caption, reverse_accuracy(study)
    caption = f"Cosine distance from a trained fact to its reverse and to controls, in MLP activations. {BANDS}"
    yield "distances", "directions", False, caption, distances(study)
    for classifier in ("logistic", "MLP"):
        caption = f"The {classifier} probe's accuracy at telling (fact - its reverse) from (fact - a control). {BANDS}"
        figure = separations(study, classifier)
        yield (
            f"differences-{classifier.lower()}",
            "directions",
            classifier == "MLP",
            f"{caption} Dots: shuffled.",
            figure,
        )

    names = list(dict.fromkeys(name for audit in study.audits for name in audit.probing.probes))
    caption = f"Top-1 on entities that the probe never saw. Layer 0 is the embedding. {BANDS} Dots: shuffled labels."
    series = {name: _probe(name) for name in names if name not in ALGEBRA}
    yield "fig3-probes", "probes", False, caption, panels(colours, series, "layer")
    caption = "Products and transposes of the bilinear probe's matrices, scored as the relation that they should equal."
    series = {rule: _probe(name, rule) for name in ALGEBRA for rule in _relations(study, name)[:8]}
    yield "fig4-algebra", "probes", True, caption, panels(colours, series, "layer")
    sizes = sorted({(s.probe, s.examples) for a in study.audits for s in a.probing.scores if s.examples})
    series = {f"{name}, n = {size}": _probe(name, ALL, size) for name, size in sizes}
    yield "fig7-sample-sizes", "probes", True, "Probes fitted on n facts a relation.", panels(colours, series, "layer")
    for name, number in PAPER_NUMBERS.items():
        series = {relation: _probe(name, relation) for relation in _relations(study, name)[:MAX_PANELS]}
        yield f"fig{number}-{name}", "probes", True, f"The {name} probe by relation.", panels(colours, series, "layer")
    caption = "The best match between a head's query-key product and any relation's matrix, as a correlation."
    series = {"best head": _best_heads}
    yield "attention-heads", "probes", True, caption, panels(colours, series, "layer", list(series))

    caption = f"One fact edited at a time. {BANDS} Dots: the score before the edit."
    series = {metric: _edits(metric) for metric in (SUCCESS, GENERALISATION, NEARBY, SPILL)}
    yield "fig5b-edits", "edits", False, caption, panels(colours, series, "edited layer")
    caption = "One point a model, each at its best layers. Models trained for bilinear structure are left out."
    yield "fig5c-regression", "edits", False, caption, _regression(study, colours)
    series = {"bilinear probe": _probe("bilinear"), GENERALISATION: _edits(GENERALISATION)}
    caption = "Where the structure is, beside where an edit carries from."
    yield "fig5d-layers", "edits", True, caption, panels(colours, series, "layer")
    series = {m: _edits(m) for m in (SUCCESS, NEARBY, ELSEWHERE, REVERSE, AS_SUBJECT, AS_OBJECT)}
    yield "fig11-edit-metrics", "edits", True, "All six metrics of the edits.", panels(colours, series, "edited layer")
    caption = "The bilinear probe, fitted anew on the edited model. Dots are its score before."
    yield "probe-after-edit", "edits", True, caption, panels(colours, {PROBED: _edits(PROBED)}, "edited layer")


def _curve(key: str) -> Series:
    return lambda audit: [(c.step, getattr(c, key)) for c in audit.checks if getattr(c, key) is not None]


def _probe(name: str, relation: str = ALL, examples: int | None = None) -> Series:
    return lambda audit: [(s.layer, s.score) for s in audit.probing.by_layer(name, relation, examples)]


def _edits(metric: str) -> Series:
    return lambda audit: [(s.layer, s.score) for s in audit.trials.by_layer(metric)]


def _best_heads(audit: Audit) -> list[tuple[int, float]]:
    return list(
        {m.layer: m.match for m in sorted(audit.probing.head_matches, key=lambda m: (m.layer, m.match))}.items()
    )


def _relations(study: Study, probe: str) -> list[str]:
    scores = (score for audit in study.audits for score in audit.probing.scores)
    return list(dict.fromkeys(score.relation for score in scores if score.probe == probe and score.relation != ALL))


def _weight_decay(colours: Colours) -> Figure | None:
    """A panel for each fact set on which one objective was run at several weight decays."""
    runs = defaultdict(list)
    for audit in colours.audits:
        if audit.card and audit.reverse and (decay := audit.card.settings.get("weight_decay")) is not None:
            title = f"{audit.facts.name}, {audit.facts.entities:,} entities"
            runs[title].append((audit.card.objective, decay, audit.reverse, colours.of(audit)[0]))
    swept = [title for title, own in runs.items() if len({run[:2] for run in own}) > len({run[0] for run in own})]
    if not (swept := swept[:MAX_PANELS]):
        return None
    figure, all_axes = grid(len(swept))
    for axes, title in zip(all_axes, swept, strict=True):
        for _, decay, score, colour in runs[title]:
            errors = [[score.value - score.low], [score.high - score.value]]
            axes.errorbar(decay, score.value, errors, fmt="o", color=colour, alpha=0.8)
        axes.axhline(runs[title][0][2].control or 0, color=GREY, linestyle=":", linewidth=1)
        axes.set(title=title, xlabel="weight decay", ylabel="reverse accuracy")
        percent_axis(axes)
    colours.legend(figure)
    return figure


def _regression(study: Study, colours: Colours) -> Figure | None:
    if (fit := study.regression) is None:
        return None
    figure, (axes,) = grid(1)
    points = [(point, colours.of(audit)[0]) for audit in study.audits if (point := audit.regression_point)]
    for (x, y), colour in points:
        axes.plot(x, y, "o", color=colour)
    ends = np.array([min(x for (x, _), _ in points), max(x for (x, _), _ in points)])
    axes.plot(ends, fit.intercept + fit.slope * ends, "--", color=GREY)
    title = "R² {:.2f} ({:.2f} to {:.2f}), slope {:.2f} ({:.2f} to {:.2f})".format(
        fit.r_squared, *fit.r_squared_interval, fit.slope, *fit.slope_interval
    )
    axes.set(title=title, xlabel="bilinear probe", ylabel=GENERALISATION, xlim=(-0.03, 1.03))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    percent_axis(axes)
    colours.legend(figure)
    return figure

"""A picture of a few connected facts."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.optimize import minimize
from scipy.sparse.csgraph import shortest_path

from anadrome.reporting.plots import GREY, ORANGE

LABELLED_PAIRS = 24


def draw_graph(facts: Sequence[tuple[str, str, str, str]]) -> Figure | None:
    """An arrow from s to o labelled r reads "the r of s is o". Its label stands by its head."""
    names = list(dict.fromkeys(name for subject, _, object_, _ in facts for name in (subject, object_)))
    arrows: dict[tuple[int, int], list[tuple[str, str]]] = defaultdict(list)
    for subject, relation, object_, split in facts:
        if subject != object_:
            arrows[names.index(subject), names.index(object_)].append((relation, split))
    if not arrows:
        return None
    places = _layout(list(arrows), len(names))
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    axes = figure.add_subplot()
    axes.set(xlim=(-0.08, 1.08), ylim=(-0.08, 1.08))
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.4", "facecolor": "#eef3fa", "edgecolor": "#9db4d3"}
    nodes = [
        axes.text(x, y, textwrap.fill(name, 12, max_lines=3), ha="center", va="center", bbox=box, zorder=4, size=8.5)
        for name, (x, y) in zip(names, places, strict=True)
    ]
    for (start, end), labels in arrows.items():
        colour = ORANGE if any(split != "train" for _, split in labels) else GREY
        middle = (places[start] + places[end]) / 2
        style = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "patchB": nodes[end].get_bbox_patch()}
        axes.annotate("", places[end], middle if (end, start) in arrows else places[start], arrowprops=style, zorder=2)
        if len(arrows) <= 2 * LABELLED_PAIRS:
            text = labels[0][0][:20] + f" +{len(labels) - 1}" * (len(labels) > 1)
            x, y = places[start] + 0.68 * (places[end] - places[start])
            plain = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
            axes.text(
                x,
                y,
                text,
                ha="center",
                va="center",
                size=7.5,
                color=colour if colour == ORANGE else "#555",
                bbox=plain,
                zorder=3,
            )
    handles = [Line2D([], [], color=colour) for colour in (GREY, ORANGE)]
    figure.legend(handles, ["trained", "withheld"], loc="outside upper center", ncols=2)
    return figure


def _layout(edges: list[tuple[int, int]], count: int) -> np.ndarray:
    """Places in the unit square whose distances best match those in the graph."""
    adjacent = np.zeros((count, count))
    adjacent[tuple(np.transpose(edges))] = 1
    wanted = np.minimum(shortest_path(adjacent, directed=False), count) ** 0.75

    def stress(flat: np.ndarray) -> float:
        places = flat.reshape(count, 2)
        distances = np.linalg.norm(places[:, None] - places, axis=2)
        return float((((distances - wanted) / np.maximum(wanted, 1)) ** 2).sum())

    starts = np.random.default_rng(0).normal(size=(6, 2 * count))
    places = min((minimize(stress, start) for start in starts), key=lambda found: found.fun).x.reshape(count, 2)
    places = (places - places.mean(0)) @ np.linalg.svd(places - places.mean(0))[2].T
    return np.asarray((places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-3))

"""A map to pan and zoom: walls, links, the truth, ellipses, and nodes by their verdicts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Status
from locmds.plot.view import (
    COLOURS,
    VERDICT_COLOURS,
    WRONG_ANCHOR,
    NetworkView,
    broken,
    extent,
    joined,
    sample,
    worth_room,
)
from locmds.report import charts, page
from locmds.report.charts import Spec, line, markers, plain

Describe = Callable[[Array], list[str]]  # what hovering tells of these rows

MOST_POINTS = 10_000  # that a browser pans smoothly
HOW_TO = "Drag to pan, and zoom with the buttons. A click in the legend hides a layer."
SYMBOLS = {
    Status.UNIQUE: "circle",
    Status.AMBIGUOUS: "square",
    Status.INCONSISTENT: "x",
    Status.ANCHOR: "triangle-up",
}
ELLIPSE_FILL = {"fill": "toself", "fillcolor": "rgba(0,114,178,0.07)"}
_TRUTH = COLOURS[1], "cross-thin-open"
_MOST_LINKS, _MOST_INK = 5_000, 180
_MARGIN = 0.08  # of the map's width


def describer(view: NetworkView, given: Array | None = None, when: Any = None) -> Describe:
    """`given` has the positions in degrees, if they are geographic. `when` names rows' times."""
    names, at = ("xyz", view.positions) if given is None else (("lat", "lon", "alt"), given)
    specs = ["z.3f" if given is None else "z.8f"] * 2 + ["z.3f"]
    verdicts, unit = list(Status), " m" if given is None else " m (east first)"

    def describe(rows: Array) -> list[str]:
        sds = np.sqrt(view.covariance[rows].diagonal(axis1=1, axis2=2).clip(min=0))
        texts = []
        moments = when(rows) if when else [""] * len(rows)
        for k, point, sd, moment in zip(
            rows, at[rows].tolist(), sds.tolist(), moments, strict=True
        ):
            status = verdicts[view.status[k]]
            place = ", ".join(f"{n} {v:{s}}" for n, v, s in zip(names, point, specs, strict=False))
            spread = "sd " + ", ".join(f"{value:.2g}" for value in sd) + unit
            if not sum(sd) > 0:
                spread = "" if status == Status.ANCHOR or sum(sd) == 0 else "sd unknown"
            lines = f"<b>{plain(view.ids[k])}</b> ({status})", plain(moment), place, spread
            texts.append("<br>".join(filter(None, lines)))
        return texts

    return describe


def shares(counts: Sequence[int], budget: int) -> list[int]:
    """How many of each group to show: the small groups whole, and equally many of the rest."""
    taken = list(counts)
    for done, k in enumerate(np.argsort(counts)):
        taken[k] = min(counts[k], budget // (len(counts) - done))
        budget -= taken[k]
    return taken


def shown_rows(view: NetworkView, among: Any = True) -> dict[Status, Array]:
    """By verdict. Where a sample is needed, the rarer verdicts are the last to be thinned."""
    placed = among & np.isfinite(view.positions[:, 0])
    groups = {status: np.flatnonzero(placed & (view.status == status.code)) for status in SYMBOLS}
    most = shares([len(rows) for rows in groups.values()], MOST_POINTS)
    return {s: sample(rows, n) for (s, rows), n in zip(groups.items(), most, strict=True) if n}


def sample_note(view: NetworkView) -> str:
    parts = [
        f"{len(rows):,} of the {count:,} {status}"
        for status, rows in shown_rows(view).items()
        if len(rows) < (count := np.count_nonzero(view.status == status.code))
    ]
    return f"The map shows a random sample: {' and '.join(parts)} positions." if parts else ""


def site_map(name: str, view: NetworkView, describe: Describe, up: int = 1) -> page.Html:
    """The plan, or with `up` 2 the view from the side."""
    pair = [0, up]
    traces = [*backdrop(view, pair), *node_layers(view, describe, pair)]
    room = worth_room(view.ellipses(pair)[0], view.positions[:, pair])
    return as_chart(name, framed(traces, view, pair, room), rim=9)


def backdrop(view: NetworkView, pair: list[int]) -> Iterator[Spec]:
    if len(view.links):
        ends, every = view.link_ends(pair, _MOST_LINKS, _MOST_INK)
        name = "link" if every == 1 else f"link (1 in {every:,})"
        yield line(broken(ends), name, "#dcdcdc", 0.7)
    if view.barriers and pair[1] == 1:
        yield line(joined(view.barriers), "wall", "#595959", 2.5)


def node_layers(view: NetworkView, describe: Describe, pair: list[int]) -> Iterator[Spec]:
    at, other, groups = view.positions[:, pair], view.other[:, pair], shown_rows(view)
    if not groups:
        return
    shown = np.concatenate(list(groups.values()))
    sought, size = shown[~view.is_anchor[shown]], float(np.clip(130 / len(shown) ** 0.5, 3, 8))
    outlines, name = view.ellipses(pair, shown)
    if len(outlines):
        yield line(broken(outlines), name, COLOURS[0], 1, **ELLIPSE_FILL)
    truth = view.true(pair)
    if truth is not None and len(rows := sought[np.isfinite(truth[sought, 0])]):
        yield from _tied(at[rows], markers(truth[rows].T, "truth", *_TRUTH, size), truth[rows])
    if len(rows := sought[view.has_other[sought]]):
        yield from _tied(at[rows], other_positions(view, rows, describe, pair, size), other[rows])
    if len(rows := view.wrong_anchors()):
        yield _wrong_anchors(view, rows, pair)
    for status, rows in groups.items():
        own = size if status == Status.UNIQUE else float(np.clip(70 / len(rows) ** 0.5, size, 8))
        look = VERDICT_COLOURS[status], SYMBOLS[status], own * (1.5 if status == "anchor" else 1)
        yield markers(at[rows].T, status, *look, hovertext=describe(rows))
    if len(rows := view.named()) and pair[1] == 1:
        texts = [plain(view.ids[k]) for k in rows]
        # An unseen marker keeps the label's halo off the node.
        labels = markers(at[rows].T, "labels", "rgba(0,0,0,0)", "circle", 12, text=texts)
        yield labels | {"mode": "markers+text", "textposition": _label_sides(at[rows])}


def _label_sides(at: Array) -> list[str]:
    """Above its node, unless its nearest neighbour is close and no lower."""
    apart = np.linalg.norm(at[:, None] - at, axis=2) + np.diag(np.full(len(at), np.inf))
    rank, near = at[:, 1].argsort().argsort(), apart.min(axis=1) < _MARGIN * extent(at).max()
    return [
        "bottom center" if low else "top center" for low in near & (rank < rank[apart.argmin(1)])
    ]


def other_positions(
    view: NetworkView, rows: Array, describe: Describe, pair: list[int], size: float
) -> Spec:
    texts = [f"The other position of<br>{text}" for text in describe(rows)]
    look = VERDICT_COLOURS[Status.AMBIGUOUS], "square-open", size
    return markers(view.other[rows][:, pair].T, "its other position", *look, hovertext=texts)


def _tied(starts: Array, marks: Spec, ends: Array) -> Iterator[Spec]:
    """Markers at `ends`, each with a line from its node."""
    look, group = marks["marker"], {"legendgroup": marks["name"]}
    yield (
        line(broken(np.stack([starts, ends], axis=1)), "", look["color"], look["size"] / 8) | group
    )
    yield marks | group


def _wrong_anchors(view: NetworkView, rows: Array, pair: list[int]) -> Spec:
    away = np.linalg.norm(view.other[rows] - view.positions[rows], axis=1)
    texts = [
        f"The readings put <b>{plain(view.ids[k])}</b> here,<br>{far:.3g} m from its given place"
        for k, far in zip(rows, away, strict=True)
    ]
    look = WRONG_ANCHOR, "triangle-up-open", 17
    return markers(view.other[rows][:, pair].T, "where the readings put it", *look, hovertext=texts)


def framed(traces: list[Spec], view: NetworkView, pair: list[int], *more: Array) -> Spec:
    """On equal axes that hold the nodes, the walls and `more` points, however large an ellipse."""
    truth, walls = view.true(pair), view.barriers if pair[1] == 1 else ()
    points = [view.positions[:, pair], view.other[:, pair], *walls, *more]
    held = np.vstack(points if truth is None else [*points, truth])
    low, size = np.nan_to_num(np.fmin.reduce(held)), extent(held)
    margin = _MARGIN * size.max() if size.max() > 1e-6 else 1.0
    across, up = np.column_stack([low - margin, low + size + margin]).tolist()
    arrows = [
        {"ax": start[0], "ay": start[1], "x": end[0], "y": end[1], "axref": "x", "ayref": "y"}
        | {"text": "", "arrowcolor": WRONG_ANCHOR, "arrowhead": 2, "arrowwidth": 2, "standoff": 5}
        for k in view.wrong_anchors()
        for start, end in [(view.positions[k, pair].tolist(), view.other[k, pair].tolist())]
    ]
    return charts.figure(
        traces,
        charts.axis("x (m)", range=across),
        charts.axis(f"{'xyz'[pair[1]]} (m)", range=up, scaleanchor="x"),
        annotations=arrows,
        dragmode="pan",
        showlegend=True,
    )


def as_chart(name: str, figure: Spec, rim: int) -> page.Html:
    """As tall as its shape asks, and `rim` lines more for its legend, axes and controls."""
    width, depth = (np.ptp(figure["layout"][axis]["range"]) for axis in ("xaxis", "yaxis"))
    return page.chart(name, figure, "map", f"--shape:{depth / width:.2f};--rim:{rim}rem")

"""The report of a track: a path for each tag, and a slider that replays them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Status
from locmds.io.text import PathLike
from locmds.plot.paths import TRUE_PATH, Tag, TrackView
from locmds.plot.view import COLOURS, VERDICT_COLOURS, joined
from locmds.report import charts, health, maps, page
from locmds.report.charts import Spec, line, markers
from locmds.report.page import Html
from locmds.report.replay import add_replay
from locmds.report.site import Solved, counted

_MOST_TAGS, _MOST_NAMED = 100, len(COLOURS)


def write_track_report(path: PathLike, solved: Solved, view: TrackView) -> None:
    clock = solved.network.time_format

    def when(rows: Array) -> list[str]:
        times = view.times[rows]
        written = clock.written(times) if clock else [page.cell(t, ".3f") for t in times.tolist()]
        return [text and f"time {text}" for text in written]

    parts = [
        solved.findings(view.nodes, *_span(view, when)),
        map_section(
            "Map", view, maps.describer(view.nodes, solved.degrees, when), solved.frame_note()
        ),
        _over_time(view),
        *solved.health(),
    ]
    if view.comparison:
        chart = health.error_chart(view.comparison.horizontal_errors)
        parts.append(page.section("Horizontal errors against the truth", chart))
    parts.append(solved.positions("Anchors and static nodes", np.flatnonzero(view.is_still)))
    page.write_page(path, f"Track: {solved.name}", parts)


def _span(view: TrackView, when: Any) -> Iterator[str]:
    if view.tags:
        first = when(np.array([np.nanargmin(view.times)]))[0]
        yield f"Followed {counted(len(view.tags), 'tag')} for {view.duration:,.1f} s, from {first}."


def _shown(view: TrackView) -> list[tuple[Tag, int]]:
    """The tags that are drawn, and how many points each may have."""
    tags = view.tags[:_MOST_TAGS]
    return list(zip(tags, maps.shares([len(t.rows) for t in tags], maps.MOST_POINTS), strict=True))


def map_section(title: str, view: TrackView, describe: maps.Describe, remark: str = "") -> Html:
    nodes, still, shown = view.nodes, view.still(), _shown(view)
    tags = [tag for tag, _ in shown]
    at, true_paths = nodes.positions[:, :2], view.true_paths(tags, maps.MOST_POINTS)
    traces = list(maps.backdrop(nodes, [0, 1]))
    if true_paths:
        traces.append(line(joined(true_paths), "true path", TRUE_PATH, 3.5))
    drawn = 0
    for tag, most in shown:
        rows = tag.thinned(most)
        name, drawn = str(tag.id) * (len(shown) <= _MOST_NAMED), drawn + int(np.sum(rows >= 0))
        texts = describe(rows)  # that of a break is never seen
        traces.append(line(tag.take(at, rows).T, name, tag.colour, 1.4, hovertext=texts))
    doubtful = ~view.is_still & (nodes.status != Status.UNIQUE.code)
    for status, rows in maps.shown_rows(nodes, doubtful).items():
        if len(two := rows[nodes.has_other[rows]]):
            traces.append(maps.other_positions(nodes, two, describe, [0, 1], 4))
        look = VERDICT_COLOURS[status], maps.SYMBOLS[status], 5
        traces.append(markers(at[rows].T, status, *look, hovertext=describe(rows)))
    still_rows = np.flatnonzero(view.is_still)
    traces += maps.node_layers(still, lambda rows: describe(still_rows[rows]), [0, 1])
    figure = maps.framed(traces, nodes, [0, 1], *true_paths)
    if shown:
        add_replay(figure, view, tags, describe)
    count, of_tags = np.count_nonzero(~view.is_still), f", of the first {len(shown)} tags"
    sampled = f"The paths show a sample: {drawn:,} of {count:,} positions"
    sampled += of_tags * (len(shown) < len(view.tags)) + "."
    hint = "Move the slider to replay the track, and hover over a path for its positions."
    samples = sampled * bool(drawn < count), maps.sample_note(still)
    said = page.note(remark, *samples, hint, maps.HOW_TO)
    return page.section(title, said, maps.as_chart("map", figure, rim=14))


def _over_time(view: TrackView) -> Html:
    """The stated and the true error, and the height, for a few tags."""
    if not (tags := view.tags[:_MOST_NAMED]):
        return Html("")
    most, nodes = maps.MOST_POINTS // len(tags), view.nodes
    errors: list[Spec] = []
    heights: list[Spec] = []

    def curve(tag: Tag, points: Array, width: float, dash: str = "", key: bool = True) -> Spec:
        hover = {"hoverinfo": "all", "hovertemplate": "%{y:.3g} m at %{x:.1f} s<extra></extra>"}
        group = {"legendgroup": str(tag.rows[0]), "showlegend": key}
        return line(points, str(tag.id), tag.colour, width, dash, **hover, **group)

    for tag in tags:
        if (true := view.error_curve(tag, most)) is not None:
            errors.append(curve(tag, true, 1))
        errors.append(curve(tag, tag.curve(view.stated_errors, most), 2, "dot", key=true is None))
        if nodes.positions.shape[1] == 3:
            heights.append(curve(tag, tag.curve(nodes.positions[:, 2], most), 1.4))
    x = charts.axis("time from the start (s)")
    y = charts.axis("horizontal error (m)", rangemode="tozero")
    parts = [page.chart("over-time", charts.figure(errors, x, y, dragmode="zoom", showlegend=True))]
    if heights:
        figure = charts.figure(heights, x, charts.axis("z (m)"), dragmode="zoom")
        parts.append(page.chart("height", figure))
    some = f"These are the first {len(tags)} of {len(view.tags):,} tags."
    long = any(len(tag.rows) > most for tag in tags)
    said = page.note(
        "Dotted: the stated RMS error.",
        "Solid: the error against the truth." * bool(view.comparison),
        some * (len(tags) < len(view.tags)),
        "The curves show a sample." * long,
    )
    return page.section("Over time", said, *parts)

"""The report of a track: a path for each tag, and a slider that replays them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Status
from locmds.io.text import PathLike
from locmds.plot.paths import TRUE_PATH, Tag, TrackView
from locmds.plot.view import COLOURS, VERDICT_COLOURS, broken, joined, outlines
from locmds.report import charts, health, maps, page
from locmds.report.charts import Spec, line, markers
from locmds.report.page import Html
from locmds.report.site import Solved, counted
from locmds.simulation.track_scores import gaps

_MOST_TAGS, _MOST_NAMED = 100, len(COLOURS)
_MOST_STOPS, _MOST_STOPS_OF_ALL_TAGS = 300, 4000  # of the slider
_TRAIL_STEPS, _TRAIL_POINTS = 6, 16
_SLACK = 1e-3  # seconds, so that rounding puts no stop just before its row
_PLAY = 80  # milliseconds a step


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
        look = VERDICT_COLOURS[status], maps.SYMBOLS[status], 5
        traces.append(markers(at[rows].T, status, *look, hovertext=describe(rows)))
    still_rows = np.flatnonzero(view.is_still)
    traces += maps.node_layers(still, lambda rows: describe(still_rows[rows]), [0, 1])
    figure = maps.framed(traces, nodes, [0, 1], *true_paths)
    if shown:
        _add_replay(figure, view, tags, describe)
    count, of_tags = np.count_nonzero(~view.is_still), f", of the first {len(shown)} tags"
    sampled = f"The paths show a sample: {drawn:,} of {count:,} positions"
    sampled += of_tags * (len(shown) < len(view.tags)) + "."
    hint = "Move the slider to replay the track, and hover over a path for its positions."
    samples = sampled * bool(drawn < count), maps.sample_note(still)
    said = page.note(remark, *samples, hint, maps.HOW_TO)
    return page.section(title, said, maps.as_chart("map", figure, rim=14))


def _add_replay(figure: Spec, view: TrackView, tags: list[Tag], describe: maps.Describe) -> None:
    """Plotly's own slider steps through frames, each of which replaces the last few traces."""
    times, step = _stops(tags)
    trail = np.linspace(-_TRAIL_STEPS * step, 0, _TRAIL_POINTS)
    rows = np.stack(
        [tag.rows_at(times[:, None] + trail + _SLACK, 2 * step) for tag in tags], axis=1
    )
    texts = np.reshape(np.array(describe(rows[..., -1].ravel()), object), rows.shape[:2])
    moments = [_moment(view, tags, *each) for each in zip(rows, texts, strict=True)]
    changed = list(range(len(figure["data"]), len(figure["data"]) + len(moments[0])))
    figure["data"] += moments[0]
    figure["frames"] = [
        {"name": str(k), "data": traces, "traces": changed} for k, traces in enumerate(moments)
    ]
    figure["layout"] |= _controls([f"{time:.12g}" for time in times])


def _stops(tags: list[Tag]) -> tuple[Array, float]:
    """The slider's times and their step. They are round, and skip the gaps that all tags share."""
    times = np.unique(np.concatenate([tag.times for tag in tags]))
    most = min(_MOST_STOPS, _MOST_STOPS_OF_ALL_TAGS // len(tags))
    steps = np.append(np.diff(times)[~gaps(times)], _SLACK)
    least = max(steps.sum() / most, np.median(steps) - _SLACK, _SLACK)
    round_steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = float(round_steps[round_steps >= least][0])
    stops = np.unique((step * np.ceil((times - _SLACK / 2) / step)).round(3)) + 0.0  # no "-0"
    return stops[:: len(stops) // (2 * most) + 1], step


def _moment(view: TrackView, tags: list[Tag], rows: Array, texts: Array) -> list[Spec]:
    """`rows` (tags, trail) end at this moment, and are -1 where a tag is not known."""
    trails = Tag.take(view.nodes.positions[:, :2], rows)
    at, blocks = trails[:, -1], view.nodes.covariance[rows[:, -1], :2, :2]
    spread = np.isfinite(blocks).all(axis=(1, 2)) & np.isfinite(at[:, 0])
    ellipses = broken(outlines(at[spread], blocks[spread], corners=24))
    now = markers(at.T, "", [tag.colour for tag in tags], "circle", 13, hovertext=list(texts))
    now["marker"]["line"] = {"color": "white", "width": 2}
    now["ids"] = [str(k) for k in range(len(tags))]  # so that a marker stays with its tag
    return [
        line(broken(trails), "", "#222", 2.5),
        line(ellipses, "95 % ellipse now", "#222", 1, **maps.ELLIPSE_FILL),
        now,
    ]


def _controls(labels: list[str]) -> Spec:
    def go_to(frames: Any, pause: int = 0) -> Spec:
        timing = {"frame": {"duration": pause, "redraw": False}, "transition": {"duration": 0}}
        how = timing | {"mode": "immediate", "fromcurrent": True}
        return {"method": "animate", "args": [frames, how]}

    slider = {
        "steps": [go_to([str(k)]) | {"label": label} for k, label in enumerate(labels)],
        "currentvalue": {"suffix": " s from the start", "xanchor": "right", "offset": 14},
        "pad": {"t": 52},
        "minorticklen": 0,
        "transition": {"duration": 0},
    }
    buttons = [go_to(None, _PLAY) | {"label": "Play"}, go_to([None]) | {"label": "Pause"}]
    place = {"x": 0, "y": 0, "xanchor": "left", "yanchor": "top", "pad": {"t": 46}}
    menu = {"type": "buttons", "direction": "left", "showactive": False, "buttons": buttons}
    return {"sliders": [slider], "updatemenus": [menu | place]}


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

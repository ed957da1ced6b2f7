"""A slider that moves the tags along their paths."""

from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.plot.paths import Tag, TrackView
from locmds.plot.view import broken, outlines
from locmds.report import maps
from locmds.report.charts import Spec, line, markers
from locmds.simulation.track_scores import gaps

_MOST_STOPS, _MOST_STOPS_OF_ALL_TAGS = 300, 4000  # of the slider
_TRAIL_STEPS, _TRAIL_POINTS = 6, 16
_SLACK = 1e-3  # seconds, so that rounding puts no stop just before its row
_PLAY = 80  # milliseconds a step


def add_replay(figure: Spec, view: TrackView, tags: list[Tag], describe: maps.Describe) -> None:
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

"""The report of a study: its curves, its table and its scenario."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.io.text import PathLike
from locmds.plot.paths import TrackView
from locmds.plot.sweep import MOST_PANELS, Panel, Sweep, share_placed, spans_decades
from locmds.plot.view import COLOURS, NetworkView
from locmds.plot.words import axis_title, value_in_words
from locmds.report import charts, health, maps, page, site, track
from locmds.report.charts import Spec, plain
from locmds.report.page import Html

_SYMBOLS = "circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star"
_DASHES = "dash", "dot", "dashdot", "longdashdot"
_LEGEND_WIDTH = 42  # characters that fit a phone
_LENGTHS = {
    "rmse": "RMSE",
    "rmse_low": "95 % from",
    "rmse_high": "to",
    "crlb_own": "own bound",
    "crlb": "bound on all readings",
    "median": "median",
    "p95": "95th percentile",
}


def write_study_report(
    path: PathLike,
    title: str,
    sweep: Sweep,
    notes: Sequence[str],
    errors: tuple[Mapping[str, Array], str],
    trial: tuple[NetworkView | TrackView, str],
    scenario: str,
) -> None:
    """`errors` and `trial` each come with their caption."""
    (curves, where), (view, caption) = errors, trial
    if isinstance(view, TrackView):
        example = track.map_section("One trial", view, maps.describer(view.nodes), f"{caption}.")
    else:
        example = site.map_section("One trial", view, maps.describer(view), f"{caption}.")
    parts = [
        page.section("Findings", page.bullets([*_ranges(sweep), *notes])),
        _rmse(sweep),
        page.section("Distribution of the errors", page.note(where), _distributions(curves)),
        _table(sweep),
        example,
        page.section("Scenario", page.listing(scenario)),
    ]
    page.write_page(path, title, parts)


def _ranges(sweep: Sweep) -> Iterator[str]:
    def span(values: Array, spec: str) -> str:
        return " to ".join(dict.fromkeys(format(v, spec) for v in (values.min(), values.max())))

    for label in sweep.labels:
        rows = sweep.summary["solver"] == label
        rmse, bound = sweep.summary["rmse"][rows], sweep.summary["crlb_own"][rows]
        placed = np.floor(1000 * share_placed(sweep.summary)[rows] + 1e-6) / 10
        said = f"{label} placed {span(placed, 'g')} % of the sources"
        if (known := np.isfinite(rmse)).any():
            said += f", with an RMSE of {span(rmse[known], '.3g')} m"
        if (known := known & np.isfinite(bound) & (bound > 0)).any():
            said += f": {span(rmse[known] / bound[known], '.2f')} times its bound"
        yield f"{said}."


def _look(k: int) -> Spec:
    colour, symbol = COLOURS[k % len(COLOURS)], _SYMBOLS[(k + k // len(COLOURS)) % len(_SYMBOLS)]
    marker = {"color": colour, "symbol": f"{symbol}-open", "size": 8}
    return {"line": {"color": colour, "width": 1.8}, "marker": marker}


def _wrapped(name: str) -> str:
    return "<br>".join(map(plain, textwrap.wrap(name, _LEGEND_WIDTH)))


def _axis(title: str, values: Array) -> Spec:
    """Logarithmic where the values ask for it, with ticks at 1, 2 and 5 if there is room."""
    if not spans_decades(values):
        return charts.axis(title, exponentformat="e")
    decades = np.log10(values[np.isfinite(values)])
    low, high = int(np.floor(decades.min())), int(np.ceil(decades.max()))
    steps = (1, 2, 5) if np.ptp(decades) < 2.2 else (1,)
    ticks = [step * 10.0**power for power in range(low, high + 1) for step in steps]
    return charts.axis(title, type="log", tickvals=ticks, ticktext=[f"{t:g}" for t in ticks])


def _rmse(sweep: Sweep) -> Html:
    panels = sweep.panels()
    values = np.concatenate([sweep.summary[name] for name in ("rmse", "crlb_own")])
    y = _axis("RMSE (m)", values)
    if len(panels) > 1 and len(values := values[np.isfinite(values)]) and np.ptp(values) > 0:
        values = np.log10(values) if spans_decades(values) else values
        y["range"] = (values.min() + np.ptp(values) * np.array([-0.1, 1.1])).tolist()  # for all
    drawn = []
    for k, panel in enumerate(panels[:MOST_PANELS]):
        x = _axis(sweep.x_title, panel.x)
        if panel.ticks:
            x |= {"tickvals": list(range(len(panel.ticks))), "ticktext": [*map(plain, panel.ticks)]}
            x["range"] = [-0.5, len(panel.ticks) - 0.5]
        figure = charts.figure(list(_curves(sweep, panel)), x, y, showlegend=True)
        drawn.append((panel.title, page.chart(f"rmse-{k}", figure, "curves")))
    some = f"These are the first {MOST_PANELS} of {len(panels)} panels."
    said = page.note(
        "Over the sources that were placed, with 95 % intervals. CRLB is the Cramér-Rao bound.",
        some * (len(panels) > MOST_PANELS),
    )
    return page.section("RMSE", said, page.panels(drawn))


def _curves(sweep: Sweep, panel: Panel) -> Iterator[Spec]:
    table, mode = panel.table, "lines+markers" if panel.joined else "markers"
    for k, label in enumerate(sweep.labels):
        rows = panel.rows_of([label])
        rmse, low, high = (table[name][rows] for name in ("rmse", "rmse_low", "rmse_high"))
        texts = [
            f"<b>{plain(label)}</b><br>RMSE {value:.4g} m<br>{placed:.1%} placed"
            for value, placed in zip(rmse, share_placed(table)[rows], strict=True)
        ]
        bars = {"array": charts.numbers(high - rmse), "arrayminus": charts.numbers(rmse - low)}
        points, look = np.stack([panel.x[rows], rmse]), _look(k)
        bars_look: Spec = {"thickness": 1, "width": 0, "color": look["line"]["color"]}
        yield charts.scatter(points, mode, label, hovertext=texts, error_y=bars | bars_look, **look)
    bounds = list(sweep.bounds(panel))
    for k, (name, solvers, rows) in enumerate(bounds):
        points, colour = np.stack([panel.x[rows], table["crlb_own"][rows]]), "#222"
        if len(bounds) > (len(_DASHES) if panel.joined else 1):
            colour = _look(sweep.labels.index(solvers[-1]))["line"]["color"]
        texts = [f"{_wrapped(name)}<br>{value:.4g} m" for value in points[1]]
        if panel.joined and np.isfinite(points[1]).all():
            trace = charts.line(points, name, colour, 1.4, _DASHES[k % 4], hovertext=texts)
        else:
            trace = charts.markers(points, name, colour, "line-ew-open", 22, hovertext=texts)
        yield trace | {"name": _wrapped(name)}


def _distributions(errors: Mapping[str, Array]) -> Html:
    traces = []
    for k, (label, curve) in enumerate(errors.items()):
        texts = [f"<b>{plain(label)}</b><br>{s:.1%} within {error:.3g} m" for error, s in curve.T]
        points, colour = curve * [[1], [100]], _look(k)["line"]["color"]
        traces.append(charts.line(points, label, colour, 1.8, hovertext=texts))
    x = _axis("position error (m)", np.concatenate([curve[0] for curve in errors.values()]))
    y = charts.axis("sources within it (%)", range=[0, 102])
    return page.chart("distributions", charts.figure(traces, x, y, showlegend=True), "curves")


def _table(sweep: Sweep) -> Html:
    summary = {name: column[: health.MOST_ROWS] for name, column in sweep.summary.items()}
    columns: dict[str, Any] = {}
    for key in sweep.keys:
        title = axis_title(key, sweep.metric)
        columns[key if title in columns else title] = [*map(value_in_words, summary[key])]
    columns["solver"] = summary["solver"]
    columns |= {title: summary[name] for name, title in _LENGTHS.items()}
    columns |= {f"{n} (%)": 100 * summary[n] for n in ("unplaced", "ambiguous", "inconsistent")}
    columns |= {name: summary[name] for name in ("trials", "failed", "seconds")}
    said = page.note(
        "Errors and bounds are in metres. A solver's own bound is on the readings that it uses.",
        health.first_rows(len(sweep.summary["solver"])),
    )
    return page.section("Table", said, page.table(columns, words=["solver"]))

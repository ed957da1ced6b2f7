"""What lies behind a result: its devices, walls and residuals, and its errors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.models.kinds import KINDS
from locmds.noise.model import SET_ASIDE
from locmds.plot.view import COLOURS
from locmds.report import charts, page
from locmds.report.page import Html

MOST_ROWS = 500
_LARGEST, _BINS = 10, 60
_UNITS = {"length": "m", "angle": "degrees", "decibels": "dB"}


def devices_section(devices: Mapping[str, Array], kinds: list[str]) -> Html:
    if "readings" not in devices:
        return Html("")
    measures = {
        "set_aside": ("set aside (%)", 100),
        "offset": (f"offset ({'m' if {'range', 'tdoa'} & set(kinds) else 'dB'})", 1),
        "moved": ("moved (m)", 1),
    }
    measures = {k: v for k, v in measures.items() if k in devices and np.isfinite(devices[k]).any()}
    sizes = {name: np.abs(devices[name]) for name in measures}
    scores = [(v - np.nanmedian(v)) / (devices[f"sd_{name}"] + 1e-300) for name, v in sizes.items()]
    oddness = np.fmax.reduce([np.zeros(len(devices["id"])), *scores])
    rows = np.argsort(-oddness, kind="stable")[:MOST_ROWS]
    columns: dict[str, Any] = {"id": devices["id"][rows], "readings": devices["readings"][rows]}
    for name, (title, scale) in measures.items():
        columns[title] = _with_sd(scale * devices[name][rows], scale * devices[f"sd_{name}"][rows])
    return page.section(
        "Devices",
        page.note(
            "Each figure has its standard deviation, and the devices that stand out most come",
            "first. An offset is beyond the one that all share.",
            first_rows(len(oddness), "--devices"),
        ),
        page.table(columns, words=["id"]),
    )


def walls_section(walls: Mapping[str, Array]) -> Html:
    if not walls:
        return Html("")
    rows = np.argsort(-walls["crossings"], kind="stable")[:MOST_ROWS]
    effects = _with_sd(walls["effect"][rows], walls["sd_effect"][rows])
    columns: dict[str, Any] = {name: walls[name][rows] for name in ("wall", "kind", "crossings")}
    units = [_UNITS[KINDS[kind].unit] for kind in columns["kind"]]
    columns["delay or loss"] = [f"{e} {unit}" for e, unit in zip(effects, units, strict=True)]
    return page.section(
        "Walls",
        page.note(
            "They are numbered from 0 in the floor plan's order, and the most crossed come first.",
            first_rows(len(walls["wall"])),
        ),
        page.table(columns, words=["kind"]),
    )


def first_rows(count: int, option: str = "") -> str:
    if count <= MOST_ROWS:
        return ""
    everything = f"; {option} writes them all" if option else ""
    return f"These are the first {MOST_ROWS} of {count:,} rows{everything}."


def _with_sd(values: Array, sds: Array) -> list[str]:
    """To the second digit of the sd."""
    digits = np.clip(1 - np.floor(np.log10(np.nan_to_num(sds) + 1e-300)), 0, 4).astype(int)
    return [
        f"{value:z.{n}f} \N{PLUS-MINUS SIGN} {sd:.{n}f}" if np.isfinite(value + sd) else ""
        for value, sd, n in zip(values, sds, digits, strict=True)
    ]


def residuals_section(table: Mapping[str, Any], kinds: list[str]) -> Html:
    """`table` is that of the residuals file."""
    charts_by_kind, oddness = [], np.full(len(table["residual"]), -1.0)
    for kind in kinds:
        rows = np.flatnonzero((table["kind"] == kind) & np.isfinite(table["residual"]))
        if len(rows):
            residuals, aside = table["residual"][rows], table["weight"][rows] < SET_ASIDE
            oddness[rows] = np.abs(residuals) / (np.median(np.abs(residuals)) + 1e-12)
            title = f"{kind.replace('_', ' ')}: {len(rows):,} readings, {aside.sum():,} set aside"
            charts_by_kind.append((title, _histogram(kind, residuals, aside)))
    if not charts_by_kind:
        return Html("")
    worst = np.argsort(-oddness, kind="stable")[: min(_LARGEST, (oddness >= 0).sum())]
    columns = {name: [column[k] for k in worst] for name, column in table.items()}
    columns["reading"] = [page.cell(value, ".6g") for value in columns["reading"]]
    columns["weight"] = [page.cell(value, ".2f") for value in columns["weight"]]
    return page.section(
        "Residuals",
        page.note("A residual is a reading less what the result predicts for it."),
        page.panels(charts_by_kind),
        page.note("The largest for their kind. A weight of 1 is full trust."),
        page.table(columns, words=["time", "epoch", "from", "to", "kind"]),
    )


def _histogram(kind: str, residuals: Array, aside: Array) -> Html:
    """Wild readings would squeeze the rest into one bar, so they go into the outer ones."""
    bulk = np.abs(residuals if aside.all() else residuals[~aside])
    reach = min(2 * np.quantile(bulk, 0.99), np.abs(residuals).max()) or 1.0
    edges = np.linspace(-reach, reach, min(_BINS, 4 + 2 * int(len(residuals) ** 0.5)))
    bars = [
        {"type": "bar", "name": name, "marker": {"color": colour}}
        | {"x": charts.numbers((edges[1:] + edges[:-1]) / 2)}
        | {"y": np.histogram(residuals[rows].clip(-reach, reach), edges)[0].tolist()}
        for name, rows, colour in (("used", ~aside, COLOURS[0]), ("set aside", aside, COLOURS[1]))
        if rows.any()
    ]
    x = charts.axis(f"residual ({_UNITS[KINDS[kind].unit]})", exponentformat="e")
    figure = charts.figure(bars, x, charts.axis("readings"), barmode="stack", bargap=0.08)
    beyond = np.count_nonzero(np.abs(residuals) > reach)
    said = page.note(f"The outer bars include {beyond:,} beyond them." if beyond else "")
    return Html(page.chart(f"residuals-{kind}", figure) + said)


def error_chart(errors: Array) -> Html:
    """The share of the positions within each distance of the truth."""
    if not len(errors := errors[np.isfinite(errors)]):
        return Html("")
    count = min(len(errors), MOST_ROWS)
    share = np.arange(count + 1) / count
    within = np.quantile(errors, (share - 1e-9).clip(0), method="inverted_cdf")
    texts = [f"{s:.1%} within {e:.3g} m" for s, e in zip(share, within, strict=True)]
    curve = charts.line(np.stack([within, 100 * share]), "", COLOURS[0], 2, hovertext=texts)
    curve["line"]["shape"] = "hv"
    x = charts.axis("error (m)", range=[0, 1.03 * within[-1] or 1], exponentformat="e")
    y = charts.axis("positions within it (%)", range=[0, 102])
    return page.chart("errors", charts.figure([curve], x, y))

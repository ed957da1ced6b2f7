"""A study's summary as panels of curves, for a figure or a report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from locmds.arrays import Array
from locmds.plot.words import axis_title, setting, value_in_words
from locmds.simulation.scores import Distribution

MOST_PANELS = 12
SHARES = np.linspace(0.002, 1, 250)  # at which a distribution is drawn


@dataclass(frozen=True)
class Panel:
    """The rows for one value of the swept keys but the first."""

    title: str
    table: dict[str, Array]
    x: Array
    ticks: list[str]  # at 0, 1, 2... where the first key's values are not numbers
    joined: bool  # whether its points are a curve

    def rows_of(self, labels: list[str]) -> Array:
        """One row of these solvers for each x, in order."""
        rows = np.flatnonzero(np.isin(self.table["solver"], labels))
        return rows[np.unique(self.x[rows], return_index=True)[1]]


@dataclass(frozen=True)
class Sweep:
    summary: Mapping[str, Array]
    metric: bool  # whether the range sigma is in metres and not a fraction

    @property
    def keys(self) -> list[str]:
        return list(self.summary)[: list(self.summary).index("solver")]

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(self.summary["solver"]))

    @property
    def x_title(self) -> str:
        return axis_title(self.keys[0], self.metric) if self.keys else ""

    def panels(self) -> list[Panel]:
        summary, keys = self.summary, self.keys
        rows = range(len(summary["solver"]))
        others = [{key: summary[key][row] for key in keys[1:]} for row in rows]
        panel_of, panels = np.array([str(values) for values in others]), []
        for name, values in dict(zip(panel_of, others, strict=True)).items():
            table = {column: cells[panel_of == name] for column, cells in summary.items()}
            x, names = table[keys[0] if keys else "solver"], []
            if x.dtype.kind in "Ob":
                names = list(dict.fromkeys(x))
                x = np.array([names.index(name) for name in x])
            ticks = [value_in_words(name) if keys else name for name in names]
            joined = not ticks and len(set(x)) > 1
            panels.append(Panel(setting(values, self.metric), table, x, ticks, joined))
        return panels

    def bounds(self, panel: Panel) -> Iterator[tuple[str, list[str], Array]]:
        """Each bound's name, solvers and rows. Solvers that use the same readings and place the
        same sources share one."""
        summary, groups = self.summary, dict[bytes, list[str]]()
        for label in self.labels:
            if not np.isnan(bound := summary["crlb_own"][summary["solver"] == label]).all():
                groups.setdefault(bound.astype(np.float32).tobytes(), []).append(label)
        for group in groups.values():
            rows = panel.rows_of(group)
            name = max(panel.table["bound"][rows], key=len, default="")
            if len(group) < len(self.labels):
                name += f" of {'; '.join(group)}"
            if np.isinf(panel.table["crlb_own"][rows]).any():
                name += " (infinite where not drawn)"
            yield name, group, rows


def share_placed(summary: Mapping[str, Array]) -> Array:
    """Of the sources of all trials, those that failed included."""
    solved = 1 - summary["failed"] / summary["trials"]
    return np.asarray(solved * (1 - np.nan_to_num(summary["unplaced"])))


def distributions(errors: Mapping[str, Distribution], placed: Array) -> dict[str, Array]:
    """Each solver's curve (2, points), which ends at the share of the sources that it `placed`."""
    curves = {}
    for (label, distribution), share in zip(errors.items(), placed, strict=True):
        if share < 1:
            label += f" ({np.floor(1000 * share + 1e-6) / 10:g} % placed)"
        curves[label] = np.stack([distribution.quantile(SHARES), share * SHARES])
    return curves


def spans_decades(values: Array) -> bool:
    """Whether the values are positive and wide enough apart for a logarithmic axis."""
    values = values[np.isfinite(values)]
    return bool(len(values) and 0 < 8 * values.min() <= values.max())

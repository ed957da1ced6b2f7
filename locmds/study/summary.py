"""A study's tables."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.io.scenarios import Point
from locmds.simulation.scenario import Scenario
from locmds.simulation.scores import Distribution
from locmds.solvers.base import Solver
from locmds.solvers.tracked import Smoother
from locmds.study.chunk import Score
from locmds.study.paired import difference, student_t


@dataclass
class Tally:
    """One solver's scores at one sweep point, so far."""

    pieces: list[dict[str, Array]] = field(default_factory=list)
    nodes: list[dict[str, Array]] = field(default_factory=list)
    errors: Distribution = field(default_factory=Distribution)
    bounds: Distribution = field(default_factory=Distribution)
    pairs: Any = 0.0
    seconds: float = 0.0

    def add(self, score: Score) -> None:
        self.pieces.append(score.columns)
        self.nodes.append(score.nodes)
        self.pairs += score.pairs
        self.errors += score.errors
        self.bounds += score.bounds
        self.seconds += score.seconds


@dataclass(frozen=True)
class Study:
    """Each table maps column names to arrays, as `pandas.DataFrame` takes them."""

    summary: dict[str, Array]
    trials: dict[str, Array]
    notes: list[str]
    scenario: Scenario = field(repr=False)
    points: list[Point] = field(repr=False)
    errors: list[dict[str, Distribution]] = field(repr=False)  # by point, then by solver
    differences: dict[str, Array] = field(repr=False)  # empty with one solver
    node_errors: dict[str, Array] = field(repr=False)  # empty unless it was asked for


def summarise(scenario: Scenario, points: list[Point], tallies: list[dict[str, Tally]]) -> Study:
    rows, tables, nodes, pairs, notes = [], [], [], [], list[str]()
    for point, by_solver in zip(points, tallies, strict=True):
        swept = {key: _as_cell(value) for key, value in point.values.items()}
        for label, tally in by_solver.items():
            tables.append(table := _joined(tally.pieces))
            nodes.append(_joined(tally.nodes))
            for other, sums in zip(by_solver, tally.pairs, strict=False):
                pairs.append(swept | {"solver": label, "minus": other} | difference(sums))
            rows.append(
                swept
                | {"solver": label}
                | _summary_row(table, tally)
                | {"bound": _bound_label(point.scenario, point.solvers[label])}
                | {"inconsistent": _share(table, "inconsistent")}
                | {"crlb_own": _root_mean_square(table, "crlb_own")}
            )
            notes += _troubles(label, table, swept)
    if any(not point.scenario.anchors.size for point in points):
        notes.append("Without anchors, estimates are scored after a rigid fit onto the truth.")
    if any("without" in str(row["bound"]) for row in rows):
        notes.append(
            "Blocked links and outliers have no valid bound: crlb is that of the same links "
            "without them."
        )
    summary = _as_columns(rows)
    if np.isinf(summary["crlb_own"]).any():
        notes.append(
            "A bound of inf: the solver placed sources that its readings do not pin down, and "
            "those are scored too."
        )
    if ((summary["ambiguous"] > 0) & (summary["rmse"] > summary["p95"])).any():
        notes.append(
            "A few large errors rule the RMSE, and some sources are ambiguous: see median and p95."
        )
    keys = {name: summary[name] for name in (*points[0].values, "solver")}
    errors = [{label: tally.errors for label, tally in by_solver.items()} for by_solver in tallies]
    trials, by_node = _stacked(keys, tables), _stacked(keys, nodes) if nodes[0] else {}
    return Study(summary, trials, notes, scenario, points, errors, _as_columns(pairs), by_node)


def _joined(pieces: list[dict[str, Array]]) -> dict[str, Array]:
    """One table, with NaN in a column that a piece lacks. It empties them, to save memory."""
    names = {name: None for piece in pieces for name in piece}
    sizes = [len(piece.get("trial", ())) for piece in pieces]
    return {
        name: np.concatenate(
            [
                piece.pop(name) if name in piece else np.full(size, np.nan)
                for piece, size in zip(pieces, sizes, strict=True)
            ]
        )
        for name in names
    }


def _stacked(keys: dict[str, Array], tables: list[dict[str, Array]]) -> dict[str, Array]:
    """The tables one below the other, each after its row of the keys."""
    repeats = [len(table["trial"]) for table in tables]
    return {name: np.repeat(column, repeats) for name, column in keys.items()} | _joined(tables)


def _as_columns(rows: list[dict[str, Any]]) -> dict[str, Array]:
    return {name: _column([row[name] for row in rows]) for name in (rows[0] if rows else ())}


def _troubles(label: str, table: dict[str, Array], swept: dict[str, Any]) -> Iterator[str]:
    where = "".join(f", {key} = {value}" for key, value in swept.items())
    retried = (table["error"] != "") & (table["failed"] == 0)
    for trouble, trials in {
        "failed in": table["failed"],
        "did not converge in": table["unconverged"],
        "failed on a batch, and solved one at a time": retried,
    }.items():
        if trials.any():
            first = trials.argmax()
            cause = f": {table['error'][first]}" if table["error"][first] else "."
            count = f"{trials.sum()} of {len(trials)} trials"
            yield f"{label} {trouble} {count}{where}; first in trial {first}{cause}"


def _summary_row(table: dict[str, Array], tally: Tally) -> dict[str, Any]:
    solved, scored = table["failed"] == 0, table["placed"] > 0
    count = table["placed"][scored]
    rmse, low, high = _root_mean_square(table, "rmse"), np.nan, np.nan
    if len(count) > 1:
        squares = table["rmse"][scored] ** 2
        # A trial's sources share their errors, so trials are the unit. The interval is on a log
        # scale.
        spread = np.std(count * (squares - rmse**2), ddof=1) * np.sqrt(len(count)) / count.sum()
        factor = np.exp(student_t(len(count) - 1) * spread / (2 * rmse**2 + 1e-300))
        low, high = rmse / factor, rmse * factor
    return {
        "trials": len(solved),
        "failed": int((~solved).sum()),
        "unplaced": _share(table, "unplaced"),
        "ambiguous": _share(table, "ambiguous"),
        "rmse": rmse,
        "rmse_low": low,
        "rmse_high": high,
        "median": float(tally.errors.quantile(0.5)),
        "p95": float(tally.errors.quantile(0.95)),
        "crlb": _root_mean_square(table, "crlb"),
        "crlb_median": float(tally.bounds.quantile(0.5)),
        "seconds": tally.seconds,
    }


def _share(table: dict[str, Array], name: str) -> float:
    solved = table["failed"] == 0
    return float(table[name][solved].mean()) if solved.any() else np.nan


def _root_mean_square(table: dict[str, Array], name: str) -> float:
    """Over all sources that were placed."""
    if not (scored := table["placed"] > 0).any():
        return np.nan
    return float(np.sqrt(np.average(table[name][scored] ** 2, weights=table["placed"][scored])))


def _bound_label(scenario: Scenario, solver: Solver) -> str:
    label, ranging = "CRLB", scenario.measurements.range
    if scenario.anchors.sigma:
        label = "hybrid CRLB"
    if isinstance(solver, Smoother) and scenario.motion:
        label = "posterior CRLB" + " for a random walk" * bool(scenario.motion.waypoints)
    if ranging and callable(ranging.law) and not isinstance(ranging.law, type):
        label += " for Gaussian ranges"  # a function only draws, and has no likelihood
    faults = (ranging.blocked, ranging.outliers) if ranging else ()
    walled = any(
        any(each or ()) for each in (scenario.region.wall_delay, scenario.region.wall_loss_db)
    )
    if walled or any(fault and fault.share != 0 for fault in faults):
        label += " without bias or outliers"
    return label if scenario.anchors.size else f"{label} after a rigid fit"


def _as_cell(value: Any) -> Any:
    if isinstance(value, bool | list | dict) or value is None:
        return json.dumps(value, default=str)
    return value


def _column(values: list[Any]) -> Array:
    numeric = all(isinstance(value, int | float) for value in values)
    return np.array(values, dtype=None if numeric else object)

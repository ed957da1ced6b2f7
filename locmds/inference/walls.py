"""What each wall of a floor plan was found to do to the links that cross it."""

from collections.abc import Iterator

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.walls import Walls
from locmds.errors import listed
from locmds.models.signal import per_neper
from locmds.noise.shared import Shared
from locmds.problem.build import path_loss_guess

_NAMED = 8  # walls in a finding; the table has them all


def wall_table(batch: Batch, shared: Shared, values: Array, moment: Array) -> dict[str, Array]:
    """A row for each wall and kind of reading, with its delay in metres or its loss in dB.

    `values` (k,) are those of the shared errors, and `moment` is their covariance.
    """
    own = np.flatnonzero(shared.names == "wall")
    if not len(own):
        return {}
    # Each wall's variable is its difference from the mean of its kind.
    means = np.flatnonzero(shared.names == "walls")
    mean = means[np.searchsorted(shared.term[means], shared.term[own])]
    variance = moment[own, own] + 2 * moment[own, mean] + moment[mean, mean]
    kinds = np.array(list(batch.readings))[shared.term[own]]
    unit = np.ones(len(own))
    if "rss" in kinds:
        unit[kinds == "rss"] = per_neper(path_loss_guess(batch)[1])
    crossings = np.bincount(shared.border.columns.ravel() + 1, minlength=len(values) + 1)[1:]
    table = {
        "wall": shared.owner[own],
        "kind": kinds,
        "crossings": crossings[own],
        "effect": unit * (values[own] + values[mean]),
        "sd_effect": unit * np.sqrt(variance),
    }
    return {name: column[crossings[own] > 0] for name, column in table.items()}


def wall_findings(table: dict[str, Array], walls: Walls | None) -> Iterator[str]:
    """For each kind of reading, the most crossed walls."""
    if not table or not walls:
        return
    for kind in dict.fromkeys(table["kind"]):
        rows = np.flatnonzero(table["kind"] == kind)
        most = rows[np.argsort(-table["crossings"][rows], kind="stable")[:_NAMED]]
        unit, what = ("dB", "losses") if kind == "rss" else ("m", f"{kind} delays")
        shown = (
            f"wall {table['wall'][k]} {table['effect'][k]:z.2f} {unit} "
            f"(sd {table['sd_effect'][k]:.2f})"
            for k in np.sort(most)
        )
        yield f"The walls' {what}, counted from 0 in the plan's order: {listed(shown, len(rows))}."

"""What wheels say of a node's motion in the plane."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from locmds.arrays import Array, as_floats
from locmds.core.times import Place, as_seconds
from locmds.errors import InputError, suggestion

if TYPE_CHECKING:
    from locmds.core.network import Network

ODOMETRY_COLUMNS = ("time", "id", "forward", "turn")


class Odometry(NamedTuple):
    """Rows in the order of node and time. Each tells of the motion since that node's previous row,
    so a node's first row only says when it begins."""

    node: Array  # indices into the network's ids
    time: Array
    forward: Array  # metres
    turn: Array  # radians, counter-clockwise


def odometry_for(
    network: "Network", table: Any, place: Place = "odometry row {}".format
) -> Odometry:
    """From a mapping or a DataFrame with the columns time, id, forward and turn, in any order."""
    time, ids, forward, turn = _columns(table)
    index = {node: k for k, node in enumerate(network.ids)}
    node = np.array([index.get(name, -1) for name in ids], np.int64)
    for row in np.flatnonzero(node < 0)[:1].tolist():
        moving = [str(network.ids[k]) for k in np.flatnonzero(~network.is_static)[:20]]
        raise InputError(
            f"{place(row)}: no reading names '{ids[row]}'. {suggestion(str(ids[row]), moving)}"
        )
    for row in np.flatnonzero(network.is_static[node])[:1].tolist():
        what = "an anchor" if network.is_anchor[node[row]] else "static"
        raise InputError(f"{place(row)}: '{ids[row]}' is {what}, so it has no odometry")
    for row in np.flatnonzero(np.isnan(time))[:1].tolist():
        raise InputError(f"{place(row)}: the time is missing")
    order = np.lexsort((time, node))
    node, time, forward, turn = node[order], time[order], forward[order], turn[order]
    first = np.diff(node, prepend=-1) > 0
    for row in order[~first & (np.diff(time, prepend=np.nan) == 0)][:1].tolist():
        raise InputError(f"{place(row)}: '{ids[row]}' already has a row at this time")
    for name, column in (("forward", forward), ("turn", turn)):
        column[first & np.isnan(column)] = 0.0
        for row in order[~np.isfinite(column)][:1].tolist():
            raise InputError(f"{place(row)}: {name} is missing. For no motion, write 0.")
    for rows in np.split(np.arange(len(node)), np.flatnonzero(first)[1:]):
        _check_overlap(network, node[rows[0]], time[rows], place(order[rows[0]]))
    return Odometry(node, time, forward, turn)


def _columns(table: Any) -> tuple[Array, list[Any], Array, Array]:
    if not hasattr(table, "keys") or not set(ODOMETRY_COLUMNS) <= set(table.keys()):
        raise InputError("odometry is a mapping or a DataFrame of time, id, forward and turn")
    time = as_seconds(table["time"], "odometry's time")
    ids = np.asarray(table["id"], object)
    try:
        forward, turn = as_floats(table["forward"]), as_floats(table["turn"])
    except (TypeError, ValueError) as error:
        raise InputError(f"odometry's forward and turn must be numbers: {error}") from None
    shapes = {time.shape, ids.shape or time.shape, forward.shape, turn.shape}
    if len(shapes) > 1 or time.ndim != 1 or not time.size:
        raise InputError("odometry needs columns of one length, with a row at least")
    return time, np.broadcast_to(ids, time.shape).tolist(), forward, turn


def _check_overlap(network: "Network", node: int, time: Array, place: str) -> None:
    """Odometry that shares no moment with a node's readings is on another clock."""
    if network.time is None:
        return
    heard = network.time[(network.ends == node).any(axis=1) & ~np.isnan(network.time)]
    if len(heard) and (time[0] > heard.max() or time[-1] < heard.min()):
        raise InputError(
            f"{place}: the odometry of '{network.ids[node]}' runs from {time[0]:.12g} to "
            f"{time[-1]:.12g} s, and its readings from {heard.min():.12g} to {heard.max():.12g} s. "
            "Both need one clock."
        )

"""The odometry file."""

from collections.abc import Mapping

from locmds.core.network import Network
from locmds.core.odometry import ODOMETRY_COLUMNS, odometry_for
from locmds.errors import InputError
from locmds.io.readings import Notation
from locmds.io.tables import Table, as_aliases
from locmds.io.text import PathLike
from locmds.io.times import TIME_ALIASES, read_times_beside
from locmds.io.units import ANGLES, LENGTHS


def add_odometry(
    network: Network, path: PathLike, columns: Mapping[str, str], notation: Notation, compass: bool
) -> None:
    """With `compass`, turns run clockwise, as every other angle does."""
    aliases = as_aliases(columns, ODOMETRY_COLUMNS) | TIME_ALIASES
    table = Table(path, ODOMETRY_COLUMNS, aliases=aliases)
    if not table.lines:
        raise InputError(f"{table.place()}: there are no rows under this header")
    turn = table.in_si("turn", ANGLES, None if table.units["turn"] else notation.angle_unit)
    read = {
        "time": read_times_beside(table, network.time_format, notation.time_unit),
        "id": table.texts("id"),
        "forward": table.in_si("forward", LENGTHS),
        "turn": -turn if compass else turn,
    }
    network.odometry = odometry_for(network, read, table.place)
    network.notes += [f"Columns that were not used: {u}." for u in table.unused(ODOMETRY_COLUMNS)]

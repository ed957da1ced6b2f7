"""What wheels say of a node's motion in the plane."""

from typing import NamedTuple

from locmds.arrays import Array


class Odometry(NamedTuple):
    """Rows in the order of node and time. Each tells of the motion since that node's previous row,
    so a node's first row only says when it begins."""

    node: Array  # indices into the network's ids
    time: Array
    forward: Array  # metres
    turn: Array  # radians, counter-clockwise

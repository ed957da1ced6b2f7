"""A frame for a network without anchors, whose readings fix its shape but not its place."""

from dataclasses import dataclass

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.kinds import BETWEEN_EDGES
from locmds.numerics.graphs import connected_groups
from locmds.numerics.procrustes import Alignment
from locmds.problem.problem import Problem

_FIRM = 1e6  # times the stiffest reading
_STURDY = 0.6  # of the most links: a node with so many may span the frame
_LAST_RESORT = 1e-3


@dataclass(frozen=True)
class Freedom:
    """The motions of a whole network that change no reading."""

    slides: int  # along the first so many axes
    turns: int  # among the first so many axes
    mirrors: bool

    @classmethod
    def of(cls, batch: Batch) -> "Freedom":
        kinds = batch.readings.keys()
        slides = batch.dim if batch.unknown[:, -1].all() or batch.dim == 2 else 2
        oriented = "azimuth" in kinds or (
            "local_azimuth" in kinds and np.isfinite(batch.heading).any()
        )
        handed = bool(kinds & {"azimuth", "local_azimuth", *BETWEEN_EDGES})
        level = handed or "elevation" in kinds
        turns = 0 if oriented else 2 if level else slides
        return cls(slides, turns, not handed)

    def pins(self, frame: Array) -> tuple[Array, Array]:
        """The nodes (trials, k) and the axes (k,) of the coordinates that the frame sets to
        zero."""
        held = [(0, axis) for axis in range(self.slides)]
        held += [(k, axis) for k in range(1, self.turns) for axis in range(k, self.turns)]
        which, axes = np.array(held).T
        return frame[:, which], axes


def choose_frame(problem: Problem, positions: Array, named: tuple[int, ...] = ()) -> Array:
    """Nodes (trials, d + 1) to span the frame: those named, then well-linked ones far apart."""
    layout, trials = problem.layout, np.arange(len(positions))
    degree = layout.count_at_nodes(problem.weight > 0)
    group = connected_groups(layout.links, problem.weight, np.ones(layout.nodes, bool))
    frame = [np.full(len(trials), named[0]) if named else degree.argmax(axis=1)]
    degree *= group == group[trials, frame[0]][:, None]
    sturdy = degree >= _STURDY * degree.max(axis=1, keepdims=True)
    rest = positions - positions[trials, frame[0]][:, None]
    for _ in range(layout.dim):
        reach = np.linalg.norm(rest, axis=2)
        frame.append((reach * np.where(sturdy, 1, _LAST_RESORT * (degree > 0))).argmax(axis=1))
        if len(named) >= len(frame):
            frame[-1][:] = named[len(frame) - 1]
        axis = rest[trials, frame[-1]] / (reach[trials, frame[-1], None] + 1e-300)
        rest = rest - np.vecdot(rest, axis[:, None])[:, :, None] * axis[:, None]
    return np.stack(frame, axis=1)


def into_frame(positions: Array, frame: Array, freedom: Freedom) -> Alignment:
    """Put the first node at the origin, the second on +x, the third at +y and the fourth at +z."""
    count, dim, turns = len(positions), positions.shape[2], freedom.turns
    corners = positions[np.arange(count)[:, None], frame]
    origin = corners[:, 0] * (np.arange(dim) < freedom.slides)
    rotation = np.tile(np.eye(dim), (count, 1, 1))
    if turns:
        axes, upper = np.linalg.qr((corners[:, 1 : turns + 1] - corners[:, :1])[:, :, :turns].mT)
        axes *= np.where(np.diagonal(upper, axis1=1, axis2=2) < 0, -1, 1)[:, None, :]
        if not freedom.mirrors:
            axes[:, :, -1] *= np.sign(np.linalg.det(axes))[:, None]
        rotation[:, :turns, :turns] = axes
    return Alignment(rotation, np.ones(count), -(origin[:, None] @ rotation)[:, 0])


def pinned(problem: Problem, state: Array, frame: Array, freedom: Freedom) -> Problem:
    """The problem with the frame's coordinates held, for a state that is in the frame."""
    nodes, axes = freedom.pins(frame)
    weight = np.zeros_like(state)
    firm = _FIRM * problem.row_stiffness.max(axis=1, keepdims=True)
    problem.layout.positions(weight)[np.arange(len(state))[:, None], nodes, axes] = firm
    return problem.with_prior(state, weight)


def move(problem: Problem, state: Array, alignment: Alignment) -> Array:
    """The state after a rigid motion, headings included."""
    layout, state = problem.layout, state.copy()
    layout.positions(state)[:] = alignment.apply(layout.positions(state))
    turn = np.arctan2(alignment.rotation[:, 0, 1], alignment.rotation[:, 0, 0])
    layout.offsets(state)[:, layout.free_headings] += turn[:, None]
    return state

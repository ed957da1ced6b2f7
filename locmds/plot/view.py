"""What a map shows, in a figure or in a report. It needs no drawing library."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Status

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6B4C9A", "#777777")
VERDICT_COLOURS = {
    Status.UNIQUE: COLOURS[0],
    Status.AMBIGUOUS: COLOURS[4],
    Status.INCONSISTENT: COLOURS[1],
    Status.ANCHOR: "black",
}
WRONG_ANCHOR = "#C2185B"

_MOST_NAMES = 50
_RADIUS_95 = np.sqrt(-2 * np.log(0.05))  # in standard deviations, in a plane
_FEW_ELLIPSES = 12  # can be told apart however they overlap
_ELBOW_ROOM = 1.5  # a cell's width, in typical ellipses
_MOST_CELLS = 30  # across the map; a finer sample would only make it grey


@dataclass(frozen=True)
class NetworkView:
    ids: Sequence[Any]
    positions: Array
    covariance: Array
    status: Array  # codes
    other: Array
    links: Array = field(default_factory=lambda: np.empty((0, 2), int))
    truth: Array | None = None
    barriers: Sequence[Array] = ()

    def in_plan(self) -> "NetworkView":
        return replace(self, positions=self.positions[:, :2], other=self.other[:, :2])

    @property
    def is_anchor(self) -> Array:
        return np.asarray(self.status == Status.ANCHOR.code)

    @property
    def has_other(self) -> Array:
        return np.asarray(np.isfinite(self.other[:, 0]))

    def named(self) -> Array:
        """The rows that get a label: all of a small site, else its anchors, else the wrong ones."""
        for rows in (np.isfinite(self.positions[:, 0]), self.is_anchor):
            if rows.sum() <= _MOST_NAMES:
                return np.flatnonzero(rows)
        return self.wrong_anchors()[:_MOST_NAMES]

    def wrong_anchors(self) -> Array:
        return np.flatnonzero(self.is_anchor & self.has_other)

    def link_ends(self, pair: list[int], most: int, most_ink: float) -> tuple[Array, int]:
        """The ends (k, 2, 2) of one link in so many, and that number. Their length is at most
        `most_ink` widths of the map."""
        moved = (self.is_anchor & self.has_other)[:, None]
        at = np.where(moved, self.other, self.positions)[:, pair]
        if (truth := self.true(pair)) is not None:
            at = np.where(np.isnan(at), truth, at)
        links = np.unique(np.sort(self.links) @ [len(at), 1])
        ends = at[np.column_stack(np.divmod(links, len(at)))]
        ink = np.nansum(np.abs(ends[:, 0] - ends[:, 1])) / extent(at).max()
        every = int(max(len(links) / most, ink / most_ink)) + 1
        return ends[sample(np.arange(len(ends)), -(-len(ends) // every))], every

    def true(self, pair: list[int]) -> Array | None:
        """The truth on these axes, if it has them."""
        return None if self.truth is None or pair[1] >= self.truth.shape[1] else self.truth[:, pair]

    def ellipses(self, pair: list[int], among: Any = slice(None)) -> tuple[Array, str]:
        """Outlines of as many ellipses as can be read, and their entry in the legend."""
        at, blocks = self.positions[among][:, pair], self.covariance[among][:, pair][:, :, pair]
        known = (
            np.isfinite(blocks).all(axis=(1, 2)) & np.isfinite(at[:, 0]) & ~self.is_anchor[among]
        )
        at, blocks = at[known], blocks[known]
        rows = _uncrowded(at, blocks)
        part = f" ({len(rows):,} of {len(at):,})" if len(rows) < len(at) else ""
        corners = 144 if len(rows) <= _MOST_NAMES else 36  # a few may each fill the map
        return outlines(at[rows], blocks[rows], corners), f"95 % ellipse{part}"


def status_codes(status: Array) -> Array:
    codes = {each: each.code for each in Status}
    return np.fromiter(map(codes.__getitem__, status), np.int8, len(status))


def extent(points: Array) -> Array:
    """The width of the points along each axis, which is never zero."""
    return np.asarray(np.ptp(np.nan_to_num(points - np.fmin.reduce(points)), axis=0) + 1e-9)


def sample(rows: Array, most: int) -> Array:
    """The same choice every time. It is random since a stride would beat with a regular order."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def broken(lines: Array) -> Array:
    """Lines (k, points, 2) as one with breaks (2, n), which draws far sooner than many."""
    return np.pad(lines, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2).T


def joined(lines: Sequence[Array]) -> Array:
    """Likewise, for lines of different lengths."""
    gap = np.full((1, 2), np.nan)
    return np.vstack([part for line in lines for part in (line, gap)]).T


def outlines(centres: Array, covariance: Array, corners: int = 36) -> Array:
    """Of the 95 % ellipses (k, corners + 1, 2)."""
    variances, directions = np.linalg.eigh(covariance)
    turn = np.linspace(0, 2 * np.pi, corners + 1)
    semi_axes = _RADIUS_95 * directions * np.sqrt(variances.clip(min=0))[:, None]
    return np.asarray(centres[:, None] + (semi_axes @ [np.cos(turn), np.sin(turn)]).mT)


def worth_room(outlines: Array, nodes: Array) -> Array:
    """The points of the ellipses that a map widens for. Larger ones would dwarf the nodes."""
    modest = np.ptp(outlines, axis=1).max(axis=1) < extent(nodes).max() / 2
    return np.asarray(outlines[modest].reshape(-1, 2))


def _uncrowded(centres: Array, covariance: Array) -> Array:
    """The rows nearest to the middles of cells that hold a typical ellipse; all, if that is most.

    The choice is blind to a row's own ellipse, so it favours neither small nor large ones.
    """
    if len(centres) <= _FEW_ELLIPSES:
        return np.arange(len(centres))
    variance = np.median(covariance[:, 0, 0] + covariance[:, 1, 1]).clip(min=0) / 2
    width = 2 * _RADIUS_95 * np.sqrt(variance)
    side = max(_ELBOW_ROOM * width, extent(centres).max() / _MOST_CELLS)
    cells, within = np.divmod((centres - centres.min(axis=0)) / side, 1)
    order = np.argsort(np.square(within - 0.5).sum(axis=1), kind="stable")
    rows = order[np.unique(cells[order] @ [_MOST_CELLS + 1, 1], return_index=True)[1]]
    return rows if 2 * len(rows) <= len(centres) or len(centres) > _MOST_CELLS**2 else order

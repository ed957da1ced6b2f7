"""The line or plane that a node's neighbours, or a group's, lie closest to."""

from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.core.batch import Batch
from locmds.problem.problem import Problem

SIGHTED = 6  # bearings of a node, which no mirror image would keep
_SHORTEST = 0.1  # of a typical link: a shorter range bends too fast to count as a quadratic


def has_unsighted_source(batch: Batch) -> Array:
    """(trials,): whether some source has too few bearings to rule out its mirror image."""
    return np.asarray(batch.sightings[:, ~batch.is_anchor].min(axis=1) < SIGHTED)


class Mirrors(NamedTuple):
    """By trial and group. Each range that leaves the group counts by weight / length²."""

    centre: Array  # (trials, groups, d)
    normal: Array  # (trials, groups, d); square to any direction that is held
    pull: Array  # the sum of those weights
    thickness: Array  # the neighbours' weighted sum of squared distances from the mirror
    misfit: Array  # the cost of those ranges
    ranges: Array  # how many there are

    def reflect(self, trials: Array, groups: Array, points: Array) -> Array:
        centre, normal = self.centre[trials, groups], self.normal[trials, groups]
        reflected: Array = points - 2 * np.vecdot(points - centre, normal)[..., None] * normal
        return reflected


def mirrors(problem: Problem, state: Array, group: Array) -> Mirrors:
    """`group` (trials, n) numbers each node's group, or is -1."""
    layout, held = problem.layout, np.ascontiguousarray(problem.held_along(state))
    positions, target = (
        np.ascontiguousarray(layout.positions(state)),
        problem.as_straight(state).target,
    )
    rows = np.flatnonzero(layout.ranging).view(np.uintp)
    found = np.zeros((len(state), int(group.max()) + 1, 10))
    _mirrors(
        rows,
        layout.links,
        target,
        problem.weight,
        positions,
        group,
        held,
        _SHORTEST * problem.size[:, 0],
        found,
    )
    dim = layout.dim
    return Mirrors(found[..., :dim], found[..., 3 : 3 + dim], *np.moveaxis(found[..., 6:], 2, 0))


@kernel
def _mirrors(
    rows: Array,
    links: Array,
    target: Array,
    weight: Array,
    positions: Array,
    group: Array,
    held: Array,
    shortest: Array,
    found: Array,
) -> None:
    solid = positions.shape[2] == 3
    sums = np.empty((found.shape[1], 15))
    for trial in range(len(positions)):
        sums[:] = 0.0
        for row in rows:
            i, j = np.uintp(links[row, 0]), np.uintp(links[row, 1])
            if group[trial, i] == group[trial, j] or weight[trial, row] == 0:
                continue
            square = 1e-60 + (positions[trial, i, 0] - positions[trial, j, 0]) ** 2
            square += (positions[trial, i, 1] - positions[trial, j, 1]) ** 2
            if solid:
                square += (positions[trial, i, 2] - positions[trial, j, 2]) ** 2
            p = weight[trial, row] / max(square, shortest[trial] ** 2)
            cost = weight[trial, row] * (np.sqrt(square) - target[trial, row, 0]) ** 2
            for _ in range(2):
                i, j = j, i
                if group[trial, i] < 0:
                    continue
                g: Any = np.uintp(group[trial, i])
                x, y = positions[trial, j, 0], positions[trial, j, 1]
                sums[g, 0] += p
                sums[g, 1] += p * x
                sums[g, 2] += p * y
                sums[g, 3] += p * x * x
                sums[g, 4] += p * x * y
                sums[g, 5] += p * y * y
                sums[g, 6] += cost
                sums[g, 7] += 1.0
                if solid:
                    z = positions[trial, j, 2]
                    sums[g, 8] += p * z
                    sums[g, 9] += p * x * z
                    sums[g, 10] += p * y * z
                    sums[g, 11] += p * z * z
                    for axis in range(3):
                        sums[g, 12 + axis] += held[trial % len(held), i, axis]
        for g in range(len(sums)):
            p = sums[g, 0] + 1e-300
            x, y, z = sums[g, 1] / p, sums[g, 2] / p, sums[g, 8] / p
            xx, xy, yy = sums[g, 3] / p - x * x, sums[g, 4] / p - x * y, sums[g, 5] / p - y * y
            xz, yz, zz = sums[g, 9] / p - x * z, sums[g, 10] / p - y * z, sums[g, 11] / p - z * z
            u, v, w = sums[g, 12], sums[g, 13], sums[g, 14] if solid else 1.0
            k = 1e3 * (xx + yy + zz) / (u * u + v * v + w * w + 1e-100)  # no normal along these
            xx, xy, xz = xx + k * u * u, xy + k * u * v, xz + k * u * w
            yy, yz, zz = yy + k * v * v, yz + k * v * w, zz + k * w * w
            # The normal is the top eigenvector of the scatter's adjugate, found by squaring it.
            a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
            d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
            for _ in range(3):
                k = 1.0 / ((a + d + f) ** 2 + 1e-300)
                a, b, c, d, e, f = (
                    k * (a * a + b * b + c * c),
                    k * (a * b + b * d + c * e),
                    k * (a * c + b * e + c * f),
                    k * (b * b + d * d + e * e),
                    k * (b * c + d * e + e * f),
                    k * (c * c + e * e + f * f),
                )
            u, v, w = (a, b, c) if a >= d and a >= f else (b, d, e) if d >= f else (c, e, f)
            k = 1.0 / np.sqrt(u * u + v * v + w * w + 1e-300)
            u, v, w = k * u, k * v, k * w
            across = (
                xx * u * u + yy * v * v + zz * w * w + 2 * (xy * u * v + xz * u * w + yz * v * w)
            )
            for place, entry in enumerate(
                (x, y, z, u, v, w, p, p * across, sums[g, 6], sums[g, 7])
            ):
                found[trial, g, place] = entry

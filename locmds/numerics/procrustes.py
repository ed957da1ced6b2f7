"""The rigid motion, or similarity, that lays one set of points on another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array, as_floats


@dataclass(frozen=True)
class Alignment:
    """points -> scale * points @ rotation + translation. Leading axes are a batch."""

    rotation: Array
    scale: Array
    translation: Array

    def apply(self, points: ArrayLike) -> Array:
        moved: Array = as_floats(points) @ (self.scale[..., None, None] * self.rotation)
        moved += self.translation[..., None, :]
        return moved


def procrustes(
    source: ArrayLike, target: ArrayLike, *, scale: bool = False, reflection: bool = True
) -> Alignment:
    """The least-squares alignment of `source` (..., n, d) onto `target`.

    A point with a NaN in either set takes no part in the fit. With none left, nothing moves.
    """
    source, target = np.asarray(source, float), np.asarray(target, float)
    used = np.isfinite((source + target) @ np.ones((source.shape[-1], 1)))
    if not used.all():
        source, target = np.where(used, source, 0), np.where(used, target, 0)
    share = used.astype(float).mT
    share /= np.maximum(share @ share.mT, 1)
    source_centre, target_centre = share @ source, share @ target
    source = (source - source_centre) * used
    covariance = source.mT @ (target - target_centre)
    rotation = nearest_orthogonal(covariance, reflection)
    factor = np.ones(source.shape[:-2])
    if scale:
        spread = (source**2).sum(axis=(-2, -1))
        np.divide((rotation * covariance).sum(axis=(-2, -1)), spread, out=factor, where=spread > 0)
    translation = target_centre - factor[..., None, None] * (source_centre @ rotation)
    return Alignment(rotation, factor, translation[..., 0, :])


def nearest_orthogonal(matrix: Array, reflection: bool) -> Array:
    if matrix.shape[-1] == 2:  # in closed form, since a study asks once a trial
        a, b, c, d = matrix[..., 0, 0], matrix[..., 0, 1], matrix[..., 1, 0], matrix[..., 1, 1]
        sign = np.where(reflection & (a * d < b * c), -1.0, 1.0)
        angle = np.arctan2(b - sign * c, a + sign * d)
        cos, sin = np.cos(angle), np.sin(angle)
        return np.stack([cos, sin, -sign * sin, sign * cos], axis=-1).reshape(matrix.shape)
    left, _, right = np.linalg.svd(matrix)
    if not reflection:
        left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., None]
    rotation: Array = left @ right
    return rotation

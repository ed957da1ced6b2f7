"""What too few anchors leave open for a whole run, whatever its paths are."""

import numpy as np

from locmds.arrays import Array
from locmds.problem.build import heading_nodes
from locmds.tracking.run import Run


def has_a_frame(run: Run) -> bool:
    """False if everything may turn about one anchor, or in space about two."""
    batch, (count, axes) = run.batch, _anchors(run).shape
    if "azimuth" in batch.readings or np.isfinite(batch.heading[0, heading_nodes(batch)]).any():
        return True
    return bool(count == 0 or count >= (2 if _is_handed(run) else axes))


def mirrored(run: Run, places: Array) -> Array:
    """The images of places (e, d) in a line through two anchors or a plane through three, if the
    readings cannot tell them apart. Otherwise NaN."""
    anchors, images = _anchors(run), places.copy()
    count, axes = anchors.shape
    if count != axes or _is_handed(run) or run.batch.walls:
        return places * np.nan
    normal = np.linalg.svd(anchors[1:] - anchors[0])[2][-1]
    images[:, :axes] -= 2 * np.outer((places[:, :axes] - anchors[0]) @ normal, normal)
    allowed = not run.batch.bounds or not run.batch.bounds.way_back(images).any()
    return images if allowed else places * np.nan


def _anchors(run: Run) -> Array:
    """Those that are heard, along the axes on which every other node is free."""
    batch = run.batch
    axes = int(batch.unknown[~batch.is_anchor].all(axis=0).sum())
    return np.asarray(
        batch.known[0, np.flatnonzero(run.heard & batch.is_anchor[: run.statics]), :axes]
    )


def _is_handed(run: Run) -> bool:
    """Whether anything tells left from right."""
    return bool(run.wheels) or bool(run.problem.layout.angular.any())

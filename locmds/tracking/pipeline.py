"""The one way from a run to its paths:

sweeps -> survey the beacons -> snapshots -> smooth -> weigh a second course -> check the anchors
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import AnchorFault, Estimates
from locmds.inference.mistakes import likely_mistakes
from locmds.inference.pipeline import infer
from locmds.limits import check_limit
from locmds.tracking import anchors
from locmds.tracking.anchors import Health, Moves
from locmds.tracking.fit import Fit
from locmds.tracking.mirrors import SecondCourse, deviance, second_course
from locmds.tracking.run import Run, with_statics
from locmds.tracking.sketch import Sketch
from locmds.tracking.smoother import FROM_INSIDE, begun, settled
from locmds.tracking.snapshots import Snapshots
from locmds.tracking.survey import resurveyed, surveyed
from locmds.tracking.sweeps import Sweeps

_TO_SURVEY, _TO_CHECK = 300, 50  # snapshots that place unknown beacons, and that check the anchors
_EACH_BEACON, _RESURVEYS = 30, 5  # snapshots, where that is more; and fits
_WELL_PLACED = 0.5  # of a tag's snapshots: with fewer, its odometry gives the better start
_ROUGH = 0.05  # of a link: errors that last and are so large can hold a path on the wrong side
_progress = logging.getLogger("locmds").info


class Sample(NamedTuple):
    """Some sweeps, solved together as `locate` solves epochs."""

    sweeps: Sweeps
    found: Estimates

    @classmethod
    def of(cls, sweeps: Sweeps, most: int) -> "Sample":
        some = sweeps.sample(most)
        return cls(some, infer(some.batch))


class Tracks(NamedTuple):
    fit: Fit
    health: Health
    moves: Moves
    snapshots: Snapshots
    second: SecondCourse | None
    sample: Sample | None = None  # if anchors were mended or beacons surveyed by it
    faults: tuple[AnchorFault, ...] = ()
    mistakes: Sequence[str] = ()  # of units or conventions


def follow(run: Run) -> Tracks:
    check_limit("tags that read each other", np.bincount(run.group).max(), "the run")
    _progress("finding a path")
    sweeps, sample = Sweeps.of(run), None
    if len(run.beacons) and not run.wheels:
        sample = Sample.of(sweeps, max(_TO_SURVEY, _EACH_BEACON * len(run.beacons)))
    tracks = _followed(run, sweeps, sample)
    if len(tracks.moves.anchors) > 1 and anchors.is_suspicious(*tracks[:3]):
        _progress("checking the anchors")
        return _checked(tracks, sample or Sample.of(sweeps, _TO_CHECK))
    return tracks


def _checked(tracks: Tracks, sample: Sample) -> Tracks:
    """With the sample's faults mended, if the whole run bears them out."""
    mistakes, mistaken = likely_mistakes(sample.sweeps.batch, sample.found)
    if mistaken:
        return tracks._replace(mistakes=mistakes)
    faults, run = [fault for fault in sample.found.faults if fault.mended], tracks.fit.run
    faulty = [fault.rows[0] for fault in faults if fault.cause == "faulty"]
    if not faults or any(anchors.is_only_late(tracks.fit, tracks.health, k) for k in faulty):
        return tracks
    run = run.with_batch(anchors.as_checked(run.batch, sample.found, run.statics))
    kept = (run.problem.weight > 0) & (run.row_node >= run.statics)
    if not run.problem.layout.sum_by_term(kept).all():  # it would lose a whole kind of reading
        return tracks
    mended = _followed(run, Sweeps.of(run), sample)
    if len(faulty) == len(faults) or anchors.is_mended(tracks.fit, mended.fit):
        return mended._replace(faults=sample.found.faults)
    return tracks


def _followed(run: Run, sweeps: Sweeps, sample: Sample | None) -> Tracks:
    """A beacon that was first seen from one side may have been put on the wrong side of the path.
    The whole path shows that, and then all is fitted again."""
    statics, reckoned = _statics(run, sample)
    for _ in range(_RESURVEYS):
        tracks = _smoothed(run, sweeps, statics, reckoned)._replace(sample=sample)
        statics, moved = resurveyed(tracks.fit)
        if not moved:
            break
        knots, path = tracks.fit.unknowns.knots, tracks.fit.values.path[:, 0]
        spans = [knots.span(int(each.tag[0])) for each in reckoned]
        reckoned = [Sketch(knots.tag[span], knots.time[span], path[span]) for span in spans]
    return tracks


def _smoothed(run: Run, sweeps: Sweeps, statics: Array, reckoned: list[Sketch]) -> Tracks:
    sweeps = sweeps._replace(batch=with_statics(sweeps.batch, statics))
    snapshots = Snapshots.of(sweeps)
    for tag in list(run.wheels)[len(reckoned) :]:
        if snapshots.alone[snapshots.tag == tag].mean() < _WELL_PLACED:
            path, _ = surveyed(run.with_batch(with_statics(run.batch, statics)), tag)
            reckoned = [*reckoned, path]
    sketches = snapshots.sketches()
    for path in reckoned:
        sketches = [sketch.with_path(path) for sketch in sketches]

    _progress("fitting the motion and the noise")
    (best, *rivals), statics, second = sketches, np.nan_to_num(statics), None
    fit = settled(begun(run, best, statics))
    if _is_pushed_about(fit):
        rivals.insert(0, sweeps.inside(best))
        fit = min(fit, settled(begun(run, rivals[0], statics), FROM_INSIDE), key=deviance)
    for rival in rivals:
        fit, second = second_course(fit, rival)
    health = Health.of(fit)
    return Tracks(fit, health, Moves.of(fit, health), snapshots, second)


def _statics(run: Run, sample: Sample | None) -> tuple[Array, list[Sketch]]:
    """The static nodes' places (s, d), and the path of the tag whose odometry surveyed any."""
    statics = run.batch.known[0, : run.statics]
    if sample:
        statics = np.where(np.isnan(statics), sample.found.positions[0, : run.statics], statics)
    if not run.wheels or not np.isnan(statics[run.heard]).any():
        return statics, []
    path, places = surveyed(run, next(iter(run.wheels)))
    return np.where(np.isnan(statics), places, statics), [path]


def _is_pushed_about(fit: Fit) -> bool:
    """Whether walls may have pushed the snapshots outward, and so across a line of anchors."""
    return any(
        law.correlation and sigma > _ROUGH * (fit.run.size if kind == "range" else 1)
        for kind, law, sigma in zip(fit.run.batch.readings, fit.laws, fit.sigmas, strict=True)
        if kind in ("range", "rss")
    )

"""The one way from a run to its paths:

sweeps -> survey the beacons -> snapshots -> smooth -> weigh a second course -> check the anchors
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from locmds.core.estimate import AnchorFault, Estimates
from locmds.inference.mistakes import likely_mistakes
from locmds.inference.pipeline import infer
from locmds.tracking.anchors import Health, as_checked, is_mended
from locmds.tracking.fit import Fit, deviance, sigmas
from locmds.tracking.mirrors import SecondCourse, second_course
from locmds.tracking.run import Run, with_statics
from locmds.tracking.sketch import Sketch
from locmds.tracking.smoother import FROM_INSIDE, begun, settled
from locmds.tracking.snapshots import Snapshots, Sweeps
from locmds.tracking.survey import surveyed

_TO_SURVEY, _TO_CHECK = 300, 80  # snapshots that place unknown beacons, and that check the anchors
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
    snapshots: Snapshots
    second: SecondCourse | None
    sample: Sample | None  # if the anchors were checked or beacons surveyed from it
    faults: tuple[AnchorFault, ...] = ()
    mistakes: Sequence[str] = ()  # of units or conventions


def follow(run: Run) -> Tracks:
    _progress("finding a path")
    sweeps, sample = Sweeps.of(run), None
    if run.batch.unknown[: run.statics][run.heard].any() and not run.wheels:
        sample = Sample.of(sweeps, _TO_SURVEY)
    tracks = _followed(run, sweeps, sample)
    if len(tracks.health.anchors) <= run.batch.dim or not tracks.health.suspicious(tracks.fit):
        return tracks
    _progress("checking the anchors")
    sample = sample or Sample.of(sweeps, _TO_CHECK)
    mistakes, mistaken = likely_mistakes(sample.sweeps.batch, sample.found)
    if mistaken:
        return tracks._replace(mistakes=mistakes)
    causes = {fault.cause for fault in sample.found.faults if fault.mended}
    if causes:
        run = run.with_batch(as_checked(run.batch, sample.found, run.statics))
        mended = _followed(run, Sweeps.of(run), sample)
        if causes == {"faulty"} or is_mended(tracks.fit, mended.fit):
            return mended._replace(faults=sample.found.faults)
    return tracks


def _followed(run: Run, sweeps: Sweeps, sample: Sample | None) -> Tracks:
    statics, reckoned = run.batch.known[0, : run.statics], list[Sketch]()
    if sample:
        statics = np.where(np.isnan(statics), sample.found.positions[0, : run.statics], statics)
    if run.wheels and np.isnan(statics[run.heard]).any():
        path, places = surveyed(run, next(iter(run.wheels)))
        statics, reckoned = np.where(np.isnan(statics), places, statics), [path]
    sweeps = sweeps._replace(batch=with_statics(sweeps.batch, statics))
    snapshots = Snapshots.of(sweeps)
    for tag in list(run.wheels)[len(reckoned) :]:
        if snapshots.alone[snapshots.tag == tag].mean() < _WELL_PLACED:
            reckoned.append(surveyed(run.with_statics(statics), tag)[0])
    best, rival = snapshots.sketches()
    for path in reckoned:
        best, rival = best.with_path(path), rival and rival.with_path(path)

    _progress("fitting the motion and the noise")
    fit, rivals = settled(begun(run, best, np.nan_to_num(statics))), [rival] if rival else []
    if _is_pushed_about(fit):
        inside = sweeps.inside(best)
        fit = min(
            fit, settled(begun(run, inside, np.nan_to_num(statics)), FROM_INSIDE), key=deviance
        )
        rivals = [inside, *rivals]
    second = None
    for rival in rivals:
        better, second = second_course(fit, rival)
        if better:
            before = Sketch(*fit.unknowns.knots, second.path[:, 0])
            fit = settled(better, ())
            second = second_course(fit, before, keep=True)[1]
    return Tracks(fit, Health.of(fit), snapshots, second, sample)


def _is_pushed_about(fit: Fit) -> bool:
    run = fit.unknowns.run
    return any(
        law.correlation and sigma > _ROUGH * (run.size if kind == "range" else 1)
        for kind, law, sigma in zip(run.batch.readings, fit.laws, sigmas(fit), strict=True)
        if kind in ("range", "rss")
    )

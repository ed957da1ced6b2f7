"""Draw, solve and score one chunk of trials."""

import time
from dataclasses import dataclass, replace

import numpy as np
from numba.core import event

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates, Status
from locmds.io.scenarios import Point
from locmds.simulation.scene import Scene, draw
from locmds.simulation.scores import Distribution, aligned, errors
from locmds.solvers.base import Solver
from locmds.solvers.tracked import Smoother
from locmds.study.paired import moments
from locmds.study.posterior import posterior_bound
from locmds.study.truth import Truth


@dataclass(frozen=True)
class Outcome:
    """What one solver made of a batch."""

    estimates: Estimates
    failures: dict[int, str]  # by trial
    seconds: float
    batch_error: str = ""  # of trials that failed together, though none fails alone


@dataclass(frozen=True)
class Score:
    """One solver's results on some trials."""

    columns: dict[str, Array]  # of trials.csv
    nodes: dict[str, Array]  # of node_errors.csv, if that is asked for
    errors: Distribution
    bounds: Distribution
    pairs: Array  # its moments with each solver before it; see paired.py
    seconds: float


def score_chunk(point: Point, chunk: range, per_node: bool) -> dict[str, Score]:
    scene = draw(point.scenario, chunk, point.surface)
    if (left := point.scenario.trials - chunk.start) < len(chunk):
        scene = scene.take(slice(left))
    truth, anchors = Truth(scene), int(scene.batch.is_anchor.sum())
    bound, scores, earlier = truth.bound(scene.as_drawn), {}, list[Array]()
    for label, solver in point.solvers.items():
        outcome = attempt(solver, scene.batch)
        outcome = replace(outcome, estimates=truth.judged(solver, outcome.estimates))
        positions = aligned(outcome.estimates.positions, scene.positions, anchors > 0)
        own = solver.restricted(scene.as_drawn)
        values = {
            "error": errors(positions, scene.positions),
            "crlb": np.sqrt(bound),
            "crlb_own": np.nan * bound if solver.range_free else np.sqrt(truth.bound(own)),
        }
        if isinstance(solver, Smoother):
            posterior = np.sqrt(posterior_bound(point.scenario, scene, solver.causal))
            values |= {"crlb": posterior, "crlb_own": posterior}
        values = {name: value[:, anchors:] for name, value in values.items()}
        error = values["error"]
        scores[label] = Score(
            _by_trial(outcome, values, chunk.start),
            _by_node(scene, values, chunk.start) if per_node else {},
            Distribution.of(error),
            Distribution.of(values["crlb"][~np.isnan(error)]),
            np.array([moments(error, other) for other in earlier]),
            outcome.seconds,
        )
        earlier.append(error)
    return scores


def attempt(solver: Solver, batch: Batch) -> Outcome:
    """Solve the batch at once if that works, and otherwise find out which trials fail."""
    batch, failures, batch_error, seconds = solver.restricted(batch), {}, "", 0.0
    if solver.batched and batch.trials > 1:
        try:
            found, seconds = _timed(solver, batch)
            return Outcome(found, {}, seconds)
        except Exception as error:
            _pass_on_interrupt(error)
            batch_error = f"{type(error).__name__}: {error}"
    whole = Estimates.bare(np.full(batch.known.shape, np.nan))
    for trial in range(batch.trials):
        try:
            one, spent = _timed(solver, batch.take(slice(trial, trial + 1)))
        except Exception as error:  # a solver may raise anything; the trial is counted as failed
            _pass_on_interrupt(error)
            failures[trial] = f"{type(error).__name__}: {error}"
            continue
        whole.put(slice(trial, trial + 1), one)
        seconds += spent
    return Outcome(whole, failures, seconds, "" if failures else batch_error)


def _timed(solver: Solver, batch: Batch) -> tuple[Estimates, float]:
    """numba holds its lock while it compiles, and while it loads what it once compiled."""
    solve, compiling = solver.prepared(batch), event.TimingListener()
    with event.install_listener("numba:compiler_lock", compiling):
        began = time.perf_counter()
        found = solve()
        spent = time.perf_counter() - began
    return found, max(spent - (compiling.duration if compiling.done else 0), 0)


def _pass_on_interrupt(error: BaseException | None) -> None:
    """numba wraps a Ctrl-C in other errors. It must not be saved as a trial that failed."""
    while error is not None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        error = error.__cause__ or error.__context__


def _by_trial(outcome: Outcome, values: dict[str, Array], first_trial: int) -> dict[str, Array]:
    """`values` are each source's error and bounds (trials, sources)."""
    found, (trials, sources) = outcome.estimates, values["error"].shape
    scored = ~np.isnan(values["error"])
    count, status = scored.sum(axis=1), found.status[:, -sources:]
    failed, message = np.zeros(trials, np.int8), np.full(trials, outcome.batch_error, object)
    failed[list(outcome.failures)] = 1
    message[list(outcome.failures)] = list(outcome.failures.values())
    share = np.where(failed, np.nan, 1 / sources)

    def root_mean_square(name: str) -> Array:
        squares = np.where(scored, values[name], 0) ** 2
        return np.asarray(np.sqrt(squares.sum(axis=1) / np.where(count, count, np.nan)))

    return {
        "trial": first_trial + np.arange(trials),
        "failed": failed,
        "placed": count,
        "unplaced": (sources - count) * share,
        "ambiguous": (status == Status.AMBIGUOUS.code).sum(axis=1) * share,
        "rmse": root_mean_square("error"),
        "worst": np.fmax.reduce(values["error"], axis=1),
        "crlb": root_mean_square("crlb"),
        "error": message,
        "unconverged": (scored & ~found.converged[:, -sources:]).any(axis=1).astype(np.int8),
        "inconsistent": (status == Status.INCONSISTENT.code).sum(axis=1) * share,
        "crlb_own": root_mean_square("crlb_own"),
    }


def _by_node(scene: Scene, values: dict[str, Array], first_trial: int) -> dict[str, Array]:
    trials, sources = values["error"].shape
    places = scene.positions[:, -sources:].reshape(trials * sources, -1)
    time = scene.batch.time
    return {
        "trial": np.repeat(first_trial + np.arange(trials), sources),
        **({} if time is None else {"time": time[-sources:]}),
        "id": np.tile(np.array(scene.batch.ids[-sources:], object), trials),
        **dict(zip("xyz", places.T, strict=False)),
        **{name: value.ravel() for name, value in values.items()},
    }

"""Draw, solve and score one chunk of trials."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates, Status
from locmds.inference.bound import cramer_rao
from locmds.inference.verdicts import judged_by
from locmds.io.scenarios import Point
from locmds.simulation.scene import Scene, draw
from locmds.simulation.scores import Distribution, aligned, errors
from locmds.solvers.base import Solver
from locmds.solvers.ml import MaximumLikelihood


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
    errors: Distribution
    bounds: Distribution
    seconds: float


def score_chunk(point: Point, chunk: range) -> dict[str, Score]:
    scene = draw(point.scenario, chunk, point.surface)
    if (left := point.scenario.trials - chunk.start) < len(chunk):
        scene = scene.take(slice(left))
    best, outcomes = solve_all(point.solvers, scene.batch)
    placed = ~np.isnan(best.positions[:, :, 0])
    bound = np.einsum(
        "tnaa->tn", cramer_rao(scene.as_drawn, scene.positions, scene.heading, placed)
    )
    return {
        label: _score(scene, outcome, bound, chunk.start) for label, outcome in outcomes.items()
    }


def solve_all(solvers: dict[str, Solver], batch: Batch) -> tuple[Estimates, dict[str, Outcome]]:
    """The maximum-likelihood estimates, which judge every solver, and each solver's outcome."""
    reference = _attempt(MaximumLikelihood().estimate, batch, True)
    outcomes = {}
    for label, solver in solvers.items():
        if isinstance(solver, MaximumLikelihood) and solver.is_default_on(batch):
            outcomes[label] = reference
        elif isinstance(solver, MaximumLikelihood):
            outcomes[label] = _attempt(solver.estimate, batch, True)
        else:
            raw = _attempt(solver.estimate, batch, solver.batched)
            judged = judged_by(reference.estimates, batch, raw.estimates)
            outcomes[label] = Outcome(
                judged,
                reference.failures | raw.failures,
                raw.seconds,
                raw.batch_error or reference.batch_error,
            )
    return reference.estimates, outcomes


def _attempt(solve: Callable[[Batch], Estimates], batch: Batch, together: bool) -> Outcome:
    """Solve the batch at once if that works, and otherwise find out which trials fail."""
    began, failures, batch_error = time.perf_counter(), {}, ""
    if together and batch.trials > 1:
        try:
            return Outcome(solve(batch), {}, time.perf_counter() - began)
        except Exception as error:
            _pass_on_interrupt(error)
            batch_error = f"{type(error).__name__}: {error}"
    whole = Estimates.bare(np.full(batch.known.shape, np.nan))
    for trial in range(batch.trials):
        try:
            one = solve(batch.take(slice(trial, trial + 1)))
        except Exception as error:  # a solver may raise anything; the trial is counted as failed
            _pass_on_interrupt(error)
            failures[trial] = f"{type(error).__name__}: {error}"
            continue
        whole.put(slice(trial, trial + 1), one)
    return Outcome(whole, failures, time.perf_counter() - began, "" if failures else batch_error)


def _pass_on_interrupt(error: BaseException | None) -> None:
    """numba wraps a Ctrl-C in other errors. It must not be saved as a trial that failed."""
    while error is not None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        error = error.__cause__ or error.__context__


def _score(scene: Scene, outcome: Outcome, bound: Array, first_trial: int) -> Score:
    batch, found = scene.batch, outcome.estimates
    sources = slice(int(batch.is_anchor.sum()), None)
    positions = aligned(found.positions, scene.positions, bool(batch.is_anchor.any()))
    error = errors(positions[:, sources], scene.positions[:, sources])
    scored = ~np.isnan(error)
    bound, count = np.where(scored, np.maximum(bound[:, sources], 0), np.nan), scored.sum(axis=1)
    failed, message = (
        np.zeros(batch.trials, np.int8),
        np.full(batch.trials, outcome.batch_error, object),
    )
    failed[list(outcome.failures)], message[list(outcome.failures)] = (
        1,
        list(outcome.failures.values()),
    )
    share = np.where(failed, np.nan, 1 / error.shape[1])
    divisor = np.where(count, count, np.nan)
    columns = {
        "trial": first_trial + np.arange(batch.trials),
        "failed": failed,
        "placed": count,
        "unplaced": (error.shape[1] - count) * share,
        "ambiguous": (found.status == Status.AMBIGUOUS.code).sum(axis=1) * share,
        "rmse": np.sqrt(np.nansum(error**2, axis=1) / divisor),
        "worst": np.fmax.reduce(error, axis=1),
        "crlb": np.sqrt(np.nansum(bound, axis=1) / divisor),
        "error": message,
        "unconverged": (scored & ~found.converged[:, sources]).any(axis=1).astype(np.int8),
    }
    return Score(columns, Distribution.of(error), Distribution.of(np.sqrt(bound)), outcome.seconds)

"""From a batch of readings to a least-squares problem, and from positions to its state."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch, Readings
from locmds.models.geometry import ANGLES, MODEL_OF, RANGE
from locmds.models.noise import Gaussian, LogNormal, NoiseLaw, VonMises, depends_on_distance
from locmds.models.signal import USUAL_EXPONENT, per_neper
from locmds.numerics.sums import sum_by
from locmds.problem.layout import Layout
from locmds.problem.on_surface import SurfaceProblem
from locmds.problem.problem import Problem

# Until its sigma is fitted, a kind of reading counts as this good: in radians, or of a link's
# length.
_GUESSED_SIGMA = 0.02
_GUESSED_DECIBELS = 4.0


def spans(batch: Batch) -> dict[str, slice]:
    """The rows of the problem that each kind of reading takes."""
    ends = np.cumsum([0, *(len(readings.links) for readings in batch.readings.values())])
    return {kind: slice(ends[k], ends[k + 1]) for k, kind in enumerate(batch.readings)}


def heading_nodes(batch: Batch) -> Array:
    """The nodes whose headings are offsets 1, 2, ... of the state."""
    local = batch.readings.get("local_azimuth")
    return np.unique(local.links[:, 0]) if local else np.empty(0, np.int64)


def _clocks(batch: Batch) -> int:
    clock = batch.readings["tdoa"].clock if "tdoa" in batch.readings else None
    return 0 if clock is None else int(clock.max(initial=-1)) + 1


def path_loss_guess(batch: Batch) -> tuple[Array, Array]:
    """p0 and the exponent (trials, 1): as stated, or such that a typical link has a typical
    length."""
    stated, ones = batch.path_loss, np.ones((batch.trials, 1))
    exponent = ones * (stated.exponent or USUAL_EXPONENT)
    if stated.p0 is not None or "rss" not in batch.readings:
        return ones * (stated.p0 or 0), exponent
    rss = batch.readings["rss"]
    mean = np.nansum(rss.value, axis=1, keepdims=True) / np.maximum(
        rss.present.sum(axis=1, keepdims=True), 1
    )
    return mean + per_neper(exponent) * np.log(0.8 * batch.size), exponent


def as_ranges(batch: Batch) -> Batch:
    """For methods that take only ranges: those that the signal strengths imply, if it has none."""
    if "range" in batch.readings or "rss" not in batch.readings:
        return batch
    rss, (p0, exponent) = batch.readings["rss"], path_loss_guess(batch)
    sigma = float(np.mean(noise_laws(batch)["rss"].sigma))
    value = np.exp(np.clip((p0 - rss.value) / per_neper(exponent), -30, 30) - sigma**2 / 2)
    return replace(
        batch, readings=batch.readings | {"range": Readings(rss.links, value, LogNormal(sigma))}
    )


def noise_laws(batch: Batch) -> dict[str, NoiseLaw]:
    """Each kind's law: a guess where none was stated, and a tiny sigma in place of zero.

    That of RSS is for the logarithm of the distance.
    """
    laws: dict[str, NoiseLaw] = {}
    unit = {kind: batch.size if MODEL_OF[kind] == RANGE else 1.0 for kind in batch.readings}
    for kind, readings in batch.readings.items():
        default = VonMises if MODEL_OF[kind] in ANGLES else Gaussian
        laws[kind] = readings.noise or default(_GUESSED_SIGMA * unit[kind])
        if kind == "rss":
            decibels = readings.noise.sigma if readings.noise else _GUESSED_DECIBELS
            laws[kind] = Gaussian(decibels / per_neper(batch.path_loss.exponent or USUAL_EXPONENT))
    widest = max(float(np.max(law.sigma, initial=0)) / unit[kind] for kind, law in laws.items())
    for kind, law in laws.items():
        if np.min(law.sigma, initial=1) == 0:
            sigma = np.maximum(law.sigma, max(1e-4 * widest, 1e-10) * unit[kind])
            laws[kind] = VonMises(sigma) if MODEL_OF[kind] in ANGLES else Gaussian(sigma)
    return laws


def first_weights(batch: Batch) -> dict[str, Array]:
    """Inverse variances (trials, m) by kind, judged from the readings alone. A gap weighs zero."""
    weights = {}
    for kind, law in noise_laws(batch).items():
        value = batch.readings[kind].value
        if depends_on_distance(law):
            weight = law.information(np.fmax(value, 0.05 * batch.size))
        else:
            weight = 1 / law.sigma**2
        weights[kind] = np.where(batch.readings[kind].present, weight, 0.0)
    return weights


def likelihood(batch: Batch) -> Problem:
    """The problem whose cost is -2 ln likelihood, for Gaussian ranges and von Mises angles."""
    rows, turning = spans(batch), heading_nodes(batch)
    count = max(span.stop for span in rows.values())
    model, ends = np.empty(count, np.int64), np.zeros((count, 3), np.int64)
    channels = 2 if any(MODEL_OF[kind] in ANGLES for kind in rows) else 1
    target = np.zeros((batch.trials, count, channels))
    for kind, span in rows.items():
        readings = batch.readings[kind]
        links = readings.links
        model[span], ends[span, :2] = MODEL_OF[kind], links
        if kind == "local_azimuth":
            ends[span, 2] = 1 + turning.searchsorted(links[:, 0])
        elif readings.clock is not None:
            ends[span, 2] = 1 + len(turning) + readings.clock
        if kind == "rss":
            p0, exponent = path_loss_guess(batch)
            target[:, span, 0] = np.nan_to_num((p0 - readings.value) / per_neper(exponent))
        elif MODEL_OF[kind] == RANGE:
            np.copyto(target[:, span, 0], readings.value, where=readings.present)
        else:
            target[:, span] = readings.channels
    free = batch.unknown | (batch.is_anchor & (batch.anchor_sigma > 0))[:, None]
    free_offsets = np.concatenate(
        [[False], np.isnan(batch.heading[0, turning]), np.ones(_clocks(batch), bool)]
    )
    layout = Layout(model, ends, free, free_offsets, batch.size, batch.trials)
    weights = list(first_weights(batch).values())
    problem = Problem.of(layout, target, np.hstack(weights) if weights[1:] else weights[0])
    problem = replace(problem, bounds=batch.bounds)
    if batch.surface:
        problem = SurfaceProblem(
            **vars(problem),
            surface=batch.surface,
            geodesic=batch.geodesic,
            height_sigma=batch.height_sigma,
        )
    if np.any(batch.anchor_sigma):
        surveyed = state_of(batch, np.nan_to_num(batch.known))
        weight = np.zeros_like(surveyed)
        sigma = np.where(batch.is_anchor & (batch.anchor_sigma > 0), batch.anchor_sigma, np.inf)
        layout.positions(weight)[:] = sigma[:, None] ** -2
        problem = problem.with_prior(surveyed, weight)
    return problem


def with_information(problem: Problem, batch: Batch, state: Array) -> Problem:
    """The problem with each reading weighed by its Fisher information at this state."""
    weight = (problem.weight > 0).astype(float)
    for law, span in zip(noise_laws(batch).values(), spans(batch).values(), strict=True):
        value = np.empty(0)
        if depends_on_distance(law):
            value = problem.predicted(state)[:, span]
        weight[:, span] *= law.information(np.maximum(value, 1e-4 * batch.size))
    return replace(problem, weight=weight)


def state_of(batch: Batch, positions: Array, heading: Array | None = None) -> Array:
    """The state (trials, s) of these positions. Headings default to the known ones, or zero."""
    heading = np.nan_to_num(
        (batch.heading if heading is None else heading)[:, heading_nodes(batch)]
    )
    zero, clocks = np.zeros((len(heading), 1)), np.zeros((len(heading), _clocks(batch)))
    return np.hstack([positions.reshape(len(heading), -1), zero, heading, clocks])


def with_best_offsets(problem: Problem, state: Array) -> Array:
    """The state with each unknown heading and clock set to suit the positions."""
    layout = problem.layout
    if (clocks := layout.free_offsets & ~layout.free_headings).any():
        state, labels = state.copy(), layout.ends[:, 2]
        total = sum_by(labels, problem.weight, len(clocks)) + 1e-300
        late = sum_by(labels, problem.weight * problem.residuals(state), len(clocks)) / total
        layout.offsets(state)[:] -= clocks * late
    if not layout.free_headings.any():
        return state
    rows = np.flatnonzero(layout.free_headings[layout.ends[:, 2]])
    positions = layout.positions(state)
    plan = positions[:, :, 0] + 1j * positions[:, :, 1]
    seen = plan[:, layout.ends[rows, 1]] - plan[:, layout.ends[rows, 0]]
    read = problem.target[:, rows, 0] - 1j * problem.target[:, rows, 1]
    votes = seen * read * (problem.weight[:, rows] / (np.abs(seen) + 1e-300))
    sums = sum_by(layout.ends[rows, 2], votes, len(layout.free_offsets))
    state = state.copy()
    layout.offsets(state)[:, layout.free_headings] = np.angle(sums[:, layout.free_headings])
    return state

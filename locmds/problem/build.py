"""From a batch of readings to a least-squares problem, and from positions to its state."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch, Readings
from locmds.limits import check_memory
from locmds.models.kinds import BETWEEN_EDGES, KINDS
from locmds.models.noise import SHORTEST_LINK, Gaussian, LogNormal, NoiseLaw, depends_on_distance
from locmds.models.signal import USUAL_EXPONENT, per_neper
from locmds.problem.assembly import TILT
from locmds.problem.layout import Layout, Term
from locmds.problem.on_surface import SurfaceProblem
from locmds.problem.problem import Problem

# A sigma of zero stands as this share of the noisiest kind's, and at least this share of its unit.
_ALL_BUT_EXACT, _EXACT = 1e-4, 1e-10
_FEW_ANGLES, _BYTES_AN_ANGLE = 100_000, 4000  # between edges: each has up to 45 cells in the matrix
_GEOMETRIC_MEAN_LINK = 0.8  # over the typical one
_LONGEST_LOG = 30.0  # keeps the range that an absurd RSS implies finite


def spans(batch: Batch) -> dict[str, slice]:
    """The rows of the problem that each kind of reading takes."""
    ends = [0, *accumulate(len(readings.links) for readings in batch.readings.values())]
    return {kind: slice(ends[k], ends[k + 1]) for k, kind in enumerate(batch.readings)}


def unit_of(batch: Batch, kind: str) -> Array:
    """(trials, 1): what the sigmas in the table of kinds are multiples of."""
    return batch.size if KINDS[kind].model.metric else np.ones_like(batch.size)


def heading_nodes(batch: Batch) -> Array:
    """The nodes whose headings are offsets 1, 2, ... of the state."""
    readers = [r.links[:, 0] for k, r in batch.readings.items() if KINDS[k].offset == "heading"]
    return np.unique(np.concatenate(readers)) if readers else np.empty(0, np.int64)


def path_loss_guess(batch: Batch) -> tuple[Array, float]:
    """p0 (trials, 1) and the exponent: as stated, or such that a typical link has a typical
    length."""
    stated, rss = batch.path_loss, batch.readings["rss"]
    exponent = stated.exponent or USUAL_EXPONENT
    if stated.p0 is not None:
        return np.full((batch.trials, 1), stated.p0), exponent
    mean = np.nansum(rss.value, axis=1) / np.maximum(rss.present.sum(axis=1), 1)
    return mean[:, None] + per_neper(exponent) * np.log(_GEOMETRIC_MEAN_LINK * batch.size), exponent


def _log_distances(batch: Batch) -> Array:
    p0, exponent = path_loss_guess(batch)
    return np.asarray((p0 - batch.readings["rss"].value) / per_neper(exponent))


def as_ranges(batch: Batch) -> Batch:
    """For methods that take only ranges: those that the signal strengths imply, if it has none."""
    if "range" in batch.readings or "rss" not in batch.readings:
        return batch
    sigma = float(np.mean(noise_laws(batch)["rss"].sigma))
    value = np.exp(np.clip(_log_distances(batch), -_LONGEST_LOG, _LONGEST_LOG) - sigma**2 / 2)
    ranges = Readings(batch.readings["rss"].links, value, LogNormal(sigma))
    return replace(batch, readings=batch.readings | {"range": ranges})


def noise_laws(batch: Batch) -> dict[str, NoiseLaw]:
    """Each kind's law in the unit of its model: the usual one where none was stated, and with a
    tiny sigma in place of zero."""
    laws: dict[str, NoiseLaw] = {}
    for name, readings in batch.readings.items():
        kind, stated = KINDS[name], readings.noise
        if stated and name == "rss":
            stated = Gaussian(stated.sigma / per_neper(path_loss_guess(batch)[1]))
        laws[name] = stated or kind.law(
            kind.usual_sigma * unit_of(batch, name) * np.sqrt(readings.relative_variance)
        )
    if exact := [name for name, law in laws.items() if np.min(law.sigma, initial=1) == 0]:
        shares = np.hstack([law.sigma / unit_of(batch, name) for name, law in laws.items()])
        least = np.maximum(_ALL_BUT_EXACT * shares.max(axis=1, keepdims=True), _EXACT)
        for name in exact:
            laws[name] = KINDS[name].law(np.maximum(laws[name].sigma, least * unit_of(batch, name)))
    return laws


def first_weights(batch: Batch) -> dict[str, Array]:
    """Inverse variances (trials, m) by kind, judged from the readings alone. A gap weighs zero."""
    weights = {}
    for kind, law in noise_laws(batch).items():
        value = batch.readings[kind].value
        if depends_on_distance(law):
            weight = law.information(np.fmax(value, SHORTEST_LINK * batch.size))
        else:
            weight = 1 / law.sigma**2
        weights[kind] = np.where(batch.readings[kind].present, weight, 0.0)
    return weights


def _terms(batch: Batch) -> tuple[list[Term], Array]:
    """A term for each kind, and which offsets are unknown: zero, the headings, then the clocks."""
    turning, terms = heading_nodes(batch), []
    free = np.append(False, np.isnan(batch.heading[0, turning]))
    for name, readings in batch.readings.items():
        links, clock = readings.links, readings.clock
        if name == "rss" and len(tag := _sole_receiver(batch)):
            # Then p0 is that node's own unknown, as a clock is, and is searched with its position.
            links = np.where(links[:, :1] == tag, links, links[:, ::-1])
            clock = np.zeros(len(links), np.int64)
        offset = np.zeros(len(links), np.int64)
        tilted = batch.tilted and KINDS[name].tilts
        if KINDS[name].offset == "heading":
            offset = 1 + turning.searchsorted(links[:, 0])
        elif tilted:  # an elevation depends on the heading only in a frame that is not level
            offset = (1 + turning.searchsorted(links[:, 0])) * batch.tilt_of(name).any(axis=(0, 2))
        elif clock is not None:
            offset = len(free) + clock
            free = np.append(free, np.ones(clock.max(initial=-1) + 1, bool))
        terms.append(Term(KINDS[name].model, np.ascontiguousarray(links), offset, tilted))
    return terms, free


def _sole_receiver(batch: Batch) -> Array:
    """The sought node, if there is one, that has all signal strengths while p0 is unknown."""
    links = batch.readings["rss"].links
    in_all = np.bincount(links.ravel(), minlength=batch.nodes) == len(links)
    return np.flatnonzero(in_all & ~batch.is_anchor & (batch.path_loss.p0 is None))[:1]


def count_edge_angles(batch: Batch) -> int:
    return sum(len(r.links) for kind, r in batch.readings.items() if kind in BETWEEN_EDGES)


def likelihood(batch: Batch) -> Problem:
    """The problem whose cost is -2 ln likelihood, for Gaussian lengths and von Mises angles."""
    angles = count_edge_angles(batch)
    if angles > _FEW_ANGLES:
        check_memory(_BYTES_AN_ANGLE * angles, f"fitting {angles:,} angles between edges")
    terms, free_offsets = _terms(batch)
    surveyed = batch.is_anchor & (batch.anchor_sigma > 0)
    layout = Layout(terms, batch.unknown | surveyed[:, None], free_offsets, batch.trials)
    channels = (
        TILT.stop
        if layout.tilted
        else 1 + any(KINDS[kind].model.angular for kind in batch.readings)
    )
    target = np.zeros((batch.trials, len(layout.links), channels))
    for (name, readings), span in zip(batch.readings.items(), layout.spans, strict=True):
        if KINDS[name].model.angular:
            target[:, span, :2] = readings.channels
            if layout.tilted:
                target[:, span, TILT] = batch.tilt_of(name)
        else:
            value = _log_distances(batch) if name == "rss" else readings.value
            np.copyto(target[:, span, 0], value, where=readings.present)
    weights = list(first_weights(batch).values())
    data = layout, target, np.hstack(weights) if weights[1:] else weights[0], batch.size
    problem = Problem(*data, bounds=batch.bounds)
    if batch.surface:
        problem = SurfaceProblem(
            *data, surface=batch.surface, geodesic=batch.geodesic, height_sigma=batch.height_sigma
        )
    if surveyed.any():
        weight = np.zeros((batch.trials, len(layout.column)))
        layout.positions(weight)[:] = np.where(surveyed, batch.anchor_sigma, np.inf)[:, None] ** -2
        problem = problem.with_prior(state_of(problem, batch, np.nan_to_num(batch.known)), weight)
    return problem


def state_of(
    problem: Problem, batch: Batch, positions: Array, heading: Array | None = None
) -> Array:
    """The state (trials, s) of these positions. Headings default to the known ones, or zero."""
    layout, turning = problem.layout, heading_nodes(batch)
    state = np.zeros((len(positions), len(layout.column)))
    layout.positions(state)[:] = positions
    given = (batch.heading if heading is None else heading)[:, turning]
    layout.offsets(state)[:, 1 : 1 + len(turning)] = np.nan_to_num(given)
    return state

"""A device's error as a smooth function of the direction, as antennas, bodies and walls cause it:

    error at each end of a link = t * sum over h of h^-1.5 (a_h cos(h phi) + b_h sin(h phi))

with standard normal a and b. The first harmonic looks exactly like a shift of the device, so no
residual shows it. The others do, and they tell how large t is. The patterns enter the covariance
only. Their effect on residuals and positions is found by passing random ones through the fit.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.numerics.sums import sum_by
from locmds.problem.problem import Problem
from locmds.problem.spread import jacobian_matrix, solve

_HARMONICS = np.arange(1, 5)
_AMPLITUDES = _HARMONICS**-1.5
_BUSY = 12  # readings, from which a device's residuals can show its second harmonic
_FIRST_SIGN = 2.0  # standard errors of the quick test, from which the patterns are fitted
_PROBES, _PROBES_IF_LARGE, _LARGE = 96, 32, 20_000  # rows
_VALUES_AT_ONCE = 2_000_000  # bounds the memory
_LEAST_WHITE = 0.1  # of a fitted variance: the share that the patterns may not take


class Patterns(NamedTuple):
    white: Array  # (trials,): the share of the readings' variances that is independent
    covariance: Array  # (trials, n, d, d) that the patterns add


def fit_patterns(problem: Problem, state: Array, leverage: Array, fitted: Array) -> Patterns | None:
    """For trials with a `leverage`, and None if none shows a pattern."""
    layout, trials = problem.layout, np.flatnonzero(leverage.any(axis=1))
    if not len(trials) or problem.held_axes:
        return None
    some, spare = problem.take(trials), 1 - leverage[trials]
    rows = _Rows(some, state[trials])
    power = rows.power(some.chords(state[trials])[:, None])[:, 0]
    shares = rows.at_busy_nodes(some.weight * spare)
    expected = shares.sum(axis=2) * (_AMPLITUDES[1:] ** 2).sum()
    sd = np.sqrt((shares**2).sum(axis=2) * (_AMPLITUDES[1:] ** 4).sum())
    shown = power > expected + _FIRST_SIGN * sd
    if not shown.any():
        return None
    found = Patterns(np.ones(len(state)), np.zeros((len(state), *layout.free.shape, layout.dim)))
    for lane, trial in zip(
        *(a[shown.any(axis=1)] for a in (np.arange(len(trials)), trials)), strict=True
    ):
        one = np.array([trial])
        found.white[trial], found.covariance[trial] = _fit(
            _Rows(problem.take(one), state[one]), shown[lane], fitted
        )
    return found


def _fit(rows: "_Rows", shown: Array, fitted: Array) -> tuple[float, Array]:
    """For each kind, t² and the white share s² match two moments of its residuals:

    harmonic power = t² P + s² P_white,   cost = t² S + s² S_white
    """
    problem, rng = rows.problem, np.random.default_rng(0)
    layout, weight = problem.layout, problem.weight
    count = _PROBES if weight.size < _LARGE else _PROBES_IF_LARGE
    residuals = problem.chords(rows.state)[:, None]
    power, cost = rows.power(residuals)[0, 0], layout.sum_by_term(weight * residuals[0] ** 2)[0]
    white_power, white_cost, _ = rows.through_the_fit(rng, count, None)
    covariance, whites = np.zeros((*layout.free.shape, layout.dim)), np.ones(len(shown))
    for term in np.flatnonzero(shown):
        own_power, own_cost, moment = rows.through_the_fit(rng, count, term)
        (p, p_white), (s, s_white) = (
            [values[:, term].mean() for values in pair]
            for pair in ((own_power, white_power), (own_cost, white_cost))
        )
        level = cost[term] / s_white if fitted[term] else 1.0
        excess, slope = power[term] - level * p_white, p - fitted[term] * s * p_white / s_white
        # The chance that there are patterns at all is a half at `AS_GOOD`.
        score = max(excess, 0) / (level * white_power[:, term].std() + 1e-300)
        variance = max(excess, 0) / max(slope, 1e-300) / (1 + np.exp((AS_GOOD - score**2) / 2))
        if fitted[term]:
            variance = min(variance, (1 - _LEAST_WHITE) * cost[term] / s)
            whites[term] = 1 - variance * s / cost[term]
        covariance += variance * moment
    return float(whites.max()), covariance


class _Rows:
    """A problem's rows, with the direction in which each leaves its first node."""

    def __init__(self, problem: Problem, state: Array) -> None:
        self.problem, self.state, layout = problem, state, problem.layout
        plan = layout.positions(state)[:, :, 0] + 1j * layout.positions(state)[:, :, 1]
        ways = plan[:, layout.links[:, 1]] - plan[:, layout.links[:, 0]]
        self.way = ways / (np.abs(ways) + 1e-300)
        self.cells = layout.term_of[:, None] * layout.nodes + layout.links
        self.busy = self._by_cell(problem.weight > 0, 1.0) >= _BUSY

    def _by_cell(self, values: Array, far_sign: float) -> Array:
        """Sums (lanes, terms, n) of values (lanes, m) over each node's rows."""
        shape = len(self.problem.layout.terms), self.problem.layout.nodes
        near, far = (sum_by(cells, values, shape[0] * shape[1]) for cells in self.cells.T)
        return (near + far_sign * far).reshape(len(values), *shape)

    def at_busy_nodes(self, values: Array) -> Array:
        return np.asarray(self._by_cell(values, 1.0) * self.busy)

    def power(self, residuals: Array) -> Array:
        """Of the higher harmonics of residuals (trials, k, m) at busy nodes: (trials, k, terms)."""
        turned, total = residuals * (self.problem.weight * self.way)[:, None], 0.0
        for h, amplitude in zip(_HARMONICS[1:], _AMPLITUDES[1:], strict=True):
            turned = turned * self.way[:, None]
            sums = self._by_cell(turned.reshape(-1, turned.shape[2]), (-1.0) ** h)
            squares = (sums.real**2 + sums.imag**2).reshape(*turned.shape[:2], *sums.shape[1:])
            total = total + amplitude**2 * (squares * self.busy[:, None]).sum(axis=3)
        return np.asarray(total)

    def through_the_fit(
        self, rng: np.random.Generator, count: int, term: int | None
    ) -> tuple[Array, Array, Array]:
        """For one trial, draw patterns of t = 1 on a term, or else white noise on all. Returns each
        draw's power and cost (count, terms) after the fit, and the moment of the nodes' moves."""
        problem, layout = self.problem, self.problem.layout
        jacobian, powers, costs, moment = jacobian_matrix(problem, self.state), [], [], 0.0
        for size in map(
            len, np.array_split(range(count), 1 + count * self.way.size // _VALUES_AT_ONCE)
        ):
            errors = self._white(rng, size) if term is None else self._patterns(rng, size, term)
            moves = solve(problem, self.state, ((problem.weight * errors) @ jacobian)[None])[0]
            errors -= moves @ jacobian.T
            powers.append(self.power(errors[None])[0])
            costs.append(layout.sum_by_term(problem.weight * errors**2))
            shifts = np.moveaxis(layout.positions(layout.as_state(moves)), 0, 2)
            moment = moment + shifts @ shifts.mT / count
        return np.concatenate(powers), np.concatenate(costs), np.asarray(moment)

    def _white(self, rng: np.random.Generator, count: int) -> Array:
        weight = self.problem.weight
        return rng.standard_normal((count, weight.size)) / np.sqrt(np.where(weight > 0, weight, 1))

    def _patterns(self, rng: np.random.Generator, count: int, term: int) -> Array:
        layout = self.problem.layout
        span, errors = layout.spans[term], np.zeros((count, self.way.size))
        near, far = layout.links[span].T
        for h, amplitude in zip(_HARMONICS, _AMPLITUDES, strict=True):
            draws = amplitude * rng.standard_normal((count, layout.nodes, 2)).view(complex)[:, :, 0]
            errors[:, span] += (
                (draws[:, near] + (-1) ** h * draws[:, far]) * self.way[0, span] ** h
            ).real
        return errors

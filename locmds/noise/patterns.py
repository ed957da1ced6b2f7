"""A device's error as a smooth function of the direction, as antennas, bodies and walls cause it:

    error at each end of a link = t sigma * sum over h of h^-1.5 (a_h cos(h phi) + b_h sin(h phi))

with standard normal a and b. The first harmonic looks exactly like a shift of the device, so a
source's residuals do not show it. The others do, and they tell how large t is. Patterns enter the
covariance only. What they do to residuals and positions is found by passing random ones through
the fit.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.noise.fit import Fit
from locmds.noise.model import NoiseModel
from locmds.numerics import trees
from locmds.numerics.sums import sum_by
from locmds.problem.problem import Problem
from locmds.problem.spread import Spread, border_matrix, jacobian_matrix, solve

_HARMONICS = np.arange(1, 5)
_AMPLITUDES = _HARMONICS**-1.5
_BUSY = 12  # readings, from which a device's residuals can show its second harmonic
_FIRST_SIGN = 3.5  # standard errors of the quick test, whose own spread is only a guess
_EVEN_ODDS = 2.5  # standard errors at which patterns are as likely as not, where devices err at all
_PROBES, _PROBES_IF_LARGE, _LARGE = 96, 32, 20_000  # rows
_VALUES_AT_ONCE = 2_000_000  # bounds the memory
_SHORT = 0.25  # of a typical link: one so short has only the noise of its devices
_MOST_SHARE = 0.5  # of the residuals' variance, since a few bad links can pass for any harmonic


class Patterns(NamedTuple):
    white: Array  # (trials,): the variance of the independent noise, over the assumed one
    covariance: Array  # (trials, n, d, d) that the patterns add


def shows_patterns(model: NoiseModel, fit: Fit, problem: Problem) -> Array:
    """(trials,): a quick test, which takes the residuals for independent."""
    rows = _Rows(model, fit, problem, fit.setting.state)
    variances = rows.at_busy_nodes(
        rows.lever**2 * (1 - fit.assessment.spread.leverage) / rows.weight
    )
    seen = np.where(
        problem.layout.movable, _AMPLITUDES[1:] @ _AMPLITUDES[1:], _AMPLITUDES @ _AMPLITUDES
    )
    expected, sd = variances @ seen, np.sqrt(variances**2 @ seen**2)
    power = rows.power(rows.residuals[:, None])[:, 0]
    return np.asarray((power > expected + _FIRST_SIGN * sd).any(axis=1))


def fit_patterns(
    model: NoiseModel, fit: Fit, problem: Problem, state: Array, found: Spread
) -> Patterns:
    """`problem`, `state` and `found` are those of the fit, in the frame that is reported."""
    each = []
    for one in np.arange(len(state))[:, None]:
        own = model.take(one), trees.take(fit, one), problem.take(one), state[one]
        each.append(_fit(_Probes(_Rows(*own), trees.take(found, one))))
    return Patterns(*map(np.array, zip(*each, strict=True)))


def _fit(probes: "_Probes") -> tuple[float, Array]:
    """For each kind, t² and the white variance s² match two moments of its residuals:

    harmonic power = t² P + s² P_white,   cost = t² S + s² S_white
    """
    rows, layout = probes.rows, probes.rows.problem.layout
    power, cost = rows.power(rows.residuals[:, None])[0, 0], rows.cost(rows.residuals)[0]
    white_power, white_cost, _ = probes.through_the_fit(None)
    covariance, whites = np.zeros((*layout.free.shape, layout.dim)), np.ones(len(cost))
    for term in np.flatnonzero(rows.busy[0].any(axis=1) & (white_cost.mean(axis=0) > 1)):
        own_power, own_cost, moment = probes.through_the_fit(int(term))
        p, s, p_white, s_white = (
            values[:, term].mean() for values in (own_power, own_cost, white_power, white_cost)
        )
        level = cost[term] / s_white + 1e-300
        excess = max(power[term] - level * p_white, 0)
        score = excess / (level * white_power[:, term].std())
        variance = excess / max(p - s * p_white / s_white, 1e-300)
        # Few devices show little of t, and what they show is mostly less than its mean.
        variance *= 1 + own_power[:, term].var() / p**2
        # Noise that grows along a link is picked up on the way, and so depends on the direction.
        growing = 1 - _SHORT ** rows.fit.setting.growth[0, term]
        variance = max(min(variance, _MOST_SHARE * cost[term] / s), growing * cost[term] / s)
        variance /= 1 + np.exp((_EVEN_ODDS**2 - score**2) / 2)
        whites[term] = 1 - variance * s / cost[term]
        covariance += variance * moment
    return float(whites.max()), covariance


class _Rows:
    """A fit's rows, with the direction in which each leaves its first node."""

    def __init__(self, model: NoiseModel, fit: Fit, problem: Problem, state: Array) -> None:
        self.model, self.fit, self.problem, self.state = model, fit, problem, state
        layout, core = problem.layout, model.core(fit.setting)
        plan = layout.positions(state)[:, :, 0] + 1j * layout.positions(state)[:, :, 1]
        ways = plan[:, layout.links[:, 1]] - plan[:, layout.links[:, 0]]
        self.way, self.weight = (
            ways / (np.abs(ways) + 1e-300),
            np.where(model.present, problem.weight, 1),
        )
        self.sigma = model.present / np.sqrt(np.where(model.present, core.weight, 1))
        self.lever = problem.weight * self.sigma
        self.residuals = model.undelayed(fit.setting, problem)
        self.cells = layout.term_of[:, None] * layout.nodes + layout.links
        self.busy = self._by_cell(model.present, 1.0) >= _BUSY

    def _by_cell(self, values: Array, far_sign: float) -> Array:
        """Sums (lanes, terms, n) of values (lanes, m) over each node's rows."""
        shape = len(self.problem.layout.terms), self.problem.layout.nodes
        near, far = (sum_by(cells, values, shape[0] * shape[1]) for cells in self.cells.T)
        return (near + far_sign * far).reshape(len(values), *shape)

    def at_busy_nodes(self, values: Array) -> Array:
        return np.asarray(self._by_cell(values, 1.0) * self.busy)

    def cost(self, residuals: Array) -> Array:
        return self.problem.layout.sum_by_term(self.problem.weight * residuals**2)

    def power(self, residuals: Array) -> Array:
        """Of the harmonics of residuals (trials, k, m) at busy nodes: (trials, k, terms)."""
        turned: Array = residuals * self.lever[:, None]
        total = 0.0
        for h, amplitude in zip(_HARMONICS, _AMPLITUDES, strict=True):
            turned = turned * self.way[:, None]
            sums = self._by_cell(turned.reshape(-1, turned.shape[2]), (-1.0) ** h)
            squares = (sums.real**2 + sums.imag**2).reshape(*turned.shape[:2], *sums.shape[1:])
            total = total + amplitude**2 * (squares * self.busy[:, None]).sum(axis=3)
        return np.asarray(total)


class _Probes:
    """Random errors e of one trial's rows. They move its shared errors by C (B - J M)'W e, and its
    unknowns by H⁻¹ J'W e less M times that."""

    def __init__(self, rows: _Rows, found: Spread) -> None:
        self.rows, self.moves, self.rng = rows, found.moves[0], np.random.default_rng(0)
        self.jacobian = jacobian_matrix(rows.problem, rows.state)
        self.border = border_matrix(rows.problem, rows.state, rows.model.shared.border)

    def through_the_fit(self, term: int | None) -> tuple[Array, Array, Array]:
        """Patterns of t = 1 on a term, or else white noise on all. Returns each draw's power and
        cost (draws, terms) after the fit, and the second moment of the nodes' moves."""
        rows, layout, weight = self.rows, self.rows.problem.layout, self.rows.problem.weight
        count = _PROBES if weight.size < _LARGE else _PROBES_IF_LARGE
        powers, costs, moment = [], [], 0.0
        for draws in np.array_split(range(count), 1 + count * weight.size // _VALUES_AT_ONCE):
            errors = self._white(len(draws)) if term is None else self._patterns(len(draws), term)
            pull = (weight * errors) @ self.jacobian
            shared = (weight * errors) @ self.border - pull @ self.moves.T
            shared = shared @ rows.fit.assessment.shared_gain[0]
            moves = solve(rows.problem, rows.state, pull[None])[0] - shared @ self.moves
            errors -= moves @ self.jacobian.T + shared @ self.border.T
            powers.append(rows.power(errors[None])[0])
            costs.append(rows.cost(errors))
            shifts = np.moveaxis(layout.positions(layout.as_state(moves)), 0, 2)
            moment = moment + shifts @ shifts.mT / count
        return np.concatenate(powers), np.concatenate(costs), np.asarray(moment)

    def _white(self, count: int) -> Array:
        return self.rng.standard_normal((count, self.rows.weight.size)) / np.sqrt(self.rows.weight)

    def _patterns(self, count: int, term: int) -> Array:
        layout = self.rows.problem.layout
        span, errors = layout.spans[term], np.zeros((count, len(layout.links)))
        (near, far), way = layout.links[span].T, self.rows.way[0, span]
        for h, amplitude in zip(_HARMONICS, _AMPLITUDES, strict=True):
            draws = amplitude * self.rng.standard_normal((count, 2 * layout.nodes)).view(complex)
            errors[:, span] += ((draws[:, near] + (-1) ** h * draws[:, far]) * way**h).real
        return np.asarray(errors * self.rows.sigma)

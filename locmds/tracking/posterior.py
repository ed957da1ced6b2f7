"""The covariance of a fit's paths and static nodes.

    covariance = H⁻¹ + F F' + what the motion adds between knots

Each column of F is the move that one independent error causes: of what the border holds, or an
error that a link keeps for so long that no smoothing averages it out.
"""

from itertools import combinations_with_replacement

import numpy as np

from locmds.arrays import Array
from locmds.noise.variance import widening
from locmds.numerics.banded import Rows, quadratic_forms
from locmds.tracking import errors
from locmds.tracking.fit import Fit
from locmds.tracking.motion import Cubics
from locmds.tracking.system import Solved, solved

_PROBES = 16  # lasting errors, which the links take in turn
_LEAST_SHOWN = 0.1  # of a lasting error, in the residuals; the paths absorb the rest
_LASTING = 0.7  # of the correlated noise: the tempering has counted the rest
_AT_ONCE = 50_000  # times, which bounds the memory


class Posterior:
    def __init__(self, fit: Fit) -> None:
        self.fit, found = fit, solved(fit, damped=False)
        self.inverse, self.moment = found.factor.inverse(), errors.second_moment(fit, found)
        shared, own = _root(self.moment), _root(found.own_inverse)
        apart = np.zeros((len(shared), len(own)))
        border = np.block([[own, -found.own_moves @ shared], [apart, shared]])
        through_the_border = np.vstack([-found.factor.moves @ border, border])
        self.moves = np.hstack([through_the_border, *_lasting(fit, found)])
        self.widening = widening(fit.freedom)[0] if fit.run.batch.fitted.any() else 1.0

    def of_unknowns(self, columns: Array, shares: Array) -> Array:
        """Blocks (e, d, d) for sums of unknowns with these columns (e, d, w) and shares (e, w)."""
        count, dim, _ = columns.shape
        blocks, twice = np.empty((count, dim, dim)), np.hstack([shares, shares])
        moves = [
            Rows(columns[:, a].copy(), shares, shares, shares).times(self.moves) for a in range(dim)
        ]
        alone = [quadratic_forms(columns[:, a].copy(), shares, self.inverse) for a in range(dim)]
        for a, b in combinations_with_replacement(range(dim), 2):
            block = alone[a]
            if a != b:  # the variance of a sum gives the covariance
                both = quadratic_forms(
                    np.hstack([columns[:, a], columns[:, b]]), twice, self.inverse
                )
                block = (both - alone[a] - alone[b]) / 2
            blocks[:, a, b] = blocks[:, b, a] = block + np.einsum("ek,ek->e", moves[a], moves[b])
        return blocks * self.widening

    def of_statics(self) -> Array:
        run = self.fit.unknowns.run
        columns = run.problem.layout.positions(self.fit.unknowns.columns.state)[: run.statics]
        return self.of_unknowns(columns[:, :, None], np.ones((run.statics, 1)))

    def of_offsets(self, columns: Array) -> Array:
        """The variances of some of the border's unknowns."""
        return np.asarray(np.vecdot(self.moves[columns], self.moves[columns]) * self.widening)

    def of_paths(self, cubics: Cubics) -> Array:
        columns, dim = self.fit.unknowns.columns.path, self.fit.q.shape[1]
        blocks = np.empty((len(cubics.first), dim, dim))
        for first in range(0, len(blocks), _AT_ONCE):
            some = Cubics(*(each[first : first + _AT_ONCE] for each in cubics))
            blocks[first : first + _AT_ONCE] = self.of_unknowns(
                columns.reshape(-1, dim)[some.four].mT, some.position
            )
        return blocks


def _root(covariance: Array) -> Array:
    """R with R R' equal to it. Its entries may differ vastly in size."""
    scale = np.sqrt(np.abs(covariance.diagonal()) + 1e-300)
    values, vectors = np.linalg.eigh(np.nan_to_num(covariance / scale / scale[:, None]).clip(-1, 1))
    return np.asarray(scale[:, None] * vectors * np.sqrt(values.clip(0)))


def _lasting(fit: Fit, found: Solved) -> list[Array]:
    """Columns of F. Errors that are constant on each link are put through the fit, and are scaled
    so that what is left of them is the correlated share of the residuals."""
    run, n, readings = fit.unknowns.run, fit.unknowns.n, found.system.readings
    count, columns = len(found.own_inverse), []
    for rows, law, (order, link) in zip(readings, fit.laws, run.series, strict=True):
        if not law.correlation:
            continue
        signs = np.random.default_rng(0).choice([-1.0, 1.0], link[-1] + 1)
        sigma = (rows.weight > 0) / np.sqrt(rows.weight * law.tempering + 1e-300)
        probes = np.zeros((len(link), min(_PROBES, link[-1] + 1)))
        probes[order, link % _PROBES] = signs[link] * sigma[order]
        pull = rows.pull(probes, fit.unknowns.size + len(fit.errors))
        moves = found.factor.moves[:, :count]
        own = found.own_inverse @ (pull[n : n + count] - moves.T @ pull[:n])
        steps = np.vstack([found.factor.solve(pull[:n]) - moves @ own, own, 0 * pull[n + count :]])
        whole = rows.weight @ sigma**2
        shown = max(1 - np.vdot(pull, steps) / whole, _LEAST_SHOWN)
        columns.append(steps * np.sqrt(_LASTING * law.correlation / shown))
    return columns

"""Which shared errors a site has, as hypotheses that are weighed by their evidence.

With the positions taken out, the errors have information A and pull b. Each hypothesis gives each
of them a Gaussian prior, of width zero if it is off. With the widths in a diagonal T and
G = I + T A T, the estimate is T G⁻¹ T b, its covariance is T G⁻¹ T, and the hypothesis pays
ln det G for what it gains in cost.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.numerics.dense import DenseFactor, packed


class Summary(NamedTuple):
    """All that the readings say of the shared errors and the sigma, with the positions free."""

    information: Array  # (lanes, k, k)
    pull: Array  # (lanes, k), at the present values
    cost: Array  # (lanes,)
    freedom: Array  # (lanes,)


class Hypotheses(NamedTuple):
    """By lane and hypothesis. The first has only what must be fitted."""

    deviance: Array  # -2 ln of prior times evidence
    values: Array  # (lanes, h, k)
    cost: Array
    widths: Array  # (lanes, h, k)
    factor: DenseFactor  # of each G
    chances: Array

    @property
    def total_deviance(self) -> Array:
        return np.asarray(self.deviance.min(axis=1) + 2 * np.log(self.chances.max(axis=1)))

    @property
    def applied(self) -> Array:
        """The weights of the estimate that is reported: the chances, unless the first hypothesis
        is the likelier half. So clean readings stay uncorrected."""
        chances = self.chances
        return np.where(chances[:, :1] >= 0.5, np.arange(chances.shape[1]) == 0, chances)

    def averaged(self) -> tuple[Array, Array, Array, Array]:
        """By lane: the values to apply (k,); how they change with their pull (k, k); their second
        moment about those (k, k); and the degrees of freedom (k,) that each takes."""
        applied, chances = self.applied, self.chances
        values = self.mean(applied, self.values)
        plausible, covariance, used = self._posteriors()
        gaps = self.values - values[:, None]
        moment = (
            self.mean(chances[:, plausible], covariance) + (chances[:, :, None] * gaps).mT @ gaps
        )
        applied = applied[:, plausible]
        return values, self.mean(applied, covariance), moment, self.mean(applied, used)

    def _posteriors(self) -> tuple[Array, Array, Array]:
        """The p hypotheses that have a chance in any lane; their covariances (lanes, p, k, k) at
        the assumed sigma; and the degrees of freedom (lanes, p, k) that each variable takes."""
        plausible, (lanes, count, k) = np.flatnonzero(self.chances.any(axis=0)), self.widths.shape
        chosen = self.factor.take((count * np.arange(lanes)[:, None] + plausible).ravel())
        a, b = np.indices((k, k))
        inverse = chosen.inverse(packed(np.maximum(a, b), np.minimum(a, b)))
        inverse = np.moveaxis(inverse, 2, 0).reshape(lanes, len(plausible), k, k)
        widths = self.widths[:, plausible]
        covariance = widths[..., None] * inverse * widths[:, :, None]
        return plausible, covariance, 1 - np.einsum("lhkk->lhk", inverse)

    def mean(self, weights: Array, values: Array) -> Array:
        return np.asarray(np.einsum("lh,lh...->l...", weights, values))


def chances_of(deviance: Array) -> Array:
    """Of hypotheses (lanes, h). One that is not as good as the best has none."""
    excess = deviance - deviance.min(axis=1, keepdims=True)
    odds = np.exp(-excess / 2) * (excess < AS_GOOD)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def solve_each(information: Array, pull: Array, widths: Array) -> tuple[Array, Array, DenseFactor]:
    """G⁻¹ T b and ln det G by lane and hypothesis, and the factors of G."""
    shape, k = widths.shape[:2], widths.shape[2]
    row, column = np.nonzero(np.tri(k, dtype=bool))
    by_variable = np.ascontiguousarray(np.moveaxis(widths, 2, 0))
    matrix = by_variable[row] * by_variable[column] * information[:, row, column].T[:, :, None]
    matrix[row == column] += 1
    lanes = shape[0] * shape[1]
    factor = DenseFactor(matrix.reshape(len(row), lanes), np.ones((k, lanes)))
    log_determinant = factor.log_determinant()
    solved = factor.solve((by_variable * pull.T[:, :, None]).reshape(k, lanes))
    return solved.T.reshape(*shape, k), log_determinant.reshape(shape), factor

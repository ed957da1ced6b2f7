import numpy as np
import pytest
from scipy import integrate, stats
from sites import HALL, Sites

from locmds.noise.hypotheses import Summary
from locmds.noise.shared import Shared
from locmds.noise.variance import deviance, fitted_factors, tie_factor, widening
from locmds.problem.build import likelihood


@pytest.mark.parametrize(
    ("cost", "freedom", "most"), [(3, 2, 50), (0.01, 4, 1e4), (40, 30, 9), (200, 3, 4)]
)
def test_deviance_is_the_integral_over_sigma(cost, freedom, most):
    def density(s):
        return s**-freedom * np.exp(-cost / (2 * s * s)) / most**0.5

    peak = min((cost / freedom) ** 0.5, most**0.5)
    mean = integrate.quad(density, 0, most**0.5, points=[peak, min(9 * peak, most**0.5)], epsabs=0)[
        0
    ]
    found = deviance(np.array([cost]), np.array([freedom]), most)
    assert found == pytest.approx(-2 * np.log(mean), abs=0.01)


@pytest.mark.parametrize("freedom", [1, 2, 4, 10, 100])
def test_widening_keeps_both_promises_under_students_t_and_no_more(freedom):
    beyond = stats.f(2, freedom).sf(widening(np.array(freedom)) * np.array([5.9915, 25]) / 2)
    assert (beyond / [0.05, np.exp(-5.5)]).max() == pytest.approx(1, rel=1e-3)


def test_a_tie_in_cost_at_the_wider_sigma_is_a_tie_in_deviance():
    freedom = np.array([3.0, 8, 50])
    rise = deviance(freedom + 11 * tie_factor(freedom), freedom, 1e12) - deviance(
        freedom, freedom, 1e12
    )
    assert rise == pytest.approx(11)


def test_one_kind_gets_its_restricted_likelihood_and_a_kind_without_redundancy_grows():
    assert fitted_factors(np.array([[6.0]]), np.array([[3.0]]), np.array([True])) == pytest.approx(
        2
    )
    factors = fitted_factors(np.array([[30, 0.001]]), np.array([[30, 0.01]]), np.ones(2, bool))
    assert factors[0, 0] == pytest.approx(1, rel=0.01)
    assert factors[0, 1] > 50


def test_evidence_for_shared_errors_is_the_gaussian_marginal_likelihood():
    batch, rng = Sites.draw(HALL[:4], 3, 1).batch(True), np.random.default_rng(0)
    shared = Shared.of(batch, likelihood(batch).layout, optional=True)
    basis, noise = np.column_stack([rng.uniform(2, 9, 12), np.ones(12)]), rng.normal(0, 0.1, 12)
    read = (basis @ [0.02, 0.1] + noise) / 0.1
    summary = Summary(
        *(np.array([v]) for v in (basis.T @ basis / 0.01, basis.T @ read / 0.1, read @ read, 12))
    )
    found = shared.weigh(summary, np.zeros((1, 2)), np.array([[0.1]]), None)
    for widths, prior, score in zip(shared.widths, shared.prior, found.deviance[0], strict=True):
        spread = basis * widths * shared.unit[0]
        law = stats.multivariate_normal(cov=np.eye(12) + spread @ spread.T)
        assert score - prior == pytest.approx(
            -2 * law.logpdf(read) - 12 * np.log(2 * np.pi), abs=1e-4
        )

"""New models need nothing but their value and gradient."""

import numpy as np
import pytest
from networks import numerical_jacobian, points
from scipy.optimize import least_squares

from locmds.core.batch import Batch, Readings
from locmds.models.geometry import Model, distance
from locmds.models.kinds import KINDS, Kind
from locmds.models.noise import Gaussian
from locmds.problem.border import Border
from locmds.problem.layout import Layout, Term
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.problem.spread import spread
from locmds.solvers.ml import MaximumLikelihood


def test_a_row_of_the_table_is_a_new_kind(monkeypatch):
    def rise(dx, dy, dz, near):
        return dz, 0 * dz, 0 * dz, 1 + 0 * dz

    monkeypatch.setitem(KINDS, "rise", Kind(Model(rise, metric=True), "length", "rise_sigma"))
    truth, links = points(3, 1), np.array([(k, 4) for k in range(4)])
    truth[:4, 2] = 3  # so that ranges alone would leave a mirror image

    def read(x):
        return np.append(np.linalg.norm(x - truth[:4], axis=1) / 0.1, (x[2] - 3) / 0.05)

    known, values = np.where(np.arange(5)[:, None] < 4, truth, np.nan), read(truth[4])
    readings = {
        "range": Readings(links, 0.1 * values[None, :4], Gaussian(0.1)),
        "rise": Readings(links[:1], 0.05 * values[None, 4:], Gaussian(0.05)),
    }
    batch = Batch("ABCDT", known[None], np.full((1, 5), np.nan), readings)
    found, jacobian = (
        MaximumLikelihood("squared").estimate(batch),
        numerical_jacobian(read, truth[4]),
    )
    assert found.positions[0] == pytest.approx(truth)
    assert found.covariance[0, 4] == pytest.approx(np.linalg.inv(jacobian.T @ jacobian), rel=1e-4)


@pytest.mark.parametrize("nodes", [9, 45], ids=["dense", "sparse"])
def test_a_term_over_three_nodes_and_a_border_match_scipy(nodes):
    def echo(ax, ay, az, bx, by, bz, near):
        """By way of the first node, from the second to the third."""
        first, second = distance(ax, ay, az), distance(bx, by, bz)
        return first[0] + second[0], *first[1:], *second[1:]

    rng, truth = np.random.default_rng(0), points(2, nodes - 4)
    triples = np.array([rng.choice(nodes, 3, replace=False) for _ in range(8 * nodes)])

    def paths(x):
        at = np.vstack([truth[:4], x.reshape(-1, 2)])[triples]
        return np.linalg.norm(at[:, 1:] - at[:, :1], axis=2).sum(axis=1)

    read = rng.normal(paths(truth[4:]), 0.01)
    free = np.broadcast_to(np.arange(nodes)[:, None] >= 4, truth.shape)
    layout = Layout(
        [Term(Model(echo, metric=True), triples, 0 * triples[:, 0])], free, np.zeros(1, bool), 1
    )
    problem = Problem(layout, read[None, :, None], np.ones((1, len(read))), np.full((1, 1), 5.0))
    state = minimise(problem, np.append(truth, 0)[None]).state
    fit = least_squares(lambda x: paths(x) - read, truth[4:].ravel())
    assert state[0, 8:-1] == pytest.approx(fit.x, abs=1e-5)

    found = spread(problem, state, Border.of(np.tile([0, 1], (len(read), 1)), 2), leverage=True)
    inverse, basis = (
        np.linalg.inv(fit.jac.T @ fit.jac),
        np.column_stack([paths(fit.x), 0 * read + 1]),
    )
    hat = fit.jac @ inverse @ fit.jac.T
    assert found.covariance[0, 4:].diagonal(0, 1, 2).ravel() == pytest.approx(
        np.diag(inverse), 1e-3
    )
    assert found.leverage[0] == pytest.approx(np.diag(hat), abs=1e-4)
    assert found.border_information[0] == pytest.approx(basis.T @ (basis - hat @ basis), rel=1e-4)

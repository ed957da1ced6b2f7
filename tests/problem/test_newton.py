import numpy as np
import pytest
from networks import numerical_jacobian

from locmds.models.geometry import LOG_RANGE, RANGE
from locmds.numerics.levenberg import Stop
from locmds.problem.layout import Layout, Term
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem


def one_tag(model, trials=1):
    """Noisy readings of five anchors, and a state near their minimum."""
    rng = np.random.default_rng(3)
    points, links = rng.uniform(0, 10, (6, 2)), np.column_stack([np.zeros(5, int), range(1, 6)])
    free = np.arange(6)[:, None].repeat(2, axis=1) == 0
    layout = Layout([Term(model, links, np.zeros(5, int))], free, np.zeros(1, bool), trials)
    target = np.tile(model.predict(links, points[None]) + rng.normal(0, 0.1, 5), (trials, 1))
    problem = Problem(layout, target[:, :, None], np.ones(target.shape), np.ones((trials, 1)))
    return problem, np.tile(np.append(points, 0), (trials, 1))


@pytest.mark.parametrize("model", [RANGE, LOG_RANGE])
def test_newtons_step_has_the_hessian_of_the_cost(model):
    problem, state = one_tag(model)

    def cost(point):
        return problem.costs(np.append(point, state[0, 2:])[None]).sum(axis=1)

    def gradient(point):
        return numerical_jacobian(cost, point)[0]

    here = state[0, :2]
    hessian = np.array([gradient(here + e) - gradient(here - e) for e in 1e-3 * np.eye(2)]) / 2e-3
    moved = problem.step(np.arange(1), state, np.zeros((1, 1)), np.ones((1, 1), bool))[2]
    assert moved[0, :2] - here == pytest.approx(-np.linalg.solve(hessian, gradient(here)), rel=1e-3)


def test_a_needless_descent_ends_and_the_others_go_on():
    problem, state = one_tag(RANGE, trials=2)
    found = minimise(problem, state, needless=lambda trials, *_: trials == 0)
    assert found.stop[:, 0].tolist() == [Stop.OUT_OF_STEPS, Stop.CONVERGED]
    assert found.steps[0] == 1 < found.steps[1]

import numpy as np

from locmds.numerics.banded import BandedFactor, Rows, band_width, quadratic_forms


def test_a_band_with_a_border_agrees_with_dense_algebra():
    rng, n, k, m = np.random.default_rng(0), 30, 3, 200
    first = rng.integers(-3, n, (m, 1))
    within = np.clip(first + rng.integers(0, 6, (m, 4)), -1, n - 1)  # with repeats and gaps
    columns = np.hstack([within, rng.integers(n, n + k, (m, 2))]).astype(np.int32)
    rows = Rows(columns, rng.normal(size=(m, 6)), rng.normal(size=m), rng.uniform(1, 2, m))
    jacobian = np.zeros((m, n + k + 1))
    np.add.at(jacobian, (np.arange(m)[:, None], columns), rows.slopes)
    jacobian = jacobian[:, :-1]
    matrix = jacobian.T @ (rows.weight[:, None] * jacobian)
    pull = jacobian.T @ (rows.weight * rows.misses)

    factor = BandedFactor([rows], n, k, band_width(columns, n))
    border = np.linalg.solve(factor.information, factor.pull)
    step = np.append(factor.step - factor.moves @ border, border)
    assert np.allclose(step, np.linalg.solve(matrix, pull))
    assert np.isclose(factor.squared_length(step), step @ pull)
    assert np.allclose(rows.times(step[:, None])[:, 0], jacobian @ step)
    assert np.allclose(rows.pull(rows.misses[:, None], n + k)[:, 0], pull)
    forms = np.vecdot(jacobian[:, :n], jacobian[:, :n] @ np.linalg.inv(matrix[:n, :n]))
    assert np.allclose(quadratic_forms(columns, rows.slopes, factor.inverse()), forms)

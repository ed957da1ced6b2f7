import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.sparse.csgraph import shortest_path

from locmds.numerics.dense import DenseFactor
from locmds.numerics.graphs import fill_by_shortest_paths
from locmds.numerics.procrustes import procrustes
from locmds.numerics.sparse import SparseFactor
from locmds.simulation.scores import Distribution


@pytest.mark.parametrize("sparse", [False, True])
def test_factors_solve_and_invert_as_numpy_does(sparse):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(40, 31)) * (rng.random((40, 31)) < 0.1)
    matrix, vector = root.T @ root + np.eye(31), rng.normal(size=(31, 1))
    rows, columns = np.nonzero(np.tril(matrix)) if sparse else np.tril_indices(31)
    values = matrix[rows, columns, None]
    if sparse:
        factor, [entries] = SparseFactor.holding(31, [(rows, columns)])
        factor.update(values[np.argsort(entries)])
    else:
        factor, entries = DenseFactor(values, vector * 0), np.arange(len(rows))
    assert factor.definite().all()
    assert factor.solve(vector) == pytest.approx(np.linalg.solve(matrix, vector))
    inverse = factor.inverse(entries)[:, 0]
    assert inverse == pytest.approx(np.linalg.inv(matrix)[rows, columns])


@pytest.mark.parametrize("dim", [2, 3, 5])
def test_procrustes_matches_scipy(dim):
    for source, target in np.random.default_rng(0).normal(size=(8, 2, 9, dim)):
        centred = source - source.mean(axis=0)
        rotation, trace = orthogonal_procrustes(centred, target - target.mean(axis=0))
        fit = procrustes(source, target, scale=True)
        assert fit.rotation == pytest.approx(rotation)
        assert fit.scale == pytest.approx(trace / (centred**2).sum())
        assert fit.apply(source).mean(axis=0) == pytest.approx(target.mean(axis=0))
        assert np.linalg.det(
            procrustes(source, target, reflection=False).rotation
        ) == pytest.approx(1)


@pytest.mark.parametrize(("n", "share"), [(30, 0.2), (320, 0.015)])
def test_gaps_get_shortest_paths_and_readings_stay(n, share):
    rng = np.random.default_rng(0)
    graph = np.triu(rng.uniform(1, 9, (n, n)) * (rng.random((n, n)) < share), 1)
    graph += graph.T
    given = np.where((graph > 0) | np.eye(n, dtype=bool), graph, np.nan)
    expected = np.where(graph > 0, graph, shortest_path(graph))
    assert fill_by_shortest_paths(given[None])[0] == pytest.approx(expected)


def test_merged_distribution_gives_numpys_quantiles():
    values, shares = np.random.default_rng(0).lognormal(0, 3, 50_000), np.array([0, 0.5, 0.95, 1])
    merged = Distribution.of(values[:100]) + Distribution.of(values[100:])
    assert merged.quantile(shares) == pytest.approx(np.quantile(values, shares), rel=5e-4)

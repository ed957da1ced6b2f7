import tracemalloc

import numpy as np
import pytest
from networks import measure
from scipy.spatial import KDTree

import locmds
from locmds.numerics.cuts import loose_groups


def c_shape(n, radius, *kinds, anchors):
    points = np.random.default_rng(n).random((2 * n, 2))
    points = points[(points[:, 0] < 0.3) | (np.abs(points[:, 1] - 0.5) > 0.2)][:n]
    points[:4] = [[0.02, 0.02], [0.98, 0.02], [0.98, 0.98], [0.02, 0.98]]
    links = KDTree(points).query_pairs(radius, output_type="ndarray")
    return points, measure(points, *kinds, links=links, anchors=anchors, noise=0.05 * radius)


@pytest.mark.parametrize("anchors", [0, 4, 40])
def test_a_c_shape_does_not_fold(anchors):
    truth, network = c_shape(800, 0.062, anchors=anchors)
    found = locmds.locate(network)
    unique = found.status == "unique"
    positions = found.positions[unique]
    positions = (
        positions if anchors else locmds.procrustes(positions, truth[unique]).apply(positions)
    )
    assert unique.sum() > 0.9 * (800 - anchors)
    assert np.linalg.norm(positions - truth[unique]) < 2 * np.linalg.norm(found.sd[unique])
    assert np.median(np.linalg.norm(positions - truth[unique], axis=1)) < 0.01


@pytest.mark.parametrize(
    ("solver", "error"),
    [("ml", 0.002), ("super_mds", 0.002), ("smacof", 0.2), ("classical_mds", 0.4)],
)
def test_nothing_is_of_size_n_by_n(solver, error):
    truth, network = c_shape(5000, 0.026, "range", "azimuth", anchors=200)
    locmds.locate(c_shape(1100, 0.055, "range", "azimuth", anchors=50)[1], solver)
    tracemalloc.start()
    found = locmds.locate(network, solver)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * 8 * 5000**2
    assert np.nanmedian(np.linalg.norm(found.positions - truth, axis=1)) < error


def test_loose_groups_are_those_that_some_two_nodes_cut_off():
    from scipy.sparse.csgraph import connected_components

    rng, held = np.random.default_rng(0), np.arange(24) < 4
    for _ in range(10):
        near = np.triu(rng.random((24, 24)) < 0.17, 1)
        near |= near.T
        cut_off = np.zeros(24, bool)
        for a, b in np.argwhere(np.tri(24)):
            kept = ~np.isin(np.arange(24), [a, b])
            label = connected_components(near & kept & kept[:, None])[1]
            cut_off |= kept & ~np.isin(label, label[held & kept])
        starts = np.append(0, near.sum(axis=1).cumsum())
        assert (
            loose_groups(starts, np.nonzero(near)[1].copy(), held, 3) >= 0
        ).tolist() == cut_off.tolist()

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from networks import measure, numerical_jacobian, points
from scipy.spatial import KDTree

import locmds
from locmds.core.convert import to_batch
from locmds.models.losses import Capped, Cauchy, Huber
from locmds.numerics.levenberg import Stop
from locmds.problem.build import likelihood, state_of
from locmds.problem.minimise import minimise
from locmds.search.cuts import loose_groups


def c_shape(n, radius, *kinds, anchors):
    truth = np.random.default_rng(n).random((2 * n, 2))
    truth = truth[(truth[:, 0] < 0.3) | (np.abs(truth[:, 1] - 0.5) > 0.2)][:n]
    truth[:4] = [[0.02, 0.02], [0.98, 0.02], [0.98, 0.98], [0.02, 0.98]]
    links = KDTree(truth).query_pairs(radius, output_type="ndarray")
    return truth, measure(truth, *kinds, links=links, anchors=anchors, noise=0.05 * radius)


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


@pytest.mark.parametrize("sigma", [0.05 * 0.088, None])
def test_blocked_links_do_not_bend_a_sparse_network(sigma):
    truth, clean = c_shape(400, 0.088, anchors=20)
    rng = np.random.default_rng(0)
    late = (rng.random(len(clean.links)) < 0.1) * rng.uniform(0.04, 0.2, len(clean.links))
    blocked = locmds.Network(clean.known, clean.links, range=clean.range + late, range_sigma=sigma)
    found, best = locmds.locate(blocked), locmds.locate(clean)
    unique = (found.status == "unique") & (best.status == "unique")
    assert unique.sum() > 0.85 * 380
    ours, least = (np.linalg.norm((x.positions - truth)[unique]) for x in (found, best))
    assert ours < 1.5 * least


@pytest.mark.parametrize("loss", [Huber(), Cauchy(short_factor=8), Capped()], ids=repr)
def test_a_robust_cost_has_no_slope_at_its_minimum(loss):
    truth = points(sources=6)
    network = measure(truth, noise=0.1)
    network.range[::7] += np.linspace(-0.8, 2, len(network.range[::7]))
    batch = to_batch(network).batch
    problem = replace(likelihood(batch), loss=loss)
    state, cost, stop, _ = minimise(problem, state_of(problem, batch, truth[None]))
    slope = numerical_jacobian(lambda x: problem.costs(x[None]).sum(axis=1), state[0])
    assert np.abs(slope[0, problem.layout.unknowns]).max() < 1
    assert stop.tolist() == [[Stop.CONVERGED]]
    with_unknowns = problem.layout.row_part >= 0
    assert cost.sum() == pytest.approx(problem.costs(state)[0, with_unknowns].sum(), rel=1e-4)
    assert cost.sum() < 0.5 * replace(problem, loss=None).costs(state)[0, with_unknowns].sum()


@pytest.mark.parametrize("seed", range(4))
def test_a_limb_on_a_neck_of_two_nodes_is_ambiguous_and_laid_open(seed):
    room = np.mgrid[0:8, 0:8].reshape(2, -1).T * 0.45
    neck = [[3.75, 1.3], [3.75, 1.9]]
    corners = [0, 7, 56, 63]
    truth = np.vstack(
        [room[corners], np.delete(room, corners, 0), neck, room[:40] + np.array([4.3, 0])]
    )
    truth += np.random.default_rng(seed).normal(0, 0.03, truth.shape)
    links = KDTree(truth).query_pairs(0.98, output_type="ndarray")
    found = locmds.locate(measure(truth, links=links, noise=0.01, seed=seed))
    assert set(found.status[4:64]) == {"unique"}
    assert set(found.status[66:]) == {"ambiguous"}
    assert np.abs(found.positions - truth).max() < 0.3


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

"""Each baseline against an answer that is worked out here."""

import numpy as np
import pytest
from networks import measure, points
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import minimize
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.manifold import ClassicalMDS

import locmds

STAR = np.array([(anchor, 6) for anchor in range(6)])


def laterated(anchors, ranges):
    """With |x|² as one more unknown."""
    matrix = np.column_stack([-2 * anchors, np.ones(len(anchors))])
    return np.linalg.lstsq(matrix, ranges**2 - (anchors**2).sum(axis=1))[0][:-1]


@pytest.fixture(scope="module")
def mesh():
    truth = points(sources=40)
    network = measure(truth, anchors=6, radius=3.5)
    graph = coo_array((np.ones(len(network.links)), network.links.T))
    hops = shortest_path(graph.tocsr(), unweighted=True)
    reached = np.isfinite(hops[6])  # some anchors and sources are cut off
    assert 3 <= reached[:6].sum() < 6
    return truth[:6][reached[:6]], network, hops[np.ix_(reached, reached)], reached


@pytest.mark.parametrize("dim", [2, 3])
def test_trilateration_is_linear_least_squares_on_the_anchors_alone(dim):
    truth, links = points(dim), np.stack(np.triu_indices(14, 1), axis=1)
    network = measure(truth, anchors=6, noise=0.05, links=links)
    ranges = coo_array((network.range, links.T)).toarray()
    expected = [laterated(truth[:6], ranges[:6, k]) for k in range(6, 14)]
    assert locmds.locate(network, "trilateration").positions[6:] == pytest.approx(
        np.array(expected)
    )


@pytest.mark.parametrize("solver", ["trilateration", "sdp"])
def test_level_anchors_with_known_heights(solver):
    truth = points(3, 3)
    truth[:4, 2] = 3
    network = measure(truth)
    if solver == "trilateration":
        assert np.isnan(locmds.locate(network, solver).positions[4:]).all()
    network.known[4:, 2] = truth[4:, 2]
    assert locmds.locate(network, solver).positions == pytest.approx(truth, abs=1e-3)


def test_dv_hop(mesh):
    anchors, network, hops, reached = mesh
    k = len(anchors)
    length = cdist(anchors, anchors).sum(axis=1) / hops[:k, :k].sum(axis=1)
    expected = [laterated(anchors, row * length[row.argmin()]) for row in hops[k:, :k]]
    found = locmds.locate(network, "dv_hop").positions
    assert found[reached][k:] == pytest.approx(np.array(expected))


def test_hop_mds(mesh):
    anchors, network, hops, reached = mesh
    k = len(anchors)
    shape = ClassicalMDS(metric="precomputed").fit_transform(hops)
    shape -= shape[:k].mean(axis=0)
    turn, overlap = orthogonal_procrustes(shape[:k], anchors - anchors.mean(axis=0))
    expected = shape @ turn * overlap / (shape[:k] ** 2).sum() + anchors.mean(axis=0)
    assert locmds.locate(network, "hop_mds").positions[reached][k:] == pytest.approx(expected[k:])


@pytest.mark.parametrize("solver", ["dv_hop", "hop_mds"])
def test_hop_counts_ignore_the_values_and_vouch_for_nothing(mesh, solver):
    _, network, _, reached = mesh
    blank = locmds.Network(network.known, network.links, range=np.ones(len(network.links)))
    found = locmds.locate(blank, solver)
    assert found.positions == pytest.approx(locmds.locate(network, solver).positions, nan_ok=True)
    assert (found.status[6:] == np.where(reached[6:], "ambiguous", "underdetermined")).all()


def test_sdp_is_exact_where_each_node_sees_three_earlier_ones():
    truth = points()
    links = np.array([(k - back, k) for k in range(4, 14) for back in (1, 2, 3, 4)])
    found = locmds.locate(measure(truth, links=links), "sdp")
    assert found.positions == pytest.approx(truth, abs=1e-3)


def test_sdp_of_one_source_is_a_small_convex_program():
    """Then Z >= 0 just says that y >= |x|², and a general optimiser can solve it."""
    anchors = points()[:6]
    network = measure(points()[:7], anchors=6, noise=0.3, links=STAR)

    def constraints(v):
        misses = v[2] - 2 * anchors @ v[:2] + (anchors**2).sum(axis=1) - network.range**2
        return [v[2] - v[:2] @ v[:2], *(v[3:] - misses), *(v[3:] + misses)]

    bounded = {"type": "ineq", "fun": constraints}
    best = minimize(lambda v: v[3:].sum(), np.ones(9), constraints=bounded, tol=1e-10).x
    assert locmds.locate(network, "sdp").positions[6] == pytest.approx(best[:2], abs=1e-3)


def test_sdp_names_its_extra_and_its_limit(mesh, monkeypatch):
    monkeypatch.setattr("locmds.solvers.sdp._MOST_SOURCES", 10)
    with pytest.raises(locmds.InputError, match="10 linked sources, not 38"):
        locmds.locate(mesh[1], "sdp")
    monkeypatch.setattr("locmds.solvers.sdp.find_spec", lambda _: None)
    with pytest.raises(locmds.InputError, match=r"\[sdp\]"):
        locmds.locate(mesh[1], "sdp")


@pytest.mark.parametrize("solver", ["trilateration", "dv_hop", "hop_mds", "sdp", "embedded"])
def test_sources_that_hear_no_anchor_are_not_placed(solver, cli):
    files = {"m_csv": "from,to,range\nT,U,3\n", "n_csv": "id,x,y\nA,0,0\nB,9,0\nC,0,9\n"}
    result = cli(f"locate m.csv --nodes n.csv --solver {solver} --devices d.csv", 1, **files)
    assert [row["status"] for row in result.rows[3:]] == ["underdetermined"] * 2

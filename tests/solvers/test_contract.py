"""What every metric solver must do."""

import numpy as np
import pytest
from networks import measure, points, true_headings

import locmds

CASES = [
    *((name, ["range"]) for name in ("classical_mds", "smacof", "ml")),
    *(
        (solver, ["range", angle])
        for angle in ("azimuth", "local_azimuth")
        for solver in ("ml", "super_mds", {"super_mds": {"kernel": "reduced", "weighted": False}})
    ),
    ("ml", ["azimuth"]),
    ("ml", ["local_azimuth"]),
]
pytestmark = [
    pytest.mark.parametrize(("solver", "kinds"), CASES, ids=str),
    pytest.mark.parametrize("dim", [2, 3]),
]


def test_exact_without_noise(solver, kinds, dim):
    truth = points(dim)
    estimate = locmds.locate(measure(truth, *kinds), solver)
    assert estimate.positions == pytest.approx(truth, abs=1e-8)
    assert list(estimate.status) == ["anchor"] * 4 + ["unique"] * 10
    if "local_azimuth" in kinds:
        assert estimate.headings == pytest.approx(true_headings(14), abs=1e-8)


@pytest.mark.parametrize(("scale", "shift"), [(1, 5e6), (1e-3, 0), (1e4, -7)])
def test_follows_a_change_of_origin_and_unit(solver, kinds, dim, scale, shift):
    network = measure(points(dim), *kinds, noise=0.05)
    plain = locmds.locate(network, solver)
    network.known, network.range_sigma = network.known * scale + shift, network.range_sigma * scale
    network.range = None if network.range is None else network.range * scale
    moved = locmds.locate(network, solver)
    assert (moved.positions - shift) / scale == pytest.approx(plain.positions, abs=1e-4)
    assert moved.sd / scale == pytest.approx(plain.sd, abs=1e-4)


def test_follows_a_turn_and_a_new_order_of_rows(solver, kinds, dim):
    network = measure(points(dim), *kinds, noise=0.05)
    turn = np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])[:dim, :dim]
    order = np.random.default_rng(0).permutation(len(network.links))
    columns = {
        k: (v + np.arctan2(0.8, 0.6) * (k == "azimuth"))[order] for k, v in network.readings.items()
    }
    turned = locmds.Network(
        network.known[:4] @ turn,
        network.links[order],
        **columns,
        range_sigma=0.05,
        angle_sigma=0.01,
    )
    expected = locmds.locate(network, solver).positions @ turn
    assert locmds.locate(turned, solver).positions == pytest.approx(expected, abs=1e-3)


def test_coincident_nodes(solver, kinds, dim):
    truth = points(dim)
    truth[-1] = truth[-2]
    network = measure(truth, *kinds)
    for kind in network.readings.keys() - {"range"}:
        getattr(network, kind)[(network.links >= 12).all(axis=1)] = np.nan
    assert locmds.locate(network, solver).positions == pytest.approx(truth, abs=1e-6)


def test_nodes_cut_off_from_the_anchors_get_no_coordinates(solver, kinds, dim):
    truth = np.vstack([points(dim), points(dim, 1) + 100])
    estimate = locmds.locate(measure(truth, *kinds, radius=20), solver)
    assert set(estimate.status[14:]) == {"underdetermined"}
    assert np.isnan(estimate.positions[14:]).all()
    assert estimate.positions[:14] == pytest.approx(truth[:14], abs=1e-6)

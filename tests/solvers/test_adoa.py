"""Networks of angles at nodes, through `locate` and the bound."""

from itertools import pairwise

import numpy as np
import pytest
from networks import numerical_jacobian, points, scenario
from scipy.special import i0e, i1e

import locmds
from locmds.core.convert import to_batch
from locmds.inference.bound import cramer_rao
from locmds.io.results import write_network
from locmds.starts.simple import from_bearings

SIGMA = 0.01


def direction(truth, tails, heads):
    return np.angle((truth[heads] - truth[tails])[..., :2] @ [1, 1j])


def sighted(truth, anchors=4, radius=99, stations=None, targets=None, ranged=False, seed=None):
    """Each station reads the angle from each node that it sees to the next."""
    apart, rows = np.linalg.norm(truth[:, None] - truth, axis=2), []
    for node in stations or range(len(truth)):
        seen = [k for k in targets or range(len(truth)) if 0 < apart[node, k] < radius]
        rows += [(node, to, ref) for ref, to in pairwise(seen + seen[:1] * ranged) if ref != to]
    at, to, ref = np.array(rows).T
    noise = np.random.default_rng(seed).normal(0, SIGMA, (2, len(at))) * (seed is not None)
    return locmds.Network(
        truth[:anchors],
        np.column_stack([at, to]),
        adoa=direction(truth, at, to) - direction(truth, at, ref) + noise[0],
        range=apart[at, to] + noise[1] if ranged else None,
        ref=ref,
        angle_sigma=SIGMA,
        range_sigma=SIGMA,
        dim=truth.shape[1],
    )


SURVEYS = {
    "triangulation": {"anchors": 2},
    "sparse": {"radius": 5},
    "resection": {"stations": range(4, 24), "targets": range(4)},
    "intersection": {"stations": range(4)},
    "traverse": {"radius": 4, "ranged": True},
    "free stations": {
        "radius": 4.5,
        "ranged": True,
        "stations": range(12, 24),
        "targets": range(12),
    },
}


@pytest.mark.parametrize("name", SURVEYS)
def test_the_start_alone_is_right_and_the_fit_exact(name):
    truth = points(2, 20, seed=2)
    network = sighted(truth, **SURVEYS[name])
    assert from_bearings(to_batch(network).batch)[0] == pytest.approx(truth, abs=0.3)
    estimate = locmds.locate(network)
    assert estimate.positions == pytest.approx(truth, abs=1e-6)
    assert set(estimate.status) == {"anchor", "unique"}


def test_in_three_dimensions_the_angle_is_seen_from_above():
    truth = points(3)
    assert locmds.locate(sighted(truth, ranged=True)).positions == pytest.approx(truth, abs=1e-6)


def test_without_anchors_the_map_is_not_mirrored():
    truth = points()
    found = locmds.locate(sighted(truth, anchors=0, ranged=True)).positions
    fit = locmds.procrustes(found, truth, reflection=False)
    assert fit.apply(found) == pytest.approx(truth, abs=1e-6)


def test_ellipses_hold_and_a_wild_angle_is_set_aside():
    squares = []
    for seed in range(12):
        truth = points(seed=seed)
        network = sighted(truth, seed=seed)
        network.adoa[60] += 1
        estimate = locmds.locate(network)
        assert estimate.residuals["weight"][60] < 0.1
        misses = (estimate.positions - truth)[4:, :, None]
        squares += list((misses.mT @ np.linalg.solve(estimate.covariance[4:], misses)).ravel())
    assert 1.4 < np.mean(squares) < 2.7


def test_a_reference_on_a_ray_that_cuts_a_circle_twice_is_ambiguous():
    anchors = {"A": (0, 0), "B": (10, 0), "C": (5, 4)}
    network = locmds.Network(
        anchors,
        [("A", "B"), ("C", "T"), ("C", "U"), ("U", "A")],
        adoa=[-np.pi / 4, np.nan, np.nan, 0.5],
        range=[np.nan, np.hypot(2, 1), np.nan, np.nan],
        ref=["T", None, None, "B"],
        angle_sigma=0.001,
        range_sigma=0.01,
    )
    estimate = locmds.locate(network)
    assert list(estimate.status[3:]) == ["ambiguous", "underdetermined"]
    both = np.sort([estimate.positions[3], estimate.other[3]], axis=0)
    assert both == pytest.approx(np.array([[3, 3], [6, 6]]), abs=1e-3)


@pytest.mark.parametrize(
    ("sources", "angles"),
    [(3, {"erasure": 0.9}), (5, {}), (5, {"pairs": "adjacent"}), (34, {"pairs": "adjacent"})],
)
def test_the_bound_agrees_with_finite_differences(sources, angles):
    measured = {"edge_angles": {"sigma_deg": 20} | angles}
    keys = {"sources": {"count": sources}, "links": {"nearest": 8}, "measurements": measured}
    trial = locmds.simulate(scenario(**keys))
    network, (at, to) = trial.network, trial.network.links.T
    tails = (
        at if network.ref_from is None else np.where(network.ref_from == to, at, network.ref_from)
    )

    def turns(flat):
        truth = np.vstack([trial.positions[:4], flat.reshape(-1, 2)])
        return np.exp(1j * (direction(truth, at, to) - direction(truth, tails, network.ref)))

    flat, concentration = trial.positions[4:].ravel(), np.radians(20) ** -2
    slopes = (numerical_jacobian(turns, flat) / turns(flat)[:, None]).imag
    information = slopes.T @ slopes * concentration * i1e(concentration) / i0e(concentration)
    batch = to_batch(network).batch
    bound = cramer_rao(batch, trial.positions[None], trial.headings[None])
    found = bound[0, 4:].diagonal(0, 1, 2).ravel()
    assert found == pytest.approx(np.diag(np.linalg.inv(information)), rel=1e-4)


def test_a_drawn_trial_goes_through_files(tmp_path):
    measured = {
        "range": {"sigma": 0.1},
        "aoa": {"sigma_deg": 9},
        "tdoa": {"sigma": 0.1},
        "edge_angles": {"sigma_deg": 3},
    }
    trial = locmds.simulate(scenario(sources={"count": 3}, measurements=measured))
    write_network(tmp_path, trial.network, trial.positions, trial.headings)
    read = locmds.read_network(tmp_path / "measurements.csv", tmp_path / "nodes.csv")
    for kind, degrees in (("azimuth", 9), ("adoa", 3), ("edge_angle", 3)):
        sigmas = read.angle_sigma[~np.isnan(read.readings[kind])]
        assert np.degrees(sigmas) == pytest.approx(degrees)
    assert locmds.locate(read).positions == pytest.approx(trial.positions, abs=0.1)


def test_a_file_of_clockwise_angles(tmp_path):
    (nodes := tmp_path / "nodes.csv").write_text("id,x,y\nA,0,0\nB,10,0\n")
    (table := tmp_path / "m.csv").write_text("from,ref,to,adoa\nA,B,T,315\nB,A,T,45\n")
    estimate = locmds.locate(locmds.read_network(table, nodes, compass=True))
    assert estimate.positions[-1] == pytest.approx([5, 5])
    table.write_text("from,ref,to,adoa\nA,B,T,315\nB,,T,45\n")
    with pytest.raises(locmds.InputError, match=r"line 3: an adoa needs a third node"):
        locmds.read_network(table, nodes)


def test_angles_that_turn_the_other_way_are_not_blamed_on_the_anchors():
    network = sighted(points(), seed=0)
    network.adoa *= -1
    estimate = locmds.locate(network)
    assert set(estimate.status) == {"anchor", "inconsistent"}
    assert "other convention" in " ".join(estimate.findings)


def test_exact_angles_without_anchors_leave_the_bound_of_the_scale():
    """Then the ranges only have to tell one factor, whose variance is sigma² / sum of d²."""
    measured = {"range": {"sigma": 0.5}, "edge_angles": {"sigma_deg": 0.01}}
    trial = locmds.simulate(scenario(anchors=None, sources={"count": 8}, measurements=measured))
    squares = ((trial.positions - trial.positions.mean(axis=0)) ** 2).sum(axis=1)
    bound = np.einsum("naa->n", locmds.crlb(trial.network, trial.positions))
    assert bound == pytest.approx(squares * 0.25 / (8 * squares.sum()), rel=0.01)

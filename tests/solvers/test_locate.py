import numpy as np
import pytest
from networks import measure, points, readings, scenario, true_headings
from scipy.optimize import least_squares, minimize
from scipy.spatial.distance import pdist
from scipy.stats import gamma

import locmds

ANCHORS = {"A": (0, 0), "B": (10, 0), "C": (0, 10)}
SQUARED = {"ml": {"loss": "squared"}}  # independent Gaussian noise, and no shared errors


@pytest.mark.parametrize("sources", [10, 60], ids=["dense", "sparse"])
def test_ml_and_its_covariance_match_scipy_started_at_the_truth(sources):
    truth = points(2, sources)
    network, n = measure(truth, "range", "local_azimuth", noise=0.05, radius=7), sources + 4
    once = network.links[:, 0] < network.links[:, 1]  # a range from the other end is a repeat
    network.range[~once] = np.nan

    def residuals(x):
        model = readings(np.vstack([truth[:4], x[n:].reshape(-1, 2)]), network.links, x[:n])
        turn = 2 * np.sin((network.local_azimuth - model["local_azimuth"]) / 2)
        return np.concatenate([(network.range - model["range"])[once] / 0.05, turn / 0.01])

    fit = least_squares(residuals, np.append(true_headings(n), truth[4:]), method="lm")
    estimate, sd = (
        locmds.locate(network, SQUARED),
        np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac))),
    )
    assert estimate.positions[4:].ravel() == pytest.approx(fit.x[n:], abs=1e-4)
    assert estimate.sd[4:].ravel() == pytest.approx(sd[n:], rel=2e-3)
    assert estimate.heading_sd == pytest.approx(sd[:n], rel=2e-3)


def test_ml_maximises_the_gamma_likelihood():
    study = scenario(
        sources={"at": [[2, 3]]}, measurements={"range": {"sigma": 0.5, "law": "gamma"}}, trials=1
    )
    network = locmds.simulate(study).network
    rows = network.links[:, 1] == 4

    def cost(x):
        d = np.linalg.norm(network.known[:4] - x, axis=1)
        return -gamma.logpdf(network.range[rows], d * d / 0.25, scale=0.25 / d).sum()

    error = np.linalg.norm(minimize(cost, [2, 3]).x - [2, 3])
    assert locmds.run(study).summary["rmse"][0] == pytest.approx(error, abs=1e-3)


def test_sigmas_are_fitted_when_none_is_stated():
    links = np.column_stack(np.triu_indices(24, 1))
    stated = measure(points(2, 20), "range", "azimuth", noise=0.1, links=links)
    unstated = measure(
        points(2, 20),
        "range",
        "azimuth",
        noise=0.1,
        links=links,
        range_sigma=None,
        angle_sigma=None,
    )
    assert locmds.locate(unstated).sd == pytest.approx(locmds.locate(stated).sd, rel=0.12)


def test_one_range_is_underdetermined_and_two_are_ambiguous():
    links = [("A", "one"), ("A", "two"), ("B", "two")]
    estimate = locmds.locate(locmds.Network(ANCHORS, links, range=[5, 5, 65**0.5], range_sigma=0.1))
    assert list(estimate.status[3:]) == ["underdetermined", "ambiguous"]
    assert np.isnan(estimate.positions[3]).all()
    both = sorted([estimate.positions[4].tolist(), estimate.other[4].tolist()], key=lambda p: p[1])
    assert np.array(both) == pytest.approx(np.array([[3, -4], [3, 4]]))


def test_two_anchors_leave_the_whole_network_ambiguous():
    estimate = locmds.locate(measure(points(), anchors=2, noise=0.01))
    assert set(estimate.status[2:]) == {"ambiguous"}
    assert estimate.other[2:] == pytest.approx(estimate.positions[2:] * [1, -1], abs=1e-3)


def test_no_standard_deviation_without_redundancy_or_sigma():
    estimate = locmds.locate(locmds.Network(ANCHORS, [("A", "T")], range=[5], azimuth=[0]))
    assert estimate.positions[3] == pytest.approx([5, 0])
    assert np.isnan(estimate.sd[3]).all()
    assert "no sigma" in estimate.findings[0]


@pytest.mark.parametrize("solver", ["classical_mds", "smacof", "ml"])
def test_known_heights_with_level_anchors(solver):
    truth = points(3)
    truth[:4, 2] = 3
    network = measure(truth)
    network.known[4:, 2] = truth[4:, 2]
    estimate = locmds.locate(network, solver)
    assert estimate.positions == pytest.approx(truth, abs=1e-8)
    assert set(estimate.status[4:]) == {"unique"}


@pytest.mark.parametrize("solver", ["classical_mds", "smacof", "super_mds", "ml"])
def test_epochs_give_a_position_each_and_an_anchor_one_heading(solver):
    truth, links = points(2, 50), np.array([(a, s) for s in range(4, 54) for a in range(4)])
    read = readings(truth, links, true_headings(54))
    network = locmds.Network(
        dict(zip("ABCD", truth, strict=False)),
        [("ABCD"[a], "tag") for a in links[:, 0]],
        range=read["range"],
        local_azimuth=read["local_azimuth"],
        epoch=links[:, 1],
    )
    estimate = locmds.locate(network, solver)
    assert estimate.epochs == [None] * 4 + list(range(4, 54))
    headings = true_headings(4) if solver in ("super_mds", "ml") else [np.nan] * 4
    assert estimate.headings[:4] == pytest.approx(headings, nan_ok=True)
    if solver != "super_mds":  # which needs a node to see two placed ones
        assert estimate.positions == pytest.approx(truth, abs=1e-7)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("kinds", [["range"], ["range", "azimuth"], ["range", "local_azimuth"]])
def test_without_anchors_the_shape_is_right(dim, kinds):
    estimate = locmds.locate(measure(points(dim), *kinds, anchors=0))
    assert pdist(estimate.positions) == pytest.approx(pdist(points(dim)), abs=1e-8)
    assert set(estimate.status) == {"unique"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"range": [1, 2]}, "there are 1 links"),
        ({"range": [np.inf]}, "too large"),
        ({"range": ["far"]}, "must be numbers"),
        ({"range": [1], "range_sigma": -1}, "zero or more"),
        ({}, "no readings"),
        ({"elevation": [1]}, "3-D"),
        ({"range": [1], "headings": {"Z": 1}}, "not a node"),
    ],
)
def test_bad_networks_are_refused(arguments, message):
    with pytest.raises(locmds.InputError, match=message):
        locmds.Network(ANCHORS, [("A", "T")], **arguments)


def test_azimuths_do_not_tell_above_from_below():
    ceiling = np.column_stack([points(sources=8), np.full(12, 3.0)])
    truth = np.vstack([ceiling, [[4.2, 5.1, 1.0]]])
    links = np.column_stack([np.arange(12), np.full(12, 12)])
    exact = readings(truth, links, np.zeros(13))
    network = locmds.Network(
        ceiling,
        links,
        range=exact["range"],
        azimuth=exact["azimuth"],
        range_sigma=0.05,
        angle_sigma=0.05,
    )
    found = locmds.locate(network)
    assert found.status[12] == "ambiguous"
    assert sorted([found.positions[12, 2], found.other[12, 2]]) == pytest.approx([1, 5], abs=1e-3)

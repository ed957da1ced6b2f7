"""Small cases with known answers. The surveys are from the examples of GNU Gama."""

from pathlib import Path

import numpy as np
import pytest
from networks import measure, points

import locmds
from locmds.numerics import levenberg

RNG = np.random.default_rng
SQUARE = {"A": (0, 0), "B": (10, 0), "C": (0, 10), "D": (10, 10)}
TAGS = np.array([(anchor, tag) for tag in range(4, 24) for anchor in range(4)])


def both(estimate, axis):
    return np.array(sorted([estimate.positions[-1], estimate.other[-1]], key=lambda p: p[axis]))


def test_two_differences_have_a_second_root():
    microphones = {"m1": (0.35, 0.36), "m2": (0.45, 0.36), "m3": (0.35, 0.26)}
    links, differences = [("clap", "m2"), ("clap", "m3")], [-0.075316241, 0.065820165]
    found = locmds.locate(locmds.Network(microphones, links, tdoa=differences, ref=["m1"] * 2))
    assert found.status[-1] == "ambiguous"
    assert both(found, 0) == pytest.approx(np.array([[0.5808, 0.5144], [7.51, 6.57]]), rel=1e-3)


def test_three_signal_strengths_have_a_second_root_or_none():
    gateways = {"G1": (10, 10), "G2": (100, 10), "G3": (10, 100)}
    readings = {"links": [("T", gateway) for gateway in gateways], "rss": [-45, -56, -61]}
    found = locmds.locate(locmds.Network(gateways, **readings))
    assert (found.status[-1], found.noise) == ("underdetermined", {})
    found = locmds.locate(locmds.Network(gateways, **readings, rss_exponent=3))
    assert found.status[-1] == "ambiguous"
    assert both(found, 0) == pytest.approx(np.array([[22.0, -24.6], [37.0, 11.6]]), abs=0.05)


def test_one_tags_own_p0_is_reported():
    rss = -52 - 30 * np.log10(np.linalg.norm(np.array([*SQUARE.values()]) - [3, 4], axis=1))
    found = locmds.locate(
        locmds.Network(SQUARE, [(a, "T") for a in SQUARE], rss=rss, rss_exponent=3)
    )
    assert found.noise["rss p0"] == pytest.approx(-52)


def test_a_sigma_from_one_spare_reading():
    anchors = {"A": (2410000, 390000), "B": (2411820, 386881.222)}
    ranges = [5870.302, 7297.588, 3616.434, 5742.878, 5123.76]
    found = locmds.locate(locmds.Network(anchors, ["AP", "AQ", "PQ", "PB", "QB"], range=ranges))
    assert found.noise["range sigma"] == pytest.approx(0.136, abs=1e-3)


def test_the_nodes_of_a_named_frame_are_placed():
    path = Path(__file__).with_name("geodetic_network.csv")
    found = locmds.locate(locmds.read_network(path, compass=True, frame=["54", "53", "51"]))
    assert list(found.status) == ["unique"] * 8
    assert found.positions[found.ids.index("53")] == pytest.approx([277.605, 0], abs=1e-3)


def test_rays_that_do_not_meet_spoil_no_other_fix():
    marks = [(915, 786), (866, 784), (86, 757), (45, 776), (16, 628), (13, 665)]
    compass = [
        53.917,
        313.917,
        64.917,
        341.917,
        145.917,
        269.917,
        127.917,
        226.917,
        280.917,
        184.917,
    ]
    links = [(6 + k // 2, mark) for k, mark in enumerate([0, 1, 0, 1, 2, 3, 2, 3, 4, 5])]
    azimuth = np.radians(90 - np.array(compass))
    found = locmds.locate(locmds.Network(100 * np.array(marks), links, azimuth=azimuth))
    expected = [(88593, 76481), (87193, 76584), (7312, 77604), (5255, 78306)]
    assert found.positions[6:10] == pytest.approx(np.array(expected), abs=1)
    assert list(found.status[6:] == "unique") == [True] * 4 + [False]
    assert not found.noise
    assert "would fit" not in " ".join(found.findings)


def test_a_first_fix_of_zeros_spoils_no_other():
    ranges = RNG(0).normal(
        np.linalg.norm(np.array([*SQUARE.values()]) - [3, 4], axis=1), 0.05, (40, 4)
    )
    ranges[0] = 0
    links, epoch = [(anchor, "tag") for anchor in SQUARE] * 40, np.arange(40).repeat(4)
    found = locmds.locate(locmds.Network(SQUARE, links, range=ranges.ravel(), epoch=epoch))
    assert list(found.status[4:]) == ["inconsistent"] + ["unique"] * 39
    assert np.abs(found.positions[5:] - [3, 4]).max() < 0.15
    assert found.noise == pytest.approx({"range sigma": 0.05}, rel=0.2)
    assert 3 < found.sd[4].min() < 10  # as wide as its own misses


def test_the_bound_does_not_depend_on_the_draw():
    study = {
        "trials": 8,
        "region": {"box": [10, 10]},
        "anchors": {"at": [[0, 0], [10, 0], [5, 10]]},
        "sources": {"at": [[0.5, 0.5]]},
        "measurements": {"range": {"sigma": 1}},
    }
    assert min(locmds.simulate(study, k).network.range.min() for k in range(8)) < 0
    assert locmds.run(study).trials["crlb"] == pytest.approx([1.4043] * 8, abs=1e-4)


@pytest.mark.parametrize("sigma", [0.1, None])
@pytest.mark.parametrize(("jitter", "quantum"), [(0, 1e-9), (0.02, 1e-9), (0.02, 0.1)])
def test_copies_and_repeats_of_a_link_are_one_reading(sigma, jitter, quantum):
    truth = points(2, 20)
    once = measure(truth, noise=0.1, links=TAGS, range_sigma=sigma)
    ranges = np.round(RNG(1).normal(once.range.repeat(5), jitter) / quantum) * quantum
    often = locmds.Network(truth[:4], TAGS.repeat(5, 0), range=ranges, range_sigma=sigma)
    assert locmds.locate(often).sd == pytest.approx(
        locmds.locate(once).sd, rel=0.25 if jitter else 1e-6
    )


def test_a_common_offset_and_scale_are_reported():
    network = measure(points(2, 20), noise=0.01, range_sigma=None)
    network.range = 1.02 * network.range + 0.15
    found = locmds.locate(network)
    assert found.noise["range offset"] == pytest.approx(0.15, abs=0.005)
    assert found.noise["range scale"] == pytest.approx(0.02, abs=0.001)
    assert "range scale +2" in found.findings[-1]
    assert np.abs(found.residuals["residual"]).max() < 0.05


def test_busy_anchors_get_offsets_of_their_own():
    truth = points(2, 62)
    links = np.array([(anchor, tag) for tag in range(6, 66) for anchor in range(6)])
    network = measure(truth, anchors=6, noise=0.02, links=links)
    network.range += np.array([0.1, -0.1, 0.05, 0, -0.08, 0.12])[links[:, 0]]
    assert np.abs(locmds.locate(network).positions - truth).max() < 0.06


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["range", "azimuth", "tdoa"])
def test_no_cause_is_named_for_readings_that_nothing_explains(kind, seed):
    values, links = RNG(seed).uniform(-3, 3, 4), [("T", anchor) for anchor in SQUARE]
    readings = {
        "range": {"range": 8 + 2 * values, "range_sigma": 0.05},
        "azimuth": {"azimuth": values},
        "tdoa": {"tdoa": [np.nan, *(4 * values[1:])], "ref": ["A"] * 4, "range_sigma": 0.05},
    }
    found = locmds.locate(locmds.Network(SQUARE, links, **readings[kind]))
    assert "would fit" not in " ".join(found.findings)


def test_a_solver_that_runs_out_of_steps_says_so(monkeypatch):
    network = measure(points(), noise=0.1)
    assert "ran out" not in " ".join(locmds.locate(network).findings)
    hurried = levenberg.minimise
    monkeypatch.setattr(levenberg, "minimise", lambda *given: hurried(*given[:5], steps=1))
    said = " ".join(locmds.locate(network, {"ml": {"loss": "squared"}}).findings)
    assert "ran out of steps before it converged on: 4, 5" in said

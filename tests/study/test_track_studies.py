"""Studies of sources that move."""

from pathlib import Path

import numpy as np
import pytest
import shapely
import yaml
from networks import ROOT

import locmds
from locmds.io.scenarios import read_scenario
from locmds.study.posterior import posterior_bound
from locmds.study.trial import scene_of

HALL = {
    "region": {"box": [30, 20]},
    "anchors": {"count": 4, "layout": "corners"},
    "sources": {"count": 2},
    "motion": {"duration": 10, "rate": 5},
    "measurements": {"range": {"sigma": 0.1}},
}


def paths(scenario, trial=0):
    """(rounds, sources, d)"""
    drawn = locmds.simulate(scenario, trial)
    moving = ~np.isnan(drawn.times)
    return drawn.positions[moving].reshape(len(set(drawn.times[moving])), -1, drawn.network.dim)


def bounds(scenario):
    [point] = read_scenario(scenario)[1]
    scene, anchors = scene_of(point, 0), point.scenario.anchors.size
    return [posterior_bound(point.scenario, scene, c)[0, anchors:] for c in (True, False)]


@pytest.mark.parametrize("kind", ["range", "tdoa"])
def test_the_bounds_are_those_of_the_steady_state(kind):
    """Four far anchors read each axis with the variance sigma² / 2, with or without a clock.

    For readings of density r and a white acceleration of density q, a filter's variance is
    sqrt(2) q^(1/4) r^(3/4), and a smoother's is a quarter of that.
    """
    far = 500 + 1e5 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
    motion = {"duration": 20, "rate": 100, "speed": 2, "persistence": 400}
    causal, smoothed = bounds(
        {
            "region": {"box": [1000, 1000]},
            "anchors": {"at": far},
            "sources": {"at": [[500, 500]]},
            "motion": motion,
            "measurements": {kind: {"sigma": 0.2}},
        }
    )
    q, r = 2**2 / 400, 0.2**2 / 2 / 100
    steady = 2 * 2**0.5 * q**0.25 * r**0.75
    assert causal[0] == pytest.approx(0.2**2, rel=1e-4)
    assert causal[1000] == pytest.approx(steady, rel=0.03)
    assert smoothed[1000] == pytest.approx(steady / 4, rel=0.01)
    assert smoothed[-1] == causal[-1]


def test_a_round_with_no_fix_of_its_own_has_a_bound():
    causal, smoothed = bounds(HALL | {"links": {"loss": 0.7}})
    assert (smoothed <= causal * (1 + 1e-9)).all() and smoothed.max() < 0.5**2
    assert (smoothed > bounds(HALL)[1]).all()


def test_a_study_sets_each_method_beside_its_own_bound():
    study = locmds.run(HALL | {"trials": 8}, per_node=True)
    summary, (single, causal, smoothed) = study.summary, study.summary["crlb"]
    assert summary["solver"].tolist() == ["ml", "filter", "smoother"]
    assert not summary["failed"].any() and single > causal > smoothed
    assert summary["rmse"][[0, 2]] == pytest.approx([single, smoothed], rel=0.1)
    assert study.node_errors["time"][:4].tolist() == [0, 0, 0.2, 0.2]
    assert locmds.plot_trial(study).axes[0].get_title().startswith("smoother")


def test_a_walk_has_its_speed_and_persistence():
    motion = {"duration": 1000, "rate": 2, "speed": 0.05, "persistence": 10}
    velocity = 2 * np.diff(paths(HALL | {"region": {"box": [1e4, 1e4]}, "motion": motion}), axis=0)
    square = np.mean(velocity**2)
    assert np.sqrt(2 * square) == pytest.approx(0.05, rel=0.1)
    assert np.mean(velocity[20:] * velocity[:-20]) / square == pytest.approx(1 / np.e, abs=0.12)


def test_a_walk_meets_no_wall_and_keeps_a_given_height():
    office = {
        "region": {"walls": ROOT / "scenarios/office.wkt", "height": 3},
        "sources": {"count": 3, "z": 1.2},
        "motion": {"duration": 60, "rate": 5},
    }
    walls = shapely.union_all(shapely.from_wkt(office["region"]["walls"].read_text().splitlines()))
    for path in paths(HALL | office).swapaxes(0, 1):
        assert not walls.intersects(shapely.LineString(path[:, :2]))
        assert np.ptp(path[:, :2], axis=0).max() > 2 and (path[:, 2] == 1.2).all()


def test_waypoints_are_gone_round_again_and_again():
    motion = {"duration": 14, "rate": 1, "speed": 2, "waypoints": {"T": [[5, 1], [5, 7]]}}
    path = paths(HALL | {"sources": {"at": {"T": [1, 1]}}, "motion": motion})[:, 0]
    np.testing.assert_allclose(path[:, 0], [1, 3] + [5] * 12)
    np.testing.assert_allclose(path[:, 1], [1, 1, 1, 3, 5, 7, 5, 3, 1, 3, 5, 7, 5, 3], atol=1e-9)


def test_simulate_writes_the_times_of_readings_and_of_the_truth(cli):
    scenario = HALL | {"measurements": {"range": {"sigma": 0}}, "links": {"loss": 0.25}}
    cli("simulate s.yaml --out .", s_yaml=yaml.safe_dump(scenario))
    network = locmds.read_network("measurements.csv", "nodes.csv")
    rows = [line.split(",") for line in Path("truth.csv").read_text().splitlines()[1:]]
    truth = {(float(time), node): np.array(at, float) for time, node, *at in rows}
    assert len(truth) == 100 and len(network.links) == pytest.approx(300, abs=30)
    for time, (anchor, tag), length in zip(network.time, network.links, network.range, strict=True):
        offset = truth[time, network.ids[tag]] - network.known[anchor]
        assert np.linalg.norm(offset) == pytest.approx(length)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"motion": None, "solvers": ["smoother"]}, "needs a scenario with motion"),
        ({"anchors": None}, "motion needs anchors"),
        ({"motion": {"duration": 1e9, "rate": 10}}, "past the limit"),
        ({"motion": HALL["motion"] | {"waypoints": {"S9": [[1, 1]]}}}, "no source 'S9'"),
        ({"sources": {"at": [[-5, -5]]}, "motion": {"duration": 1, "rate": 2}}, "no walk inside"),
    ],
)
def test_bad_motion(change, message):
    with pytest.raises(locmds.InputError, match=message):
        locmds.simulate(HALL | change)

import numpy as np
import pytest
import shapely
from networks import readings, scenario

import locmds

PLAN = {
    "polygon": [[0, 0], [20, 0], [20, 8], [8, 8], [8, 16], [0, 16]],
    "holes": [[[2, 2], [5, 2], [5, 5], [2, 5]]],
    "walls": [[[12, 0], [12, 6]]],
}
FLOOR = shapely.Polygon(PLAN["polygon"], PLAN["holes"])


def misses(trial, kind="range"):
    exact = readings(trial.positions, trial.network.links, trial.headings)[kind]
    return trial.network.readings[kind] - exact


@pytest.mark.parametrize("layout", ["uniform", "grid", "clustered", "perimeter", "corners"])
def test_layouts_stay_inside_the_floor(layout):
    study = scenario(
        region=PLAN | {"height": 3}, anchors={"count": 3}, sources={"count": 50, "layout": layout}
    )
    positions = locmds.simulate(study).positions
    assert len(np.unique(positions, axis=0)) == 53
    assert shapely.dwithin(FLOOR, shapely.points(positions[:, :2]), 1e-9).all()
    assert ((positions[:, 2] >= 0) & (positions[:, 2] <= 3)).all()


def test_uniform_layout_is_even_by_area():
    study = scenario(region=PLAN, sources={"count": 20_000}, links={"nearest": 1})
    assert locmds.simulate(study).positions.mean(axis=0) == pytest.approx(
        FLOOR.centroid.coords[0], abs=0.12
    )


def test_bias_falls_on_exactly_the_links_that_cross_a_wall():
    measurements = {"range": {"sigma": 0, "blocked": {"bias": 2}}}
    trial = locmds.simulate(scenario(region=PLAN, anchors={"count": 30}, measurements=measurements))
    lines = shapely.linestrings(trial.positions[trial.network.links])
    blocked = ~shapely.covers(FLOOR, lines) | shapely.crosses(
        lines, shapely.LineString(PLAN["walls"][0])
    )
    assert misses(trial) == pytest.approx(2.0 * blocked, abs=1e-12)


@pytest.mark.parametrize("rule", [{"radius": 4}, {"nearest": 3}])
def test_links_follow_their_rule(rule):
    trial = locmds.simulate(scenario(links=rule), 7)
    distance = np.linalg.norm(trial.positions[:, None] - trial.positions, axis=2)
    near = distance <= (rule.get("radius") or np.sort(distance)[:, 3:4])
    assert trial.network.links.tolist() == np.argwhere(np.triu(near | near.T, 1)).tolist()


def test_shares_of_lost_links_and_outliers():
    measurements = {"range": {"sigma": 0, "outliers": {"share": 0.1}}}
    trial = locmds.simulate(
        scenario(sources={"count": 196}, links={"loss": 0.3}, measurements=measurements)
    )
    assert len(trial.network.links) / 19_900 == pytest.approx(0.7, abs=0.015)
    assert (np.abs(misses(trial)) > 1e-9).mean() == pytest.approx(0.1, abs=0.01)


def test_bounding_angle_holds_nine_errors_in_ten_at_anchors_only():
    aoa = {"bound_deg": 20, "frame": "local", "at": "anchors"}
    trial = locmds.simulate(scenario(sources={"count": 1000}, measurements={"aoa": aoa}))
    assert trial.network.links[:, 0].max() == 3
    assert (
        np.cos(misses(trial, "local_azimuth")) > np.cos(np.radians(20))
    ).mean() == pytest.approx(0.9, abs=0.015)


def test_solvers_are_told_the_assumed_noise():
    trial = locmds.simulate(scenario(assume={"range": {"sigma": 2}}))
    assert trial.network.range_sigma == 2
    assert misses(trial).std() == pytest.approx(0.1, rel=0.2)

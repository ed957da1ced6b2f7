import numpy as np
import pytest
from drives import ROOM, figure_of_eight, ranged, score, wheels

import locmds

TIMES = np.arange(2400) / 20
EIGHT = figure_of_eight(TIMES)
NAMES = [f"A{k}" for k in range(6)]


@pytest.fixture
def rng():
    return np.random.default_rng(16)


def with_unknown(first):
    return {"given": np.vstack([ROOM[:first], ROOM[first:] * np.nan]), "static": NAMES[first:]}


@pytest.mark.parametrize(("anchors", "lag"), [(4, 0), (4, 0.3), (2, 0)])
def test_odometry_halves_the_error_and_its_own_errors_are_fitted(rng, anchors, lag):
    odometry = wheels(rng, TIMES, figure_of_eight(TIMES - lag), 1.04, 0.004)
    found = locmds.track(ranged(rng, ROOM[:anchors], TIMES, EIGHT, odometry=odometry))
    rmse, covered, unique = score(found, EIGHT)
    assert rmse < 0.025
    assert min(covered, unique) > 0.85
    assert found.noise["odometry scale"] == pytest.approx(0.04, abs=0.005)
    assert found.noise["odometry drift"] == pytest.approx(0.004, abs=0.002)


def test_noisy_odometry_does_not_shrink_the_path(rng):
    odometry = wheels(rng, TIMES, EIGHT, noise=0.05)
    found = locmds.track(ranged(rng, ROOM[:4], TIMES, EIGHT, 1.0, odometry=odometry))
    assert abs(found.noise["odometry scale"]) < 0.025


def test_a_path_can_turn_about_one_anchor(rng):
    found = locmds.track(ranged(rng, ROOM[:1], TIMES, EIGHT, odometry=wheels(rng, TIMES, EIGHT)))
    assert set(found.status[1:]) == {"underdetermined"}


def test_bearings_from_a_robot_share_the_heading_of_its_wheels(rng):
    vectors = (ROOM[np.arange(2400) % 3] - EIGHT) @ [1, 1j]
    bearings = rng.normal(np.angle(vectors / np.gradient(EIGHT @ [1, 1j])), 0.01)
    network = locmds.Network(
        dict(zip(NAMES, ROOM[:3], strict=False)),
        [("T", name) for name in NAMES[:3]] * 800,
        local_azimuth=bearings,
        time=TIMES,
        odometry=wheels(rng, TIMES, EIGHT),
    )
    assert score(locmds.track(network), EIGHT)[0] < 0.1


@pytest.mark.parametrize("driven", [False, True])
def test_beacons_are_surveyed_from_a_walk_among_three_anchors(rng, driven):
    odometry = wheels(rng, TIMES, EIGHT, 1.02, 0.004) if driven else None
    found = locmds.track(ranged(rng, ROOM, TIMES, EIGHT, odometry=odometry, **with_unknown(3)))
    assert list(found.status[3:6]) == ["unique"] * 3
    assert np.isnan(found.times[:6]).all()
    assert (np.abs(found.positions[3:6] - ROOM[3:]) < 4 * found.sd[3:6]).all()
    assert found.sd[3:6].max() < 0.05


def test_a_walk_among_two_anchors_has_a_mirror_image(rng):
    found = locmds.track(ranged(rng, ROOM, TIMES, EIGHT, **with_unknown(2)))
    assert np.mean(found.status[2:] == "ambiguous") > 0.99


def test_a_beacon_beside_a_straight_way_has_two_places(rng):
    path = np.column_stack([TIMES / 6, np.full(2400, 6.0)])
    found = locmds.track(ranged(rng, ROOM, TIMES, path, **with_unknown(5)))
    assert found.status[5] == "ambiguous"
    assert np.allclose(sorted([found.positions[5, 1], found.other[5, 1]]), [-2, 14], atol=0.3)


@pytest.mark.parametrize(
    ("odometry_scale", "range_scale", "sigma"), [(1.02, 0, 0.05), (1, 0.08, 0.2)]
)
def test_without_anchors_the_frame_is_the_first_pose(rng, odometry_scale, range_scale, sigma):
    errors = range_scale * np.linalg.norm(EIGHT - np.tile(ROOM, (400, 1)), axis=1)
    odometry = wheels(rng, TIMES, EIGHT, odometry_scale, 0.01, noise=2e-4)
    found = locmds.track(
        ranged(rng, ROOM, TIMES, EIGHT, sigma, errors, odometry=odometry, **with_unknown(0))
    )
    truth = (np.vstack([ROOM, EIGHT]) - EIGHT[0]) @ [1, 1j] * np.exp(-1j * np.arctan2(8, 7))
    assert np.abs(found.positions @ [1, 1j] - truth).max() < 0.2

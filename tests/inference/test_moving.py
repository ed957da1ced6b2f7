"""`locate` and time stamps: a tag that moved is never unique, and a still one is left alone."""

import numpy as np
import pytest

import locmds
from locmds.core.convert import to_batch
from locmds.inference.moving import moving_nodes
from locmds.solvers.ml import MaximumLikelihood

CORNERS = np.array([[0.0, 0], [20, 0], [20, 15], [0, 15]])
SIGMAS = {"range": 0.05, "tdoa": 0.05, "azimuth": 0.02, "local_azimuth": 0.02, "rss": 3.0}


def driving(time):
    return np.column_stack([4 + 1.2 * time, 6 + 0 * time])


def standing(time):
    return driving(0 * time)


def columns(path, kind="range", count=400, seed=0, anchors=4):
    """Ten seconds of readings to one anchor at a time. The tag is node 4."""
    time, anchor = np.arange(count) * 10 / count, np.arange(count) % anchors
    offset, ref = path(time) - CORNERS[anchor], (anchor + 1) % anchors
    length, angle = np.linalg.norm(offset, axis=1), np.arctan2(offset[:, 1], offset[:, 0])
    value = {
        "range": length,
        "tdoa": length - np.linalg.norm(path(time) - CORNERS[ref], axis=1),
        "azimuth": angle + np.pi,
        "local_azimuth": angle + 2,
        "rss": -40 - 25 * np.log10(length),
    }[kind] + np.random.default_rng(seed).normal(0, SIGMAS[kind], count)
    links = np.column_stack([np.full(count, 4), anchor])
    return {"links": links, "time": time, kind: value} | ({"ref": ref} if kind == "tdoa" else {})


def moved(**given):
    network = locmds.Network(CORNERS, **given)
    return moving_nodes(network, to_batch(network), MaximumLikelihood().estimate)[4:].tolist()


@pytest.mark.parametrize("kind", SIGMAS)
def test_every_kind_of_reading_shows_motion(kind):
    assert moved(**columns(driving, kind)) == [True]
    assert moved(**columns(standing, kind)) == [False]


PATHS = {
    "laps": lambda t: [10, 7] + 4 * np.column_stack([np.cos(3 * t), np.sin(3 * t)]),
    "a short errand": lambda t: driving(5 * np.maximum(0.4 - np.abs(t - 7), 0)),
    "half a metre": lambda t: driving(t / 24),
}


@pytest.mark.parametrize("name", PATHS)
def test_paths_that_end_near_their_start(name):
    assert moved(**columns(PATHS[name], count=2000)) == [True]


@pytest.mark.parametrize("rounds", [2, 3, 40])
def test_a_tag_that_is_elsewhere_at_each_round(rounds):
    places = np.random.default_rng(1).uniform(2, 13, (rounds, 2))
    given = columns(lambda time: np.repeat(places, 4, axis=0), count=4 * rounds)
    given["time"] = np.repeat(3600.0 * np.arange(rounds), 4)
    assert moved(**given) == [True]


def test_a_few_rounds_with_no_reading_to_spare():
    given = columns(driving, count=12, anchors=1)
    given["azimuth"] = columns(driving, "azimuth", count=12, anchors=1)["azimuth"]
    assert moved(**given) == [True]


@pytest.mark.parametrize("count", [12, 40, 4000])
@pytest.mark.parametrize("trouble", ["noise", "outliers", "drift", "a blocked link", "sorted"])
def test_a_still_tag_is_left_alone(trouble, count):
    rng = np.random.default_rng(count)
    for seed in range(3):
        given = columns(standing, count=count, seed=seed)
        time, anchor = given["time"], given["links"][:, 1]
        given["range"] += {
            "noise": rng.normal(0, 1, count),
            "outliers": rng.exponential(3, count) * (rng.random(count) < 0.2),
            "drift": 0.05 * np.sin(time / 2 + anchor),
            "a blocked link": 1.0 * ((time > 6) & (anchor == 2)),
            "sorted": np.sort(rng.normal(0, 1, count)),
        }[trouble]
        given["time"] = time * (trouble != "sorted")
        assert moved(**given) == [False]


def test_motion_counts_within_an_epoch_and_not_between_epochs():
    given = columns(lambda time: driving(np.where(time < 5, 0, time)))
    assert moved(**given, epoch=given["time"] >= 5) == [False, True]
    assert not any(moved(**given, epoch=np.arange(400) // 4))


def test_a_tag_that_moved_does_not_bend_a_still_one():
    mover, still = columns(driving), columns(standing, seed=1)
    still["links"][:, 0] = 5
    between = {
        "links": np.tile([4, 5], (400, 1)),
        "time": mover["time"],
        "range": 1.2 * mover["time"],
    }
    both = {
        name: np.concatenate([part[name] for part in (mover, still, between)]) for name in mover
    }
    estimate = locmds.locate(locmds.Network(CORNERS, **both))
    assert list(estimate.status[4:]) == ["inconsistent", "unique"]
    assert "4 moved" in estimate.findings[0] and "track" in estimate.findings[0]
    alone = locmds.locate(locmds.Network(CORNERS, still["links"], range=still["range"]))
    np.testing.assert_allclose(estimate.positions[5], alone.positions[5], atol=1e-6)

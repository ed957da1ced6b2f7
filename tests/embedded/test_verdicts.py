"""A `unique` fix is right within its covariance."""

import itertools

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.stats import cauchy, chi2, expon

import locmds

RNG = np.random.default_rng
ROOM = np.array([(0.4, -0.6), (11.5, 0.3), (12.6, 9.2), (-0.3, 8.4), (6.5, -0.4), (5.2, 9.7)])
BOX = np.array([[x, y, z] for x in (0, 10) for y in (0, 8) for z in (0, 3)], float)
CORRIDOR = np.array([(0, 0.2), (10, -0.1), (20, 0.1), (30, -0.2), (40, 0.1)])


def lengths(anchors, points):
    return np.linalg.norm(np.asarray(points)[..., None, :] - anchors, axis=-1)


def draw(anchors, low, high, blocked=0, count=2000):
    """Tags, and their ranges, of which `blocked` each are 1 to 5 m long."""
    rng = RNG(1)
    tags = rng.uniform(low, high, (count, len(low)))
    ranges = rng.normal(lengths(anchors, tags), 0.1)
    chosen = rng.random(ranges.shape).argsort(axis=1) < blocked
    return tags, ranges + chosen * rng.uniform(1, 5, ranges.shape)


def shares(found, tags):
    """Unique; unique and over 5 sd off; and of the unique, in their 95 % ellipse."""
    unique = found.status == "unique"
    misses = (found.position - tags)[unique]
    squares = np.einsum("ta,tab,tb->t", misses, np.linalg.inv(found.covariance[unique]), misses)
    covered = np.mean(squares < chi2.ppf(0.95, tags.shape[1]))
    return unique.mean(), (squares > 25).sum() / len(tags), covered


def fit(anchors, ranges, start):
    return least_squares(lambda x: (lengths(anchors, x) - ranges) / 0.1, start)


@pytest.mark.parametrize(
    ("anchors", "low", "high", "blocked", "least_unique"),
    [
        pytest.param(ROOM, (0, 0), (12, 9), 0, 0.98, id="clean"),
        pytest.param(ROOM[:4], (0, 0), (12, 9), 1, 0.65, id="one of four blocked"),
        pytest.param(ROOM, (0, 0), (12, 9), 2, 0.8, id="two of six blocked"),
        pytest.param(BOX, (0, 0, 0), (10, 8, 3), 2, 0.8, id="two of eight blocked in 3-D"),
        pytest.param(CORRIDOR, (0, -2), (40, 2), 0, 0.1, id="corridor"),
    ],
)
def test_unique_fixes_lie_in_their_ellipses(anchors, low, high, blocked, least_unique):
    tags, ranges = draw(anchors, low, high, blocked)
    unique, wrong, covered = shares(locmds.Locator(anchors).fix(ranges), tags)
    assert unique > least_unique
    assert wrong < 0.01
    assert 0.92 < covered < 0.985


def test_many_anchors_lose_their_outliers_one_at_a_time():
    anchors = RNG(2).uniform(0, 20, (16, 2))
    tags, ranges = draw(anchors, (0, 0), (20, 20), blocked=3, count=200)
    blocked = ranges - lengths(anchors, tags) > 0.6
    assert (locmds.Locator(anchors).fix(ranges).set_aside == blocked).all(axis=1).mean() > 0.95


def test_the_likeliest_outlier_is_set_aside_and_its_rival_named():
    """Against the scores of scipy's fits with all the readings, and without each."""
    anchors, agreed, named = ROOM[:4], [], []
    tags, ranges = draw(anchors, (0, 0), (12, 9), blocked=1, count=60)
    found = locmds.Locator(anchors).fix(ranges)
    for t, row in enumerate(ranges):
        whole = fit(anchors, row, tags[t])
        scored = [(2 * whole.cost, *whole.x)]
        for k, start in itertools.product(range(4), (tags[t], (-9, -9), (20, 20))):
            kept = np.arange(4) != k
            rest = fit(anchors[kept], row[kept], start)
            reach = lengths(anchors, rest.x)
            miss, link = row[k] - reach[k], reach[kept].mean()
            density = 0.8 * expon.pdf(miss, scale=link / 2) + 0.2 * cauchy.pdf(miss, scale=link)
            odds = 0.05 * density * 0.1 * np.sqrt(2 * np.pi)
            units = (rest.x - anchors) / reach[:, None]
            volume = np.linalg.det(units[kept].T @ units[kept]) / np.linalg.det(units.T @ units)
            scored.append((2 * rest.cost + np.log(volume / odds**2), *rest.x))
        points = np.array(sorted(scored))[:, 1:]
        agreed.append(np.linalg.norm(found.position[t] - points[0]) < 0.01)
        if found.status[t] == "ambiguous":
            named.append(lengths(points[1:], found.other[t]).min() < 0.01)
    assert all(agreed)
    assert len(named) > 5
    assert np.mean(named) > 0.9


def test_a_near_rival_widens_the_covariance():
    """One range is 3.5 sd long: it is set aside, but keeping it is nearly as good."""
    ranges = lengths(ROOM, (5, 4)) + np.array([0.47, 0, 0, 0, 0, 0])
    found = locmds.Locator(ROOM).fix(ranges)
    without, whole = fit(ROOM[1:], ranges[1:], (5, 4)), fit(ROOM, ranges, (5, 4))
    assert (found.status, found.set_aside[0]) == ("unique", True)
    extra, gap = found.covariance - np.linalg.inv(without.jac.T @ without.jac), whole.x - without.x
    weight = np.trace(extra) / (gap @ gap)
    assert 0.05 < weight < 0.5
    assert extra == pytest.approx(weight * np.outer(gap, gap), rel=0.05)


def test_covariance_matches_scipy_for_one_fix_and_for_many():
    tags, ranges = draw(BOX, (1, 1, 1), (9, 7, 2), count=10)
    locator = locmds.Locator(BOX)
    found = locator.fix(ranges)
    for tag, row, covariance in zip(tags, ranges, found.covariance, strict=True):
        slopes = fit(BOX, row, tag).jac
        assert covariance == pytest.approx(np.linalg.inv(slopes.T @ slopes), rel=0.01, abs=1e-5)
        assert (locator.fix(row).covariance == covariance).all()
    assert found.sd**2 == pytest.approx(np.einsum("taa->ta", found.covariance))


def test_covariance_with_a_known_height_and_without_a_position():
    ranges = lengths(BOX, (3, 4, 1))
    covariance = locmds.Locator(BOX, height=1).fix(ranges).covariance
    slopes = fit(BOX, ranges, (3, 4, 1)).jac[:, :2]
    assert covariance[:2, :2] == pytest.approx(np.linalg.inv(slopes.T @ slopes), abs=1e-6)
    assert not covariance[2].any()
    lost = locmds.Locator(BOX[:2]).fix(ranges[:2])
    assert np.isnan(lost.covariance).sum() == 9


@pytest.mark.parametrize("y", [0.0, 0.3])
def test_on_the_line_of_the_anchors_the_sd_is_the_posteriors(y):
    """There inv(J'J) is many times too wide. The answer comes from a grid."""
    anchors = CORRIDOR * (1, 0)
    ranges = lengths(anchors, (14, y))
    found = locmds.Locator(anchors).fix(ranges)
    grid = np.stack(np.meshgrid(np.linspace(13.5, 14.5, 101), np.linspace(-4, 4, 401)), axis=-1)
    weights = np.exp(-0.5 * (((lengths(anchors, grid) - ranges) / 0.1) ** 2).sum(axis=-1))
    moments = np.einsum("ij,ija->a", weights, (grid - found.position) ** 2) / weights.sum()
    assert found.sd == pytest.approx(np.sqrt(moments), rel=0.2)


def test_a_descent_that_is_cut_short_is_not_unique():
    """Bearings start far from the tag, and with a wide sigma any point fits them."""
    vectors = np.array([18, 4]) - ROOM[:4]
    bearings = np.arctan2(vectors[:, 1], vectors[:, 0])
    statuses = [
        locmds.Locator(ROOM[:4], angle_sigma=0.3, max_steps=steps).fix(azimuth=bearings).status
        for steps in (2, 25)
    ]
    assert statuses == ["inconsistent", "unique"]


@pytest.mark.parametrize("anchors", [ROOM[:2], ROOM[:3], ROOM[:4], ROOM, BOX, BOX[1::2], CORRIDOR])
@pytest.mark.parametrize("sigma", [0.01, 0.1, 1])
def test_ranges_that_are_all_zero_are_not_unique(anchors, sigma):
    assert locmds.Locator(anchors, sigma).fix(np.zeros(len(anchors))).status != "unique"

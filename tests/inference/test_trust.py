"""A unique node is right within its standard deviations, and those are not inflated."""

import numpy as np
import pytest
from sites import HALL, Sites

from locmds.core.estimate import Status
from locmds.solvers.ml import MaximumLikelihood

either = pytest.mark.parametrize("stated", [True, False], ids=["stated", "fitted"])


@either
@pytest.mark.parametrize(
    ("anchors", "kinds"),
    [(4, "range"), (5, "tdoa"), (3, "azimuth"), (2, "range azimuth"), (2, "rss azimuth")],
)
def test_clean_readings_of_any_mix_of_kinds(anchors, kinds, stated):
    trust = Sites.draw(HALL[:anchors], 20, 40, kinds).trust(stated)
    assert trust.holds(width=2.2), trust


@either
def test_signal_strengths_with_an_unknown_path_loss(stated):
    trust = Sites.draw(HALL[:6], 20, 40, "rss").trust(stated)
    assert trust.holds(unique=0.7, covered=0.87), trust


def test_arrivals_from_far_outside_the_anchors():
    trust = Sites.draw(HALL[:5] / 2, 1, 600, "tdoa", (-12, -12), (20, 18)).trust(True)
    assert trust.holds(unique=0.8, width=2.2, covered=0.93, wrong=0.007), trust


def test_anchors_along_a_corridor():
    anchors = np.column_stack([np.linspace(0, 36, 5), [0.2, -0.1, 0.1, -0.2, 0]])
    trust = Sites.draw(anchors, 1, 1500, low=(0, -1.5), high=(36, 1.5)).trust(True)
    assert trust.holds(unique=0.2, covered=0.93), trust


def test_a_sigma_from_one_tags_few_readings():
    trust = Sites.draw(HALL[:6], 1, 600).trust(False)
    assert trust.holds(width=2.3, covered=0.93), trust


@either
@pytest.mark.parametrize(("offset", "scale"), [(0.15, 0), (-0.4, 0), (0, 0.03), (3, -0.05)])
def test_a_common_offset_or_scale_costs_little(offset, scale, stated):
    sites = Sites.draw(HALL[:4], 20, 30)
    clean = sites.trust(True)
    sites.values["range"] = sites.values["range"] * (1 + scale) + offset
    trust = sites.trust(stated)
    assert trust.holds(), trust
    assert trust.error < 1.3 * clean.error


def test_an_offset_that_one_tag_hardly_shows_still_widens_its_ellipse():
    sites = Sites.draw(HALL[:6], 1, 400)
    sites.values["range"] += 0.1
    assert (trust := sites.trust(True)).holds(covered=0.87), trust


def test_the_speed_of_sound_is_a_scale_of_arrivals():
    sites = Sites.draw(HALL[:6], 20, 20, "tdoa")
    sites.values["tdoa"] *= 1.05
    assert (trust := sites.trust(True)).holds(), trust


@either
def test_blocked_links_beside_an_offset(stated):
    sites = Sites.draw(HALL[:6], 20, 100)
    clean = sites.trust(True)
    sites.block(0.1).values["range"] += 0.4
    trust = sites.trust(stated)
    assert trust.holds(), trust
    assert trust.error < 1.3 * clean.error


@either
def test_one_tag_with_blocked_links(stated):
    trust = Sites.draw(HALL, 1, 300).block(0.1).trust(stated)
    assert trust.holds(unique=0.85), trust


def test_one_of_four_links_blocked():
    sites = Sites.draw(HALL[:4], 1, 400)
    sites.values["range"][:, 1] += sites.rng.uniform(1, 4, 400)
    assert (trust := sites.trust(True)).holds(unique=0.6), trust


@either
def test_one_bad_tag_spoils_no_other(stated):
    sites = Sites.draw(HALL[:3], 12, 30, "azimuth")
    before = MaximumLikelihood().estimate(sites.batch(stated))
    sites.values["azimuth"][:, -3:] += np.pi
    after = MaximumLikelihood().estimate(sites.batch(stated))
    assert np.mean(after.status[:, -1] == Status.UNIQUE.code) < 0.1
    sd = [np.einsum("tnaa->tn", found.covariance[:, 3:-1]) ** 0.5 for found in (before, after)]
    assert np.nanquantile(sd[1] / sd[0], [0.1, 0.9]) == pytest.approx(1, abs=0.25)


@either
@pytest.mark.parametrize(
    ("kinds", "tags", "peers"),
    [("range", 10, True), ("range", 6, False), ("rss azimuth", 6, False)],
)
def test_a_trial_does_not_depend_on_its_companions(kinds, tags, peers, stated):
    sites = Sites.draw(HALL[:6], tags, 12, kinds, peers=peers)
    if kinds == "range":
        sites.block(0.1).values["range"][::2, ::3] = np.nan
    batch = sites.batch(stated)
    together = MaximumLikelihood().estimate(batch)
    for trial in (0, 5, 11):
        alone = MaximumLikelihood().estimate(batch.take(slice(trial, trial + 1)))
        assert (alone.status[0] == together.status[trial]).all()
        for name in ("positions", "covariance"):
            expected = getattr(together, name)[trial]
            assert getattr(alone, name)[0] == pytest.approx(expected, 1e-6, 1e-7, nan_ok=True)

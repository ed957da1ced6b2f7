"""Errors that a site's links share, against simulated truth."""

import numpy as np
import pytest
from sites import HALL, Sites

import locmds


def spoiled(how, kinds="range", anchors=HALL, tags=40, trials=20):
    sites = Sites.draw(anchors, tags, trials, kinds)
    vectors = sites.truth[:, sites.links[:, 0]] - sites.truth[:, sites.links[:, 1]]
    sites.values[kinds] += how(sites.rng, sites.links[:, 1], vectors)
    return sites


def offsets(rng, anchor, vectors):
    return rng.normal(0, 0.3, (len(vectors), len(HALL)))[:, anchor]


def patterns(rng, anchor, vectors):
    direction = np.arctan2(vectors[..., 1], vectors[..., 0])
    waves = rng.normal(0, 0.25, (3, 2, len(vectors), len(HALL)))[..., anchor]
    return sum(
        (a * np.cos(h * direction) + b * np.sin(h * direction)) / h
        for h, (a, b) in enumerate(waves, 1)
    )


@pytest.mark.parametrize("stated", [True, False])
def test_the_anchors_offsets_are_taken_out(stated):
    trust, clean = spoiled(offsets).trust(stated), Sites.draw(HALL, 40, 20).trust(stated)
    assert trust.holds(covered=0.88)
    assert trust.error < 1.6 * clean.error


@pytest.mark.parametrize("stated", [True, False])
def test_errors_by_direction_reach_the_ellipses(stated):
    assert spoiled(patterns).trust(stated).holds(unique=0.8, covered=0.8, width=2.5, wrong=0.02)


def test_a_wrong_speed_of_sound_is_within_the_sd_of_a_depth():
    # A ship circles above the instrument, so a scale and an offset fit equally well.
    rng, depth = np.random.default_rng(1), 4700
    turn, radius = np.linspace(0, 7, 50), np.minimum(np.linspace(100, 9000, 50), 1800)
    ship = np.column_stack([radius * np.cos(turn), radius * np.sin(turn), 0 * turn])
    ranges = rng.normal(np.hypot(radius, depth) * 1500 / 1506 + 15, 1.5)
    links = [(k, "seabed") for k in range(50)]
    found = locmds.locate(locmds.Network(dict(enumerate(ship)), links, range=ranges, z_max=0))
    assert abs(found.positions[-1, 2] + depth) < 2 * found.sd[-1, 2] < 30

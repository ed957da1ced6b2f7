"""The table with a row for each device."""

import numpy as np
import pytest
from sites import HALL, Sites

import locmds
from locmds.core.convert import to_network


def table_of(sites, trial=0):
    return locmds.locate(to_network(sites.batch(True), trial)).devices


def test_a_tag_has_one_row_for_all_its_epochs():
    rng, epochs = np.random.default_rng(1), 40
    places = rng.uniform(0, (14, 10), (epochs, 1, 2))
    ranges = rng.normal(np.linalg.norm(places - HALL[:6], axis=2), 0.05)
    ranges[:4, 2] += 3
    given = HALL[:6] + np.outer(np.arange(6) == 5, (1.2, 1.6))
    network = locmds.Network(
        {f"A{k}": place for k, place in enumerate(given)},
        [("T", f"A{k}") for k in range(6)] * epochs,
        range=ranges.ravel(),
        epoch=np.repeat(np.arange(epochs), 6),
    )
    table = locmds.locate(network).devices
    assert list(table["id"]) == ["A0", "A1", "A2", "A3", "A4", "A5", "T"]
    assert list(table["readings"]) == [40] * 6 + [240]
    assert table["set_aside"] == pytest.approx([0, 0, 0.1, 0, 0, 0, 4 / 240])
    assert table["sd_set_aside"][2] == pytest.approx(np.sqrt(0.1 * 0.9 / 40), rel=0.1)
    assert table["moved"][:6] == pytest.approx([0, 0, 0, 0, 0, 2], abs=0.1)
    assert np.isnan(table["moved"][6])


@pytest.mark.parametrize(("kind", "offset"), [("range", 0.25), ("tdoa", 0.25), ("rss", 7)])
def test_an_offset_is_in_the_unit_of_the_readings(kind, offset):
    sites = Sites.draw(HALL, 40, 1, kind)
    sites.values[kind][:, sites.links[:, 1] == 4] += offset
    offsets = table_of(sites)["offset"][:8]
    assert offsets[4] - np.median(offsets) == pytest.approx(offset, rel=0.35)


def test_the_standard_deviations_describe_sound_devices():
    sites = Sites.draw(HALL[:6], 20, 20)
    tables = [table_of(sites, trial) for trial in range(20)]
    offsets = np.array([table["offset"] / table["sd_offset"] for table in tables])
    moves = np.array([(table["moved"] / table["sd_moved"])[:6] for table in tables])
    assert 0.75 < offsets[:, :6].std() < 1.2
    assert 0.85 < offsets[:, 6:].std() < 1.15
    assert 1 < np.sqrt(np.mean(moves**2)) < 1.5  # a length of two errors


def test_bearings_show_no_offset():
    assert np.isnan(table_of(Sites.draw(HALL[:4], 5, 1, "azimuth"))["offset"]).all()

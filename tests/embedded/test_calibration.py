"""`calibrate`, against the offsets and mountings that the readings were drawn with."""

from itertools import combinations, product

import numpy as np
import pytest
from networks import measure, points
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

import locmds
from locmds.io.tables import write_table

RNG = np.random.default_rng


def ranged(truth, offsets, anchors, sigma, seed=0, **options):
    """All pairs, once."""
    links = np.array(list(combinations(range(len(truth)), 2)))
    lengths = np.linalg.norm(np.diff(truth[links], axis=1)[:, 0], axis=1)
    ranges = RNG(seed).normal(lengths + offsets[links].sum(axis=1), sigma)
    return locmds.Network(truth[:anchors], links, range=ranges, dim=truth.shape[1], **options)


def test_antenna_delays_of_a_triangle(cli):
    ranges = "from,to,range\nA1,A2,162.1613\nA1,A3,162.2531\nA2,A1,162.172\nA2,A3,162.2449\nA3,A1,162.2155\nA3,A2,162.2582\n"
    rows = cli(
        "calibrate m.csv --nodes n.csv",
        m_csv=ranges,
        n_csv="id,x,y\nA1,0,0\nA2,7.914,0\nA3,3.957,6.853725\n",
    ).rows
    assert [float(row["range_offset"]) for row in rows] == pytest.approx(
        [77.1177, 77.1350, 77.2026], abs=1e-4
    )
    assert float(rows[0]["dw1000_ticks"]) == pytest.approx(77.1177 / 4.6918e-3, abs=0.1)
    assert "cannot tell" in cli("calibrate m.csv", 1).stderr


def test_offsets_headings_and_signs_with_a_self_survey():
    truth, offsets = points(2, 8), RNG(2).normal(77, 0.2, 12)
    network = measure(truth, "range", "local_azimuth", noise=0.005)
    network.range += offsets[network.links].sum(axis=1)
    network.local_azimuth[network.links[:, 0] == 2] *= -1
    table = locmds.calibrate(network).table
    assert (np.abs(table["range_offset"] - offsets) < 4 * table["sd_range_offset"]).all()
    assert table["sd_range_offset"].max() < 0.02
    assert table["x"] == pytest.approx(truth[:, 0], abs=0.05)
    assert table["sign"].tolist() == [1, 1, -1] + [1] * 9


def test_a_few_surveyed_boards_get_the_least_squares_offsets():
    network = ranged(points(2, 0), np.array([0.1, 0.3, 0.0, 0.25]), 4, 0.01)
    extra = network.range - [10, 200**0.5, 10, 10, 200**0.5, 10]
    expected = np.linalg.lstsq(np.eye(4)[network.links].sum(axis=1), extra)[0]
    assert locmds.calibrate(network).table["range_offset"] == pytest.approx(expected, abs=1e-5)


def test_offsets_that_the_readings_do_not_show_are_shrunk():
    for seed in range(3):
        found = locmds.calibrate(ranged(points(2, 4, seed), np.zeros(8), 3, 0.1, seed))
        assert np.abs(found.table["range_offset"]).max() < 0.04
        assert "no clear difference" in found.findings[0]


def test_a_blocked_link_does_not_bend_the_offsets():
    offsets = RNG(1).normal(0.2, 0.1, 9)
    network = ranged(points(2, 5), offsets, 9, 0.01)
    network.range[[3, 20]] += 2, 3
    assert locmds.calibrate(network).table["range_offset"] == pytest.approx(offsets, abs=0.015)


def test_a_moving_tag_has_one_offset_that_dwarfs_the_distances():
    anchors, path, offsets = points(2, 2), points(2, 20, 1)[4:], RNG(1).normal(77, 0.2, 7)
    links, epoch = np.array([(a, 6) for _ in path for a in range(6)]), np.repeat(range(20), 6)
    ranges = np.linalg.norm(anchors[links[:, 0]] - path[epoch], axis=1) + offsets[links].sum(axis=1)
    network = locmds.Network(anchors, links, range=RNG(2).normal(ranges, 0.01), epoch=epoch)
    found = locmds.calibrate(network)
    sums = found.table["range_offset"][:6] + found.table["range_offset"][6]
    assert sums == pytest.approx(offsets[:6] + offsets[6], abs=0.015)
    assert "Only sums" in found.findings[0]


def test_gains_and_path_loss_are_found_and_applied(tmp_path):
    truth, gains = points(2, 8), RNG(1).normal(0, 3, 12)
    first, second = np.array(list(combinations(range(12), 2))).T
    loss = 31 * np.log10(np.linalg.norm(truth[first] - truth[second], axis=1))
    rss = RNG(2).normal(-45 - loss + gains[first] + gains[second], 0.1)
    write_table(tmp_path / "m.csv", {"from": first, "to": second, "rss": rss})
    write_table(tmp_path / "n.csv", {"id": range(12), "x": truth[:, 0], "y": truth[:, 1]})
    files = tmp_path / "m.csv", tmp_path / "n.csv"
    table = locmds.calibrate(locmds.read_network(*files)).table
    assert table["rss_exponent"] == pytest.approx(3.1, abs=0.02)
    assert table["rss_gain"] == pytest.approx(gains - gains.mean(), abs=0.1)
    assert table["rss_p0"] == pytest.approx(-45 + 2 * gains.mean(), abs=0.15)
    write_table(tmp_path / "c.csv", table)
    network = locmds.read_network(*files, anchors=list("0123"), calibration=tmp_path / "c.csv")
    found = locmds.locate(network)
    assert found.positions == pytest.approx(truth[list(map(int, found.ids))], abs=0.1)


FINDERS = np.array([[2, 2, 3], [9, 2, 3], [5, 8, 3.0]])
MARKS = RNG(3).uniform(0, [10, 10, 1.5], (25, 3))
MOUNTS = np.radians([[40, -35, 6], [120, -90, 0], [-100, -70, 170]])


def sighted(mount, finder):
    frame = Rotation.from_euler("ZYX", mount * [1, -1, 1])
    x, y, z = frame.inv().apply(MARKS - finder).T
    return np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])


def finders(signs, **options):
    exact = np.stack([sighted(*each) for each in zip(MOUNTS, FINDERS, strict=True)], axis=1)
    turns, climbs = RNG(4).normal(exact, 0.01)
    return locmds.Network(
        np.vstack([FINDERS, MARKS]),
        np.array(list(product(range(3), range(3, 28)))),
        local_azimuth=(turns * np.array(signs)[:, None]).ravel(),
        elevation=climbs.ravel(),
        **options,
    )


def test_mountings_and_signs_despite_reflections():
    network = finders([1, -1, -1])
    network.local_azimuth[::12] += 1
    table = locmds.calibrate(network).table
    angles = np.radians([table[name][:3] for name in ("heading", "pitch", "roll")]).T
    found, true = (Rotation.from_euler("ZYX", a * [1, -1, 1]) for a in (angles, MOUNTS))
    assert (found * true.inv()).magnitude().max() < 0.01
    assert table["sign"][:3].tolist() == [1, -1, -1]


def test_the_deviations_of_a_mounting_match_finite_differences():
    table = locmds.calibrate(finders([1, 1, 1])).table
    jacobian = approx_fprime(MOUNTS[0], lambda mount: sighted(mount, FINDERS[0]).ravel() / 0.01)
    ratios = [table[f"sd_{name}"][0] for name in ("heading", "pitch", "roll")] / np.degrees(
        np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian)))
    )
    assert ratios == pytest.approx(ratios.mean(), rel=0.1)
    assert 0.7 < ratios.mean() < 1.5


def test_a_stated_tilt_that_fits_is_kept():
    table = locmds.calibrate(finders([1, 1, 1], tilts={1: (-np.pi / 2, 0)})).table
    found = [table[name][1] for name in ("heading", "pitch", "roll")]
    assert found == pytest.approx([120, -90, 0], abs=0.3)
    assert found[1:] == pytest.approx([-90, 0], abs=1e-9)


def test_a_calibrated_mounting_places_tags(tmp_path):
    network = finders([1, -1, 1])
    write_table(tmp_path / "c.csv", locmds.calibrate(network).table)
    angles = {kind: np.degrees(column) for kind, column in network.readings.items()}
    write_table(
        tmp_path / "m.csv", dict(zip(("from", "to"), network.links.T, strict=True)) | angles
    )
    write_table(tmp_path / "n.csv", {"id": range(3), **dict(zip("xyz", FINDERS.T, strict=True))})
    files = tmp_path / "m.csv", tmp_path / "n.csv"
    found = locmds.locate(locmds.read_network(*files, calibration=tmp_path / "c.csv"))
    assert found.positions[3:] == pytest.approx(MARKS, abs=0.3)


@pytest.mark.parametrize(
    "command",
    ["locate l.log --format mauwb", "stream --format mauwb", "export-c --range-sigma 1 --out c"],
)
@pytest.mark.parametrize(("ids", "cause"), [("PQ", "another site"), (("00", "01"), "zeros")])
def test_a_calibration_of_other_ids_is_refused(cli, command, ids, cause):
    log = (
        "AT+RANGE=tid:7,mask:07,seq:1,range:(500,806,671,0,0,0,0,0),ancid:(0,1,2,-1,-1,-1,-1,-1)\n"
    )
    files = {
        "l_log": log,
        "n_csv": "id,x,y\n0,0,0\n1,10,0\n2,0,10\n",
        "c_csv": "id,range_offset\n{},0.1\n{},0.2\n".format(*ids),
    }
    said = cli(f"{command} --nodes n.csv --calibration c.csv", 2, stdin=log, **files).stderr
    assert "c.csv: none of its ids" in said
    assert cause in said


WAREHOUSE = np.array(
    [
        [0, 20.246, 40.272, 39.839, 40.088, 19.779, 0.18, -0.235, 13.917, 26.187],
        [0, 0.099, 0, 12.174, 24.009, 23.951, 24.012, 11.923, 12.388, 11.433],
        [6.004, 6.135, 5.977, 6.015, 6.011, 5.941, 5.971, 6.075, 6.144, 6.012],
    ]
).T
DELAYS = np.array([0.08, 0.19, 0.18, 0.4, 0.02, 0.1, 0.41, 0.22, 0.24, 0.08])


def warehouse(nodes, **options):
    """Anchors under a roof, each link with an error of its own and thirty noisy repeats."""
    once = ranged(WAREHOUSE, DELAYS, 10, 0.02)
    links = [(f"A{a}", f"A{b}") for a, b in once.links.repeat(30, axis=0)]
    anchors = {f"A{k}": place for k, place in enumerate(nodes)}
    ranges = RNG(1).normal(once.range.repeat(30), 0.03)
    return locmds.calibrate(locmds.Network(anchors, links, range=ranges, **options))


def test_a_self_survey_keeps_its_frame():
    table = warehouse(WAREHOUSE * [np.nan, np.nan, 1], frame=["A0", "A2", "A6"]).table
    assert (table["x"][0], table["y"][0], table["y"][2]) == (0, 0, 0)
    assert np.column_stack([table[axis] for axis in "xyz"]) == pytest.approx(WAREHOUSE, abs=0.5)


def test_a_mistyped_anchor_is_named_and_does_not_spoil_the_offsets():
    mistyped = WAREHOUSE.copy()
    mistyped[3, 1] += 9
    right, found = warehouse(WAREHOUSE), warehouse(mistyped)
    assert right.findings == []
    assert "anchor A3 is not at its given place" in found.findings[0]
    assert found.table["range_offset"] == pytest.approx(right.table["range_offset"], abs=0.03)


def test_nodes_in_feet_give_no_offsets():
    found = warehouse(WAREHOUSE / 0.3048)
    assert "coordinates were in feet" in found.findings[0]
    assert np.isnan(found.table["range_offset"]).all()

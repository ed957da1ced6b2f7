"""Faulty readings, constraints and verdicts. The small cases come from public bug reports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from networks import measure, numerical_jacobian, points, scenario
from pyproj import Geod, Transformer
from scipy.spatial.distance import pdist

import locmds

RNG = np.random.default_rng
PAIRS = np.stack(np.triu_indices(20, 1), axis=1)


def tag(anchors, ranges=None, heard=None, **options):
    links = [(f"A{k}", "T") for k in heard or range(1, len(anchors) + 1)]
    network = locmds.Network(
        {f"A{k}": at for k, at in enumerate(anchors, 1)}, links, range=ranges, **options
    )
    return locmds.locate(network)


def both(estimate, axis):
    return np.array(sorted([estimate.positions[-1], estimate.other[-1]], key=lambda p: p[axis]))


def test_coplanar_anchors_give_both_sides_unless_one_is_ruled_out():
    anchors, ranges = [(1, 1, 1), (1, -1, 1), (-1, -1, 1)], [3**0.5] * 3
    found = tag(anchors, ranges, range_sigma=0.01)
    assert found.status[-1] == "ambiguous"
    assert both(found, 2) == pytest.approx(np.array([[0, 0, 0], [0, 0, 2]]), abs=1e-6)
    for limit, z in (({"z_max": 1}, 0), ({"z_min": 1}, 2)):
        found = tag(anchors, ranges, range_sigma=0.01, **limit)
        assert found.status[-1] == "unique"
        assert found.positions[-1] == pytest.approx([0, 0, z], abs=1e-6)


def test_three_circles_that_cannot_meet():
    found = tag([(2, 4), (21, 13), (0, 42)], [35, 45, 5], range_sigma=0.5)
    assert found.status[-1] == "inconsistent"
    assert found.positions[-1] == pytest.approx([-7.453, 41.471], abs=1e-3)
    assert "A2 and A3 are 35.8 m apart, but their ranges to T differ by 40 m." in found.findings


def test_spikes_that_outnumber_a_links_good_readings():
    anchors = [(0.78, 0.78), (2.82, 1.18), (3.53, 3.53), (0.55, 3.45)]
    ranges = [
        1.7,
        1.73,
        1.72,
        1.72,
        1.73,
        1.14,
        1.17,
        45.12,
        254.88,
        206.4,
        2.12,
        2.16,
        2.19,
        2.17,
        2.16,
        2.06,
        2.04,
    ]
    found = tag(anchors, ranges, [1] * 5 + [2] * 5 + [3] * 5 + [4] * 2)
    assert found.positions[-1] == pytest.approx([2, 2], abs=0.05)
    assert found.residuals["reading"][found.residuals["weight"] < 0.1].tolist() == [
        45.12,
        254.88,
        206.4,
    ]
    assert all(str(spike) in " ".join(found.findings) for spike in (45.12, 254.88, 206.4))


def test_ranges_in_metres_to_anchors_in_degrees(cli):
    nodes = "id,lat,lon\nA1,49.8773045,-30.345506\n"
    nodes += "A2,49.877183,-30.3452963\nA3,49.8772021,-30.3451883\n"
    cli(
        "locate m.csv --nodes n.csv --out p.geojson --plot p.png",
        n_csv=nodes,
        m_csv="from,to,range\nA1,T,14\nA2,T,10\nA3,T,15\n",
    )
    feature = json.loads(Path("p.geojson").read_text())["features"][-1]
    assert feature["geometry"]["coordinates"] == pytest.approx([-30.3454138, 49.8771971], abs=2e-7)
    assert feature["properties"]["status"] == "ambiguous"
    assert feature["properties"]["other_lat"] == pytest.approx(49.8772775, abs=2e-7)


def test_anchors_all_on_the_floor():
    found = tag([(7.94, 8.03, 0), (7.95, 0, 0), (0, 8.03, 0), (0, 0, 0)], [3.38, 5.49, 7.73, 9.01])
    assert found.status[-1] == "ambiguous"
    assert both(found, 2) == pytest.approx(
        np.array([[7.081, 5.218, -1.616], [7.081, 5.218, 1.616]]), abs=1e-3
    )


def test_bearings_in_the_wrong_convention(cli):
    files = {
        "n_csv": "id,x,y\nA1,-18,-10\nA2,-40,70\n",
        "m_csv": "from,to,azimuth\nA1,T,29.0546\nA2,T,-60.2551\n",
    }
    row = cli("locate m.csv --nodes n.csv", **files).rows[-1]
    assert [float(row["x"]), float(row["y"])] == pytest.approx([0, 0], abs=1e-3)
    said = cli("locate m.csv --nodes n.csv --angles compass", 1).stderr
    assert "do not meet" in said
    assert "other convention" in said


@pytest.mark.parametrize(("factor", "unit"), [(100, "cm"), (1000, "mm"), (1 / 0.3048, "ft")])
def test_a_wrong_unit_is_never_unique_and_is_named(factor, unit):
    network = measure(
        points(2, 3),
        noise=0.02,
        range_sigma=None,
        links=np.argwhere(np.tri(7, k=-1)[:, :4] * (np.arange(7) > 3)[:, None]),
    )
    network.range *= factor
    found = locmds.locate(network)
    assert "unique" not in found.status
    assert f"--range-unit {unit}" in found.findings[-1]


@pytest.mark.parametrize("sigma", [0.05, None])
def test_late_wild_and_offset_ranges(sigma):
    truth = points(2, 16)
    network = measure(truth, noise=0.05, links=PAIRS, range_sigma=sigma)
    network.range[7::10] += RNG(0).uniform(1, 5, 19)
    network.range[[50, 101]] = 164e3, -40
    network.range += 0.3
    found = locmds.locate(network)
    assert found.positions == pytest.approx(truth, abs=0.08)
    assert set(np.flatnonzero(found.residuals["weight"] < 0.1)) == {50, 101, *range(7, 190, 10)}
    assert found.noise["range offset"] == pytest.approx(0.3, abs=0.04)


def test_fixed_losses_resist_outliers():
    truth = points(2, 16)
    network = measure(truth, noise=0.05, links=PAIRS)
    network.range[7::10] += 3
    errors = [
        np.abs(locmds.locate(network, {"ml": {"loss": loss}}).positions - truth).mean()
        for loss in ("cauchy", "huber", "squared")
    ]
    assert max(errors[:2]) < errors[2] / 5


def test_repeats_do_not_average_a_shared_bias_away():
    truth = points(2, 16)
    once = measure(truth, noise=0.2, links=PAIRS, range_sigma=None)
    often = locmds.Network(
        truth[:4], PAIRS.repeat(50, 0), range=RNG(1).normal(once.range.repeat(50), 0.01)
    )
    assert locmds.locate(often).sd == pytest.approx(locmds.locate(once).sd, rel=0.15)


def test_a_part_that_hinges_or_flips():
    truth = np.vstack([points(2, 2), [[20, 3], [21, 6], [23, 4], [22, 8]]])
    core, part = np.argwhere(np.tri(6, k=-1)), np.argwhere(np.tri(4, k=-1)) + 6
    for hinge, status in (([4], "underdetermined"), ([4, 5], "ambiguous"), ([1, 4, 5], "unique")):
        links = np.vstack([core, part, [(a, b) for a in hinge for b in range(6, 10)]])
        assert (
            list(locmds.locate(measure(truth, links=links, noise=0.01)).status[4:])
            == ["unique"] * 2 + [status] * 4
        )


@pytest.mark.parametrize(
    "hint", [{"inside": "POLYGON ((0 0, 9 0, 9 -9, 0 -9, 0 0))"}, {"link_radius": 9}]
)
def test_a_polygon_or_a_link_radius_settles_a_flip(hint):
    found = tag([(0, 0), (10, 0), (3, 8)], [5, 65**0.5], [1, 2], range_sigma=0.05, **hint)
    assert found.status[-1] == "unique"
    assert found.positions[-1] == pytest.approx([3, -4], abs=1e-4)


def test_self_survey_in_a_named_frame():
    truth = points(2, 3)
    found = locmds.locate(measure(truth, anchors=0, noise=1e-4, frame=(0, 1, 3)))
    assert found.positions == pytest.approx(truth, abs=1e-3)
    assert found.sd[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("altitude", [False, True])
def test_hundreds_of_kilometres(altitude):
    places = np.array(
        [[60, 178, 10], [62, -178, 900], [59, -176, 50], [63, 177, 4000], [61, 179.5, 9000]]
    )
    if altitude:
        ranges = np.linalg.norm(
            np.diff(
                np.transpose(Transformer.from_crs(4979, 4978).transform(*places.T))[
                    [[k, 4] for k in range(4)]
                ],
                axis=1,
            )[:, 0],
            axis=1,
        )
        found = tag(places[:4], ranges, geographic=True, range_sigma=1, z_min=3000)
    else:
        bearings, _, ranges = Geod(ellps="WGS84").inv(
            places[:4, 1], places[:4, 0], [179.5] * 4, [61] * 4
        )
        azimuth = np.radians(90 - np.array(bearings))
        found = tag(
            places[:4, :2],
            ranges,
            azimuth=azimuth,
            geographic=True,
            range_sigma=1,
            angle_sigma=1e-4,
        )
    assert found.positions[-1] == pytest.approx(places[4, : 2 + altitude], rel=1e-7, abs=1e-7)


@pytest.mark.parametrize(
    "options", [{"range_path": "straight"}, {"surface": locmds.Wgs84(), "range_path": "geodesic"}]
)
def test_either_path_between_latitudes_and_longitudes(options):
    places = np.array([[10, 20], [13, 21], [11, 24], [11.5, 22]])
    ranges = Geod(ellps="WGS84").inv(places[:3, 1], places[:3, 0], [22] * 3, [11.5] * 3)[2]
    if options["range_path"] == "straight":
        space = np.transpose(Transformer.from_crs(4979, 4978).transform(*places.T, np.zeros(4)))
        ranges = np.linalg.norm(space[:3] - space[3], axis=1)
    found = tag(places[:3], ranges, geographic=True, range_sigma=1, **options)
    assert found.positions[-1] == pytest.approx(places[3], abs=1e-7)


def test_tdoa_covariance_counts_the_shared_reference():
    anchors, at = points(2, 2), np.array([3.0, 4])

    def differences(x):
        distance = np.linalg.norm(anchors - x, axis=1)
        return distance[1:] - distance[0]

    network = locmds.Network(
        anchors, [(9, k) for k in range(1, 6)], tdoa=differences(at), ref=[0] * 5, range_sigma=0.1
    )
    found = locmds.locate(network, {"ml": {"loss": "squared"}})
    jacobian = numerical_jacobian(differences, at)
    assert found.positions[-1] == pytest.approx(at)
    expected = np.linalg.inv(jacobian.T @ np.linalg.solve(0.01 * (np.eye(5) + 1), jacobian))
    assert found.covariance[-1] == pytest.approx(expected, rel=1e-4)


def test_rss_with_its_model_estimated_and_beside_ranges():
    truth = points(2, 16)
    rss = RNG(0).normal(-45 - 31 * np.log10(pdist(truth)), 0.3)
    found = locmds.locate(locmds.Network(truth[:4], PAIRS, rss=rss))
    assert [found.noise["rss p0"], found.noise["rss exponent"]] == pytest.approx(
        [-45, 3.1], rel=0.02
    )
    assert found.positions == pytest.approx(truth, abs=0.3)
    plain, beside = (
        measure(truth, noise=0.05, links=PAIRS, range_sigma=None, rss=r)
        for r in (None, RNG(1).normal(rss, 6))
    )
    assert locmds.locate(beside).positions == pytest.approx(
        locmds.locate(plain).positions, abs=5e-3
    )


@pytest.mark.parametrize(
    "measurements",
    [
        {"tdoa": {"sigma": 0.05}},
        {"rss": {"sigma_db": 0.5}},
        {"aoa": {"sigma_deg": 1}},
        {"tdoa": {"sigma": 0.2}, "rss": {"sigma_db": 1}, "aoa": {"sigma_deg": 4, "frame": "local"}},
    ],
    ids=str,
)
def test_every_kind_reaches_its_bound_and_survives_its_files(cli, measurements):
    study = scenario(measurements=measurements, anchors={"count": 6, "layout": "perimeter"})
    found = locmds.run(study)
    assert found.summary["rmse"] / found.summary["crlb"] == pytest.approx([1], abs=0.1)
    cli("simulate s.yaml --out t", s_yaml=json.dumps(study))
    cli(
        "locate t/measurements.csv --nodes t/nodes.csv --out p.csv --residuals r.csv --rss-p0 "
        "-40 --rss-exponent 2.5"
    )
    errors = (
        pd.read_csv("p.csv")[["x", "y"]][6:].to_numpy()
        - pd.read_csv("t/truth.csv")[["x", "y"]].to_numpy()
    )
    assert np.sqrt((errors**2).sum(axis=1).mean()) == pytest.approx(
        found.trials["rmse"][0], rel=0.02
    )
    assert set(pd.read_csv("r.csv").kind) >= measurements.keys() - {"aoa"}


def test_a_column_per_anchor_and_a_choice_of_anchors(cli):
    nodes = "node\tx\ty\nA\t0\t0\nB\t10\t0\nC\t0\t10\nD\t10\t10\ntag\t3\t4\n"
    scans = ",A RTT(mm),B RTT(mm),C RTT(mm),D RTT(mm)\n"
    scans += "0,5000,8062.258,6708.204,100000\n1,1e5,8062.258,6708.204,9219.544\n"
    result = cli(
        "locate m.csv --nodes n.csv --wide --no-signal 100000 --anchors A,B,C,D",
        m_csv=scans,
        n_csv=nodes,
    )
    assert [(row["epoch"], round(float(row["x"]), 4)) for row in result.rows[4:]] == [
        ("0", 3),
        ("1", 3),
    ]
    assert "2 of 2 placed" in result.stderr


@pytest.mark.parametrize("assume", [{}, {"range": "unknown"}])
def test_a_third_of_the_links_may_be_blocked(assume):
    blocked = {"range": {"sigma": 0.1, "blocked": {"bias": [1, 5], "share": 0.3}}}
    summary = locmds.run(scenario(trials=60, measurements=blocked, assume=assume)).summary
    assert summary["rmse"] < 1.8 * summary["crlb"]  # without those links it would be 1.3


def test_many_epochs_end_where_each_would_alone():
    rng, anchors, count = np.random.default_rng(0), points(sources=1), 300
    vectors = rng.uniform(-5, 15, (count, 1, 2)) - anchors
    azimuths = rng.normal(np.arctan2(vectors[..., 1], vectors[..., 0]), 0.05)
    links, solver = [(k, 5) for k in range(5)], {"ml": {"loss": "squared"}}
    options = {"angle_sigma": 0.05, "epoch": np.arange(count).repeat(5)}
    network = locmds.Network(anchors, links * count, azimuth=azimuths.ravel(), **options)
    together = locmds.locate(network, solver)
    for epoch in range(0, count, 3):
        network = locmds.Network(anchors, links, azimuth=azimuths[epoch], angle_sigma=0.05)
        alone = locmds.locate(network, solver)
        assert together.positions[5 + epoch] == pytest.approx(
            alone.positions[5], abs=0.05 * alone.sd[5].max()
        )


@pytest.mark.parametrize(("sources", "side"), [(20, 5), (150, 12)])
def test_an_unknown_path_loss_is_found_when_the_anchors_are_many_hops_apart(sources, side):
    keys = {
        "region": {"box": [side, side]},
        "anchors": {"count": 4, "layout": "corners"},
        "sources": {"count": sources},
        "links": {"radius": 2.5},
        "measurements": {"rss": {"sigma_db": 2}},
    }
    told, fitted = (
        locmds.run(scenario(trials=3, assume=assume, **keys)).summary["median"]
        for assume in ({}, {"rss": "unknown"})
    )
    assert fitted < 1.5 * told

"""Angles read in a tilted frame, against scipy's rotations."""

import json

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

import locmds
from locmds.core.convert import to_batch, to_network
from locmds.inference.bound import cramer_rao
from locmds.problem.build import likelihood, state_of
from locmds.problem.spread import spread
from locmds.surfaces.shapes import Wgs84

LOCATORS = np.array([[1, 1, 3], [11, 1, 3.2], [11, 8, 3], [1, 8, 3.4]])
TAGS = np.random.default_rng(0).uniform(0, [12, 9, 1.5], (6, 3))
TRUTH = np.vstack([LOCATORS, TAGS])
LINKS = np.array([(a, t) for a in range(4) for t in range(4, 10)])
HEADINGS = np.radians([40, 150, -140, -30])
TILTS = np.radians([[-90, 0], [-35, 8], [-80, -100], [10, 180]])


def angles(vectors, headings=HEADINGS, tilts=TILTS):
    euler = np.column_stack([headings, -tilts[:, 0], tilts[:, 1]])[LINKS[:, 0]]
    x, y, z = Rotation.from_euler("ZYX", euler).inv().apply(vectors).T
    return np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])


def site(noise=0.0, ranges=False, **options):
    vectors = np.diff(TRUTH[LINKS], axis=1)[:, 0]
    turn, climb = np.random.default_rng(1).normal(angles(vectors), noise)
    given = {"headings": dict(enumerate(HEADINGS)), "tilts": dict(enumerate(TILTS))}
    if ranges:
        given |= {"range": np.linalg.norm(vectors, axis=1), "range_sigma": 0.05}
    return locmds.Network(
        LOCATORS, LINKS, local_azimuth=turn, elevation=climb, angle_sigma=0.01, **given | options
    )


@pytest.mark.parametrize("ranges", [False, True])
@pytest.mark.parametrize("known", [4, 2, 0])
def test_exact_angles_give_the_positions_and_the_headings(known, ranges):
    found = locmds.locate(site(ranges=ranges, headings=dict(enumerate(HEADINGS[:known]))))
    assert found.positions == pytest.approx(TRUTH, abs=1e-4)
    assert found.headings[:4] == pytest.approx(HEADINGS, abs=1e-4)
    assert set(found.status[4:]) == {"unique"}


def test_super_mds_gets_level_bearings():
    found = locmds.locate(site(ranges=True), "super_mds")
    assert found.positions == pytest.approx(TRUTH, abs=1e-3)


def test_the_bound_and_the_leverage_match_finite_differences():
    def readings(x):
        points = np.vstack([LOCATORS, x[4:].reshape(-1, 3)])
        return angles(np.diff(points[LINKS], axis=1)[:, 0], x[:4]).ravel() / 0.01

    jacobian = approx_fprime(np.append(HEADINGS, TAGS), readings)
    inverse = np.linalg.inv(jacobian.T @ jacobian)
    batch, heading = to_batch(site(headings=None)).batch, np.append(HEADINGS, np.zeros(6))[None]
    bound = cramer_rao(batch, TRUTH[None], heading)[0, 4:]
    assert np.einsum("naa->na", bound).ravel() == pytest.approx(np.diag(inverse)[4:], rel=1e-3)
    problem = likelihood(batch)
    found = spread(problem, state_of(problem, batch, TRUTH[None], heading), leverage=True)
    assert found.leverage[0] == pytest.approx(np.diag(jacobian @ inverse @ jacobian.T), abs=1e-4)


def test_an_elevation_beside_a_common_azimuth_stays_level():
    network, (x, y, z) = site(), np.diff(TRUTH[LINKS], axis=1)[:, 0].T
    common = LINKS[:, 1] == 4
    network.azimuth = np.where(common, np.arctan2(y, x), np.nan)
    network.local_azimuth[common] = np.nan
    network.elevation[common] = np.arctan2(z, np.hypot(x, y))[common]
    again = to_network(to_batch(network).batch, 0)
    assert locmds.locate(again).positions == pytest.approx(TRUTH, abs=1e-4)


def test_a_site_on_the_earth():
    earth, rng = Wgs84(), np.random.default_rng(2)
    places = np.column_stack([rng.uniform(50, 50.2, (10, 2)), rng.uniform(0, 3000, 10)])
    longitude, latitude = np.radians(places[:, 1]), np.radians(places[:, 0])
    vectors = np.diff(earth.from_geodetic(longitude, latitude, places[:, 2])[LINKS], axis=1)
    turn, climb = angles(np.vecdot(earth.axes(longitude, latitude)[LINKS[:, 0]], vectors))
    given = {"headings": dict(enumerate(HEADINGS)), "tilts": dict(enumerate(TILTS))}
    network = locmds.Network(
        places[:4], LINKS, local_azimuth=turn, elevation=climb, geographic=True, **given
    )
    assert locmds.locate(network).positions[:, 2] == pytest.approx(places[:, 2], abs=0.01)


def test_a_device_that_is_upside_down_in_a_plan():
    options = {"headings": {"A": 0, "B": 0}, "local_azimuth": np.radians([-45, 135])}
    anchors, links = {"A": (0, 0), "B": (4, 0)}, [("A", "T"), ("B", "T")]
    network = locmds.Network(anchors, links, tilts={"A": (0, np.pi)}, **options)
    assert locmds.locate(network).positions[2] == pytest.approx([2, 2], abs=1e-6)
    with pytest.raises(locmds.InputError, match="'A' is tilted by more than 45 degrees"):
        locmds.Network(anchors, links, tilts={"A": (-np.pi / 2, 0)}, **options)
    with pytest.raises(locmds.InputError, match="tilts needs 2 numbers for 'A'"):
        locmds.Network(anchors, links, tilts={"A": 0.1}, **options)


def test_a_tag_under_ceiling_locators_in_stream_and_locate(cli):
    nodes = "id,x,y,z,heading,pitch\n00000000000A,0,0,3,0,-90\n00000000000B,4,0,3,90,-90\n"
    log = (
        '+UUDF:CCF9578E0D8A,-50,0,45,-50,37,"00000000000A","",15\n'
        '+UUDF:CCF9578E0D8A,-50,45,0,-50,37,"00000000000B","",16\n'
    )
    live = cli("stream --nodes n.csv --format ublox --output jsonl", stdin=log, n_csv=nodes)
    whole = cli("locate l.log --nodes n.csv --format ublox", l_log=log)
    for row in (json.loads(live.stdout), whole.rows[-1]):
        assert [float(row[axis]) for axis in "xyz"] == pytest.approx([2, 0, 1], abs=1e-3)

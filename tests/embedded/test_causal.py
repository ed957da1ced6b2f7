import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from walks import HALL, SQUARE, Walk, errands, inside, rms

import locmds

RNG = np.random.default_rng
TIMES = np.arange(800) / 40
NAMES = list("ABCDEFGH")


def ranged(anchors=SQUARE, tag="T", seed=0, height=None):
    path = errands(RNG(seed), TIMES, anchors, 1.2)
    path[:, 2:] = height or path[:, 2:]
    walk = Walk(anchors, TIMES, path)
    return walk, [(tag, NAMES[k]) for k in walk.anchor], RNG(seed).normal(walk.exact, 0.05)


def known(anchors):
    return dict(zip(NAMES, anchors, strict=False))


def path_of(estimate, tag="T"):
    return estimate.positions[[name == tag for name in estimate.ids]]


def test_a_row_depends_on_no_later_reading_and_not_on_the_order_of_the_file():
    walk, links, ranges = ranged()
    wheels = {"time": TIMES[::4], "id": "T", "forward": [0.12] * 200, "turn": [0.0] * 200}

    def follow(rows, **more):
        network = locmds.Network(
            known(SQUARE), np.array(links)[rows], range=ranges[rows], time=TIMES[rows], **more
        )
        return locmds.track(network, causal=True)

    whole, early = (
        follow(RNG(0).permutation(800), odometry=wheels),
        follow(np.arange(300), odometry=wheels),
    )
    for name in ("positions", "covariance", "velocities", "times"):
        np.testing.assert_array_equal(getattr(whole, name)[:304], getattr(early, name))
    live = walk.follow(locmds.Tracker(SQUARE), ranges)
    np.testing.assert_array_equal(path_of(follow(np.arange(800))), live.position)


def test_tags_with_their_own_heights_at_any_times():
    ceiling = np.c_[SQUARE, np.full(4, 3.0)]
    (first, links, ranges), (second, more, others) = (
        ranged(ceiling, height=1),
        ranged(ceiling, "U", 1, 0.2),
    )
    network = locmds.Network(
        known(ceiling) | {"T": (None, None, 1)},
        [*links, *((anchor, tag) for tag, anchor in more), ("T", "U")],
        range=[*ranges, *others, 99],
        time=[*TIMES, *TIMES, 5],
        z_max=3,
    )
    estimate = locmds.track(network, at=[-1, *TIMES[100::50] + 0.01, 30], causal=True)
    for tag, walk, error in (("T", first, 0.1), ("U", second, 0.25)):
        found = path_of(estimate, tag)
        assert np.isnan(found[0]).all()
        assert rms(found[1:-1] - walk.path[100::50]) < error
    assert (path_of(estimate)[1:, 2] == 1).all()
    assert (estimate.sd[-2:, 0] > 5).all()
    assert set(estimate.status[6:-2]) == {"unique"}
    assert "left out: 1 of range" in estimate.findings[0]


def test_tilted_locators():
    walk, poses = ranged(HALL)[0], RNG(0).uniform(-0.6, 0.6, (8, 3))
    turned = Rotation.from_euler("ZYX", poses[walk.anchor] * [1, -1, 1])
    x, y, z = turned.apply(walk.path - HALL[walk.anchor], inverse=True).T
    network = locmds.Network(
        known(HALL),
        [(NAMES[k], "T") for k in walk.anchor],
        local_azimuth=RNG(0).normal(np.arctan2(y, x), 0.005),
        elevation=RNG(1).normal(np.arctan2(z, np.hypot(x, y)), 0.005),
        headings=known(poses[:, 0]),
        tilts=known(poses[:, 1:]),
        time=TIMES,
    )
    estimate = locmds.track(network, causal=True)
    assert rms((path_of(estimate) - walk.path)[100:]) < 0.1
    assert np.nanmedian(np.abs(estimate.residuals["residual"])) < 0.006
    network.headings[:] = np.nan
    network.elevation = None
    with pytest.raises(locmds.InputError, match="known heading"):
        locmds.track(network, causal=True)


def test_tdoa_against_one_reference_does_not_count_it_seven_times():
    path = errands(RNG(0), TIMES * 4, HALL, 0.5)
    arrivals = RNG(0).normal(np.linalg.norm(path[:, None] - HALL, axis=2), 0.1)
    arrivals[400, 3] += 5
    network = locmds.Network(
        known(HALL),
        [("T", name) for name in NAMES[1:]] * 800,
        tdoa=(arrivals[:, 1:] - arrivals[:, :1]).ravel(),
        ref=["A"] * 5600,
        time=(TIMES * 4).repeat(7),
    )
    estimate = locmds.track(network, causal=True)
    assert inside((path_of(estimate) - path)[50:], estimate.covariance[58:]).mean() > 0.88
    assert estimate.noise["tdoa sigma"] == pytest.approx(0.1, rel=0.1)
    assert np.flatnonzero(estimate.residuals["weight"][2800:2807] == 0).tolist() == [2]


def test_the_command_with_a_calibration_and_a_bias(cli, tmp_path):
    walk, links, ranges = ranged()
    ranges = 1.03 * ranges + 2.0 * (walk.anchor == 1)
    ranges[500] += 7
    rows = (
        f"{t},{tag},{anchor},{r}\n"
        for t, (tag, anchor), r in zip(TIMES, links, ranges, strict=True)
    )
    done = cli(
        "track m.csv --nodes n.csv --calibration c.csv --causal --rate 10 --residuals r.csv --devices d.csv",
        m_csv="time,from,to,range\n" + "".join(rows),
        n_csv="id,x,y\nA,0,0\nB,20,0\nC,20,14\nD,0,14\n",
        c_csv="id,range_offset\nB,2\n",
    )
    found = np.array([[float(row[axis]) for axis in "xy"] for row in done.rows[4 + 50 :]])
    assert rms(found - walk.path[200::4]) < 0.08
    assert "range scale +" in done.stderr
    assert f"T to A {ranges[500]:.7g} m" in done.stderr
    residuals = np.genfromtxt(tmp_path / "r.csv", delimiter=",", names=True)["residual"]
    assert abs(np.median(residuals[400:])) < 0.02


def test_latitude_and_longitude():
    from pyproj import Proj

    walk, links, ranges = ranged()
    flat = Proj(proj="aeqd", lat_0=48, lon_0=11, ellps="WGS84")
    anchors = np.transpose(flat(*SQUARE.T, inverse=True)[::-1])
    network = locmds.Network(known(anchors), links, range=ranges, time=TIMES, geographic=True)
    found = path_of(locmds.track(network, causal=True))
    assert rms((np.transpose(flat(*found.T[::-1])) - walk.path)[50:]) < 0.08

import numpy as np
import pytest
from drives import HALL, ROOM, bound, figure_of_eight, ranged, score, wander

import locmds
from locmds.tracking import system

CORNERS, TIMES = ROOM[:4], np.arange(2400) / 20
EIGHT = figure_of_eight(TIMES)
KNOWN = {f"A{k}": place for k, place in enumerate(CORNERS)}


@pytest.fixture
def rng():
    return np.random.default_rng(16)


@pytest.mark.parametrize(
    ("anchors", "rate", "sigma"),
    [(CORNERS, 20, 0.1), (CORNERS, 1, 0.1), (CORNERS, 10, 1.5), (HALL, 20, 0.1)],
)
def test_a_random_walk_reaches_the_posterior_bound(rng, anchors, rate, sigma):
    times = np.arange(4000) / rate
    path = wander(rng, times, [10, 6, 2][: anchors.shape[1]], 0.02)
    rmse, covered, unique = score(locmds.track(ranged(rng, anchors, times, path, sigma)), path)
    assert rmse < 1.1 * bound(anchors, times, path, sigma, 0.02)
    assert 0.91 < covered < 0.98
    assert unique > 0.99


def test_exact_readings_give_the_path_and_its_velocity_at_any_time(rng):
    at = rng.uniform(1, 119, 50)
    found = locmds.track(ranged(rng, CORNERS + 5e6, TIMES + 1.7e9, EIGHT + 5e6, 0), at=at + 1.7e9)
    velocity = (figure_of_eight(at + 1e-4) - figure_of_eight(at - 1e-4)) / 2e-4
    assert found.ids == [*KNOWN, *"T" * 50]
    assert np.array_equal(found.times, [*[np.nan] * 4, *at + 1.7e9], equal_nan=True)
    assert np.abs(found.positions[4:] - 5e6 - figure_of_eight(at)).max() < 1e-3
    assert np.abs(found.velocities[4:] - velocity).max() < 1e-2


def test_the_order_of_the_rows_does_not_matter(rng):
    network, order = ranged(rng, CORNERS, TIMES, EIGHT), rng.permutation(len(TIMES))
    links = np.array(network.ids)[network.links[order]]
    shuffled = locmds.Network(KNOWN, links, range=network.range[order], time=TIMES[order])
    assert np.abs(locmds.track(shuffled).positions - locmds.track(network).positions).max() < 0.01


@pytest.mark.parametrize(
    ("errors", "most"),
    [
        (lambda rng: (rng.random(2400) < 0.1) * rng.exponential(1, 2400), 0.052),
        (lambda rng: (rng.random(2400) < 0.4) * rng.exponential(1, 2400), 0.08),
        (lambda rng: (rng.random(2400) < 0.03) * rng.uniform(-10, 1000, 2400), 0.048),
        (
            lambda rng: 0.4 + 0.05 * np.linalg.norm(EIGHT - np.tile(CORNERS, (600, 1)), axis=1),
            0.048,
        ),
        (lambda rng: np.tile([0.3, -0.2, 0, 0.1], 600), 0.048),
    ],
    ids=["blocked", "often blocked", "gross", "biased", "offsets"],
)
def test_spoiled_ranges(rng, errors, most):
    rmse, covered, _ = score(
        locmds.track(ranged(rng, CORNERS, TIMES, EIGHT, 0.1, errors(rng))), EIGHT
    )
    assert rmse < most
    assert covered > 0.9


def test_ellipses_allow_for_errors_that_last(rng):
    slow = np.stack([np.interp(TIMES[::6], range(0, 125, 5), rng.normal(0, 0.2, 25)) for _ in ROOM])
    rmse, covered, _ = score(
        locmds.track(ranged(rng, ROOM, TIMES, EIGHT, 0.05, slow.T.ravel())), EIGHT
    )
    assert rmse < 0.2
    assert covered > 0.88


def test_walls_that_push_every_fix_across_the_anchors(rng):
    anchors = np.array([(0, 0), (10, 1), (20, 0), (30, 1), (8, -16), (22, -16.0)])
    path = np.column_stack([15 + 12 * np.sin(TIMES / 10), -4 + np.cos(TIMES / 7)])
    lasting = [rng.exponential(mean, 25) for mean in (0.5, 0.5, 0.5, 0.5, 8, 8)]
    delays = np.ravel([np.interp(TIMES[::6], range(0, 125, 5), each) for each in lasting], "F")
    assert score(locmds.track(ranged(rng, anchors, TIMES, path, 0.3, delays)), path)[0] < 1


def test_a_short_drive_after_a_long_stop(rng):
    times = np.arange(8000) / 20
    path = figure_of_eight(np.clip(times - 300, 0, 20))
    errors = np.linalg.norm(
        locmds.track(ranged(rng, CORNERS, times, path)).positions[4:] - path, axis=1
    )
    assert errors[:5000].mean() < 0.035
    assert errors[6000:6400].mean() < 0.06


def test_the_sd_grows_in_a_gap_and_the_tag_is_found_again(rng):
    times = TIMES + 3615 * (TIMES > 60)
    network = ranged(rng, CORNERS, times, figure_of_eight(times))
    assert score(locmds.track(network), figure_of_eight(times))[0] < 0.05
    found = locmds.track(network, at=[59, 61, 64, 80, 200, 1800])
    assert np.all(np.diff(found.sd[4:-1, 0]) > 0.1)
    assert np.abs(found.positions[4:-1] - [10, 6]).max() < 20
    assert found.status[-1] == "underdetermined"


def test_one_anchor_alone_for_a_while_and_throughout(rng):
    network = ranged(rng, CORNERS, TIMES, EIGHT)
    network.range[(TIMES > 30) & (TIMES < 50) & (np.arange(2400) % 4 > 0)] = np.nan
    assert score(locmds.track(network), EIGHT)[1] > 0.93
    assert set(locmds.track(ranged(rng, CORNERS[:1], TIMES, EIGHT)).status[1:]) == {
        "underdetermined"
    }


def test_anchors_in_a_line_leave_a_mirror_image_until_a_limit_settles_it(rng):
    line = np.array([(0, 0), (10, 0), (20, 0.0)])
    found = locmds.track(ranged(rng, line, TIMES, EIGHT))
    assert set(found.status[3:]) == {"ambiguous"}
    assert np.allclose(found.other[3:], found.positions[3:] * [1, -1], atol=0.05)
    found = locmds.track(
        ranged(rng, line, TIMES, EIGHT, inside=[(0, 0), (20, 0), (20, 14), (0, 14)])
    )
    assert score(found, EIGHT)[0] < 0.06


@pytest.mark.parametrize("seed", range(4))
def test_a_path_keeps_to_one_side_of_an_uneven_ceiling(seed):
    rng = np.random.default_rng(seed)
    anchors, path = (
        np.column_stack([ROOM, rng.normal(3, 0.1, 6)]),
        np.pad(EIGHT, ((0, 0), (0, 1)), constant_values=1),
    )
    found = locmds.track(ranged(rng, anchors, TIMES, path))
    assert np.fmin(abs(found.positions[6:, 2] - 1), abs(found.other[6:, 2] - 1)).max() < 0.25


@pytest.mark.parametrize(
    ("kind", "most"), [("azimuth", 0.13), ("local_azimuth", 0.14), ("rss", 1.5), ("tdoa", 0.09)]
)
def test_other_kinds_of_reading(rng, kind, most):
    heard = np.arange(2400) % 4
    vectors, names = EIGHT - CORNERS[heard], [f"A{k}" for k in heard]
    lengths, bearings = np.linalg.norm(vectors, axis=1), np.arctan2(*vectors.T[::-1])
    before = np.linalg.norm(EIGHT - CORNERS[heard - 1], axis=1)
    readings = {
        "azimuth": {"azimuth": rng.normal(bearings, 0.03)},
        "local_azimuth": {"local_azimuth": rng.normal(bearings - heard, 0.03)},
        "rss": {"rss": rng.normal(-40 - 22 * np.log10(lengths), 3)},
        "tdoa": {"tdoa": rng.normal(lengths - before, 0.14), "ref": np.roll(names, 1).tolist()},
    }[kind]
    links = [("T", name) if kind == "tdoa" else (name, "T") for name in names]
    rmse, covered, unique = score(
        locmds.track(locmds.Network(KNOWN, links, time=TIMES, **readings)), EIGHT
    )
    assert rmse < most
    assert min(covered, unique) > 0.88


def test_a_smoother_path_is_no_evidence_for_an_offset(rng):
    vectors = EIGHT - CORNERS[0]
    readings = {"range": rng.normal(np.linalg.norm(vectors, axis=1), 0.1)}
    readings["azimuth"] = rng.normal(np.arctan2(*vectors.T[::-1]), 0.03)
    network = locmds.Network({"A": CORNERS[0]}, [("A", "T")] * 2400, time=TIMES, **readings)
    assert score(locmds.track(network), EIGHT)[0] < 0.08


def test_a_range_between_tags_places_one_that_hears_two_anchors(rng):
    paths = {"T": EIGHT, "U": figure_of_eight(TIMES + 9, 33)}
    paths |= {name: np.tile(place, (2400, 1)) for name, place in KNOWN.items()}
    links = [("U", "A0"), ("U", "A1"), ("U", "A2"), ("T", "A0"), ("T", "A1"), ("T", "U")] * 400
    lengths = [np.linalg.norm(paths[a][k] - paths[b][k]) for k, (a, b) in enumerate(links)]
    found = locmds.track(
        locmds.Network(KNOWN, links, range=rng.normal(lengths, 0.1), time=TIMES), at=TIMES
    )
    rmse, covered, unique = score(found, EIGHT)
    assert rmse < 0.08
    assert min(covered, unique) > 0.9


def test_a_floor_plan_takes_its_delays_out(rng):
    heard = np.tile(ROOM, (400, 1))
    delays = sum(
        delay * ((EIGHT[:, 0] > x) != (heard[:, 0] > x)) for x, delay in ((6, 0.5), (13, 0.8))
    )
    found = locmds.track(
        ranged(rng, ROOM, TIMES, EIGHT, 0.1, delays, walls=[[(x, -9), (x, 20)] for x in (6, 13)])
    )
    assert score(found, EIGHT)[0] < 0.05
    assert np.allclose(found.walls["effect"], [0.5, 0.8], atol=0.05)


@pytest.mark.parametrize(
    ("given", "wild", "words"),
    [
        (ROOM + np.outer([0, 1, 0, 0, 0, 0], [1.5, 1]), 0, "anchor A1 is not at its given place"),
        (ROOM[[1, 0, 2, 3, 4, 5]], 0, "anchors A0 and A1 are swapped"),
        (ROOM, 10, "anchor A0 is faulty"),
    ],
)
def test_a_wrong_anchor_is_named_and_mended(rng, given, wild, words):
    errors = np.tile([wild, 0, 0, 0, 0, 0], 400) * rng.uniform(-0.5, 1.5, 2400)
    found = locmds.track(ranged(rng, ROOM, TIMES, EIGHT, 0.1, errors, given))
    assert words in found.findings[0]
    assert score(found, EIGHT)[0] < 0.055
    assert np.array_equal(found.positions[:6], given)
    assert np.allclose(
        np.where(np.isnan(found.other), found.positions, found.other)[:6], ROOM, atol=0.1
    )


def test_anchors_in_feet_give_no_unique_row(rng):
    found = locmds.track(ranged(rng, ROOM, TIMES, EIGHT, given=ROOM / 0.3048))
    assert "unique" not in found.status
    assert "feet" in found.findings[-1]


def test_latitudes_and_longitudes(rng):
    metres = np.array([111_200, 71_696])  # in a degree, at 50 degrees north
    given = [50, 8] + CORNERS[:, ::-1] / metres
    found = locmds.track(
        ranged(rng, CORNERS, TIMES, EIGHT, given=given, geographic=True), at=[30, 47.5]
    )
    assert np.allclose(
        (found.positions[4:] - [50, 8]) * metres, figure_of_eight([30, 47.5])[:, ::-1], atol=0.15
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"static": ["T"]}, "use locate"),
        ({"given": CORNERS * np.nan, "static": list(KNOWN)}, "anchors, or odometry"),
    ],
)
def test_what_cannot_be_tracked_is_refused(rng, options, words):
    with pytest.raises(locmds.InputError, match=words):
        locmds.track(ranged(rng, CORNERS, TIMES, EIGHT, **options))


def test_each_of_many_tags_has_an_offset_of_its_own(rng):
    offsets, heard = rng.normal(0, 0.2, 6), np.arange(600) % 4
    paths = np.stack([figure_of_eight(TIMES[:600] + 7 * k) for k in range(6)])
    ranges = rng.normal(np.linalg.norm(paths - CORNERS[heard], axis=2) + offsets[:, None], 0.1)
    links = [(f"T{tag}", f"A{k}") for tag in range(6) for k in heard]
    network = locmds.Network(KNOWN, links, range=ranges.ravel(), time=np.tile(TIMES[:600], 6))
    found = locmds.track(network)
    assert max(score(found, path, f"T{k}")[0] for k, path in enumerate(paths)) < 0.06
    assert np.std(found.devices["offset"][4:] - offsets) < 0.02


def test_the_headings_of_stations_are_fitted(rng):
    heard = np.arange(2400) % 4
    bearings = rng.normal(np.angle((EIGHT - CORNERS[heard]) @ [1, 1j]) - heard / 2, 0.03)
    links = [(f"A{k}", "T") for k in heard]
    found = locmds.track(locmds.Network(KNOWN, links, local_azimuth=bearings, time=TIMES))
    assert (abs(found.headings[:4] - np.arange(4) / 2) < 4 * found.heading_sd[:4]).all()
    assert found.heading_sd[:4].max() < 0.02


def test_the_clocks_of_a_tag_that_stands_still_keep_the_band_narrow(rng, monkeypatch):
    widths, factor = [], system.BandedFactor
    monkeypatch.setattr(
        system, "BandedFactor", lambda *given: widths.append(given[3]) or factor(*given)
    )
    arrivals = rng.normal(np.linalg.norm(CORNERS - [7, 5], axis=1), 0.1, (2000, 4))
    links, tdoa = [("T", "A1"), ("T", "A2"), ("T", "A3")] * 2000, arrivals[:, 1:] - arrivals[:, :1]
    network = locmds.Network(
        KNOWN, links, tdoa=tdoa.ravel(), ref=["A0"] * 6000, time=TIMES[:2000].repeat(3)
    )
    assert score(locmds.track(network), np.array([7, 5]))[0] < 0.01
    assert max(widths) < 30


def test_a_tag_that_is_somewhere_new_at_each_time_is_not_smoothed(rng):
    places = rng.uniform(1, 11, (60, 2))
    network = ranged(rng, ROOM, np.arange(60.0).repeat(6), places.repeat(6, axis=0))
    rmse, covered, unique = score(locmds.track(network), places)
    assert rmse < 0.1
    assert min(covered, unique) > 0.88


def test_linked_tags_between_two_anchors_have_a_mirror_image(rng):
    paths = {"T": EIGHT, "U": figure_of_eight(TIMES + 9, 33), "A0": ROOM[:1], "A1": ROOM[1:2]}
    links = [("U", "A0"), ("U", "A1"), ("T", "A0"), ("T", "A1"), ("T", "U")] * 480
    lengths = [
        np.linalg.norm(paths[a] - paths[b], axis=1)[k::5] for k, (a, b) in enumerate(links[:5])
    ]
    ranges = rng.normal(np.ravel(lengths, "F"), 0.05)
    found = locmds.track(
        locmds.Network({"A0": ROOM[0], "A1": ROOM[1]}, links, range=ranges, time=TIMES)
    )
    assert set(found.status[2:]) == {"ambiguous"}

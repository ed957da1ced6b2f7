import shutil

import cortex_m4
import numpy as np
import pytest
from c_tracker import follow_in_c
from walks import HALL, SQUARE, Walk, errands, inside, rms, wander

import locmds
from locmds import InputError, Tracker

RNG = np.random.default_rng
TIMES = np.arange(3000) / 40
CEILING = np.c_[np.r_[SQUARE, [[10, 0], [10, 14]]], np.full(6, 3.0)]


def errand(anchors=SQUARE, seed=0, times=TIMES, rest=0.0, sigma=0.1):
    walk = Walk(anchors, times, errands(rng := RNG(seed), times, anchors, 1.2, rest))
    return walk, rng.normal(walk.exact, sigma)


@pytest.mark.parametrize(
    ("kind", "anchors", "rate", "sigma", "q"),
    [
        ("range", SQUARE, 40, 0.1, 0.1),
        ("range", SQUARE / 10, 100, 0.005, 0.02),
        ("range", SQUARE * 100, 1, 3.0, 0.05),
        ("range", HALL, 40, 0.1, 0.03),
        ("tdoa", HALL, 40, 0.1, 0.03),
        ("azimuth", SQUARE, 40, 0.03, 0.1),
    ],
)
def test_it_reaches_the_bound_with_nothing_stated(kind, anchors, rate, sigma, q):
    rng, times = RNG(1), np.arange(3000) / rate
    walk = Walk(anchors, times, wander(rng, times, anchors, q), kind)
    found = [walk.follow(Tracker(anchors), rng.normal(walk.exact, sigma)) for _ in range(8)]
    errors = np.concatenate([(fix.position - walk.path)[100:] for fix in found])
    assert rms(errors) < 1.1 * walk.bound(sigma, q)[100:].mean() ** 0.5
    assert (
        0.92 < inside(errors, np.concatenate([fix.covariance[100:] for fix in found])).mean() < 0.98
    )
    assert np.mean([fix.status[100:] == "unique" for fix in found]) > 0.99


def test_turns_and_stops_do_not_shut_it_out():
    walk, ranges = errand(rest=10)
    fix = walk.follow(Tracker(SQUARE), ranges)
    assert rms((fix.position - walk.path)[20:]) < 0.07  # one fix from four ranges has 0.105
    assert np.abs(fix.position - walk.path)[20:].max() < 0.6
    assert np.median(np.abs(fix.velocity - np.gradient(walk.path, TIMES, axis=0))[20:]) < 0.05


def test_it_learns_a_bias_and_sets_blocked_links_aside():
    walk, ranges = errand()
    blocked = (walk.anchor == 1) & (TIMES % 20 > 12)
    fix = walk.follow(Tracker(SQUARE), 1.04 * ranges + 0.5 + 2 * blocked)
    assert rms((fix.position - walk.path)[400:]) < 0.13
    assert fix.set_aside[blocked].mean() > 0.95 > 0.02 > fix.set_aside[~blocked].mean()


def test_errors_that_last_widen_the_ellipse_and_are_not_taken_for_a_bias():
    errors, covariances = [], []
    for seed in range(6):
        walk = errand(seed=seed)[0]
        walk = Walk(SQUARE / 7, TIMES, walk.path + 5)
        ranges = RNG(seed).normal(walk.exact + RNG(seed).normal(0, 0.03, 4)[walk.anchor], 0.03)
        fix = walk.follow(Tracker(walk.anchors), ranges)
        errors.append(np.linalg.norm(fix.position, axis=1) - np.linalg.norm(walk.path, axis=1))
        walk, ranges = errand(HALL, seed, sigma=0.05)
        fix = walk.follow(Tracker(HALL), ranges + RNG(seed).normal(0, 0.05, 8)[walk.anchor])
        covariances.append(inside((fix.position - walk.path)[1000:], fix.covariance[1000:]))
    assert np.abs(np.array(errors)[:, 500:]).mean() < 0.15
    assert np.mean(covariances) > 0.7


@pytest.mark.parametrize("gap", [0, 4, 600])
def test_it_finds_a_tag_that_is_somewhere_else(gap):
    times = TIMES[:800] + gap * (np.arange(800) >= 400)
    path = np.where(np.arange(800)[:, None] < 400, [3, 4], [16, 11]) + 0.3 * np.sin(times)[:, None]
    walk, tracker = Walk(SQUARE, times, path), Tracker(SQUARE)
    ranges = RNG(0).normal(walk.exact, 0.1)
    before = tracker.update(times[:400], walk.anchor[:400], ranges[:400])
    ahead = tracker.predict(times[399] + np.array([0, 1, 4]))
    assert ahead.position[0] == pytest.approx(before.position[-1])
    assert (np.diff(ahead.sd, axis=0) > 0.3).all()
    after = tracker.update(times[400:], walk.anchor[400:], ranges[400:])
    wrong = np.linalg.norm(after.position - path[400:], axis=1) > 0.5
    assert not wrong[24:].any()
    assert (wrong & (after.status == "unique")).sum() <= (2 if gap else 8)


def test_slow_rounds_of_a_fast_tag_are_as_good_as_single_fixes():
    walk, ranges = errand(HALL, times=np.arange(1600) // 8 * 5.0, rest=3)
    single = locmds.Locator(HALL).fix(ranges.reshape(-1, 8)).position - walk.path[7::8]
    errors = (walk.follow(Tracker(HALL), ranges).position - walk.path)[7::8]
    assert rms(errors[20:, :2]) < 1.3 * rms(single[20:, :2])


def test_verdicts():
    walk = Walk(CEILING, TIMES, np.c_[errand()[0].path, np.ones(len(TIMES))])
    ranges = RNG(0).normal(walk.exact, 0.05)
    flat = walk.follow(Tracker(CEILING), ranges)
    assert flat.status[:2].tolist() == ["underdetermined"] * 2
    assert np.isnan(flat.position[:2]).all()
    assert (flat.status[100:] == "ambiguous").mean() > 0.98
    heights = np.sort([flat.position[100:, 2], flat.other[100:, 2]], axis=0)
    assert np.nanmedian(heights, axis=1) == pytest.approx([1, 5], abs=0.1)
    for known in ({"height": 1}, {"z_max": 3}):
        fix = walk.follow(Tracker(CEILING, **known), ranges)
        assert (fix.status[100:] == "unique").mean() > 0.98
        assert rms((fix.position - walk.path)[100:]) < 0.12

    first = Tracker(SQUARE).update([0, 0], [0, 1], np.linalg.norm(SQUARE[:2] - [4, 6], axis=1))
    assert [*first.position[1], *first.other[1]] == pytest.approx([4, 6, 4, -6], abs=0.01)

    walk, ranges = errand()
    for heard, status in ((2, "ambiguous"), (1, "underdetermined")):
        kept = (TIMES < 30) | (walk.anchor < heard)
        fix = Tracker(SQUARE).update(TIMES[kept], walk.anchor[kept], ranges[kept])
        assert (fix.status[TIMES[kept] > 40] == status).mean() > 0.9
    ranges[1000:1100] = RNG(0).uniform(0, 30, 100)
    assert (walk.follow(Tracker(SQUARE), ranges).status[1020:1100] == "unique").mean() < 0.2


def test_one_at_a_time_is_as_a_batch_and_uses_no_later_reading():
    walk, ranges = errand(times=TIMES[:200])
    tracker, batch = Tracker(SQUARE[:2] + 5e6, 0.1), walk.follow(Tracker(SQUARE + 5e6, 0.1), ranges)
    assert [tracker.add_anchor(at + 5e6) for at in SQUARE[2:]] == [2, 3]
    single = [
        tracker.update(*row).position for row in zip(walk.times, walk.anchor, ranges, strict=True)
    ]
    assert single[0].shape == (2,)
    assert np.array(single)[3:] == pytest.approx(batch.position[3:], abs=1e-6)


def test_one_anchor_that_reads_range_and_both_angles():
    path, tracker, rng = errand(HALL)[0].path[:1200], Tracker([(0, 0, 7)]), RNG(0)
    way, found = path - [0, 0, 7], []
    for time, (x, y, z) in zip(TIMES, way, strict=False):
        tracker.update(time, 0, rng.normal(np.linalg.norm([x, y, z]), 0.05))
        tracker.update_azimuth(time, 0, rng.normal(np.arctan2(y, x), 0.01))
        found.append(
            tracker.update_elevation(time, 0, rng.normal(np.arctan2(z, np.hypot(x, y)), 0.01))
        )
    assert rms((np.array([fix.position for fix in found]) - path)[100:]) < 0.12
    assert found[-1].status == "unique"


def test_odometry_needs_no_heading_and_may_stop():
    times = np.arange(1200) / 10
    heading = 2 + 0.25 * times + 0.5 * np.sin(times)
    steps = 0.1 * np.c_[np.cos(heading), np.sin(heading)]
    path = steps.cumsum(axis=0)
    walk = Walk(SQUARE, times, path - path.mean(axis=0) + [10, 7])
    ranges, turns = RNG(0).normal(walk.exact, 0.3), np.gradient(heading)
    tracker, found = Tracker(SQUARE), []
    for k, time in enumerate(times):
        if time < 90:
            tracker.update_odometry(time, 0.105, turns[k] + 0.0003)
        found.append(tracker.update(time, walk.anchor[k], ranges[k]).position)
    errors, alone = (
        np.array(found) - walk.path,
        walk.follow(Tracker(SQUARE), ranges).position - walk.path,
    )
    assert rms(errors[200:900]) < 0.65 * rms(alone[200:900])
    assert rms(errors[930:]) < 1.2 * rms(alone[930:])


def test_late_readings():
    walk, ranges = errand()
    # One anchor's readings arrive 0.4 s late, in which the tag moves half a metre.
    order = np.argsort(TIMES + 0.4 * (walk.anchor == 0), kind="stable")
    fix = Tracker(SQUARE).update(TIMES[order], walk.anchor[order], ranges[order])
    assert rms((fix.position - walk.path[np.maximum.accumulate(order)])[50:]) < 0.13
    assert fix.set_aside.mean() < 0.02

    tracker = Tracker(SQUARE)
    last = walk.follow(tracker, ranges).position[-1]
    stale = tracker.update(TIMES[-1] - 5, 0, 3.0)
    assert stale.late
    assert stale.position == pytest.approx(last)
    with pytest.raises(InputError, match="look back"):
        tracker.predict(TIMES[-1] - 0.5)
    again = walk.follow(tracker, ranges)  # the clock was set back
    assert again.late.sum() == 15
    assert rms((again.position - walk.path)[50:]) < 0.1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.update(0.0, 4, 1.0), "from 0 to 3"),
        (lambda t: t.update(0.0, -1, 1.0), "from 0 to 3"),
        (lambda t: t.update(0.0, 0.5, 1.0), "whole number"),
        (lambda t: t.update(0.0, "A", 1.0), "index"),
        (lambda t: t.update(np.nan, 0, 1.0), "finite"),
        (lambda t: t.update([0, 1], [0, 1, 2], 1.0), "one length"),
        (lambda t: t.update(0.0, 0, 1.0, sigma=-1), "sigma"),
        (lambda t: t.update_tdoa(0.0, 1, 1, 0.0), "other than"),
        (lambda t: t.update_elevation(0.0, 1, 0.1), "with a z"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call(locmds.Tracker(SQUARE))


def test_readings_that_are_missing_or_absurd():
    walk, ranges = errand()
    ranges[[0, 1, 500, 501, 502, 503]] = 164e3, np.nan, np.inf, -3, 1e300, 0
    fix = walk.follow(Tracker(SQUARE), np.ma.masked_array(ranges + 9 * (TIMES > 70), TIMES > 70))
    assert fix.set_aside[500:504].all()
    assert rms((fix.position - walk.path)[100:2800]) < 0.1
    assert not fix.set_aside[2801:].any()


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_c_follows_python(tmp_path):
    times = 4200 + np.arange(100_000) / 40 + 30 * (np.arange(100_000) // 20_000)  # its clock wraps
    anchors = RNG(0).uniform(0, [20, 14, 6], (40, 3))
    path = errands(RNG(0), times - 4200, anchors, 1.2, 5)
    ranged, timed = Walk(anchors, times, path), Walk(anchors, times, path, "tdoa")
    tdoa = np.arange(len(times)) % 3 == 0
    ref, values = (
        np.where(tdoa, timed.ref, ranged.ref),
        np.where(tdoa, timed.exact, ranged.exact + 0.2),
    )
    values = RNG(0).normal(values, 0.1) + 3 * (RNG(1).random(len(times)) < 0.05)
    tracker = Tracker(anchors + np.array([4e5, 5e6, 0]), offsets=0.2)
    in_c = (
        follow_in_c(tracker, tmp_path, times, ranged.anchor, ref, values) + tracker.origin.round()
    )
    in_python = tracker.feed(times, tdoa.astype(int), ranged.anchor, values, ref=ref).position
    assert (np.linalg.norm(in_c - in_python, axis=1) < 0.01).mean() > 0.99
    assert np.nanmedian(np.linalg.norm(in_c - path - [4e5, 5e6, 0], axis=1)) < 0.15


NODES = "id,x,y,z\nA,0,0,0\nB,10,0,3\nC,10,8,0\nD,0,8,3\n"


@pytest.mark.skipif(
    not (shutil.which("qemu-system-arm") and shutil.which("arm-none-eabi-gcc")),
    reason="needs ARM tools",
)
def test_the_filter_on_a_cortex_m4(cli, tmp_path):
    cli("export-c --track --nodes n.csv --out .", n_csv=NODES)
    code, stack = cortex_m4.build(tmp_path)
    assert code <= 8000
    assert stack <= 1000
    assert "200 of 200" in cortex_m4.selftest(tmp_path)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_two_exports_link_together(cli, tmp_path):
    cli("export-c --nodes n.csv --range-sigma 0.1 --prefix door --out .", n_csv=NODES)
    cli("export-c --nodes n.csv --track --prefix cart --out .", n_csv=NODES + "T,,,1.25\n")
    assert "1.25000000e+00f, 1.25000000e+00f" in (tmp_path / "cart.c").read_text()
    cortex_m4.run(
        tmp_path,
        "gcc",
        *cortex_m4.STRICT,
        "-include",
        "door.h",
        "door.c",
        "cart.c",
        "selftest.c",
        "-lm",
    )
    assert "of 200" in cortex_m4.run(tmp_path, "./a.out")
    assert "C name" in cli("export-c --nodes n.csv --track --prefix ../x --out .", status=2).stderr

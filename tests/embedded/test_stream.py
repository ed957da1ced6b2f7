import io
import json
import tracemalloc
from itertools import islice

import numpy as np
import pytest
from walks import SQUARE, Walk, rms

import locmds
from locmds.io.calibrations import Corrections
from locmds.io.logs import LogReader
from locmds.io.places import read_places
from locmds.site.stream import Site, fixes, tracks

NODES = "id,x,y\nA,0,0\nB,20,0\nC,20,14\nD,0,14\n"
TIMES = np.arange(200) / 40
WALK = Walk(SQUARE, TIMES, np.c_[4 + 1.2 * TIMES, 6 + 0 * TIMES])
RANGES = np.random.default_rng(0).normal(WALK.exact, 0.03)
ROWS = [(f"{t:.3f}", "ABCD"[k], r) for t, k, r in zip(TIMES, WALK.anchor, RANGES, strict=True)]
CSV = "time,from,to,range\n" + "".join(f"{t},T,{a},{r:.3f}\n" for t, a, r in ROWS)


def columns(rows, *names):
    return np.array([[float(row[name] or "nan") for name in names] for row in rows])


def stream(cli, options, text, nodes=NODES, status=0):
    return cli(f"stream --nodes n.csv {options}", status, text, n_csv=nodes)


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        ("csv", CSV),
        (
            "csv",
            "\ufeffRun 3\r\nTimestamp (ms);To;From;Range [mm];note\r\n"
            + "".join(
                f"{float(t) * 1e3:.0f};T;{a};{r * 1e3:.1f};\r\n".replace(".", ",")
                for t, a, r in ROWS
            ),
        ),
        (
            "jsonl",
            "".join(
                json.dumps({"time": float(t), "from": "T", "to": a, "range": r, "rss": None}) + "\n"
                for t, a, r in ROWS
            ),
        ),
    ],
    ids=["plain", "as saved", "json"],
)
def test_rows_are_tracked_as_in_python(cli, layout, text):
    rows = stream(cli, f"--format {layout} --track", text).rows
    expected = WALK.follow(locmds.Tracker(SQUARE), RANGES)
    assert columns(rows, "x", "y")[3:] == pytest.approx(expected.position[3:], abs=3e-3)
    assert columns(rows, "vx", "vy")[-1] == pytest.approx([1.2, 0], abs=0.1)
    assert columns(rows, "time")[-1, 0] in (4.975, 4975)


def test_rows_are_gathered_into_fixes(cli):
    rows = stream(cli, "--format csv", CSV).rows
    assert columns(rows, "time")[:, 0] == pytest.approx(TIMES[3::4])
    assert rms(columns(rows, "x", "y") - WALK.path[3::4]) < 0.1


def test_two_tags_with_their_own_heights_from_tdoa_and_angles(cli):
    nodes = "id,x,y,z\nA,0,0,3\nB,20,0,3\nC,20,14,3\nD,0,14,3\nT,,,1\nU,,,0.2\n"
    anchors, text = np.c_[SQUARE, [3] * 4], "time,from,to,ref,tdoa,azimuth,tdoa_sigma\n"
    walk = Walk(anchors, TIMES, np.c_[WALK.path, 1 + 0 * TIMES], "tdoa")
    for t, k, ref, tdoa in zip(TIMES, walk.anchor, walk.ref, walk.exact, strict=True):
        bearing = np.degrees(np.arctan2(*(SQUARE[k] - [15, 3])[::-1]))  # read at the tag
        text += f"{t},T,{'ABCD'[k]},{'ABCD'[ref]},{tdoa},,0.05\n{t},U,{'ABCD'[k]},,,{bearing},\n"
    done = stream(cli, "--format csv --track --output jsonl", text, nodes)
    last = [json.loads(line) for line in done.stdout.splitlines()[-2:]]
    assert [row["time"] for row in last] == [4.975] * 2
    assert columns(last, "x", "y", "z") == pytest.approx(
        np.array([walk.path[-1], [15, 3, 0.2]]), abs=0.02
    )
    assert "--track" in stream(cli, "--format csv", text, nodes, status=2).stderr


def arduino(stamp):
    return "".join(f"{stamp(float(t))}from: {a}\t Range: {r:.2f} m\n" for t, a, r in ROWS)


@pytest.mark.parametrize(
    ("stamp", "last"),
    [
        (lambda t: f"[2026-03-04 09:00:{t:06.3f}] ", "2026-03-04 09:00:04.975"),
        (lambda t: f"{'23:59' if t < 2 else '00:00'}:{(t + 58) % 60:06.3f} -> ", "00:00:02.975"),
        (lambda t: f"{1772614800 + t:.3f}\t", "1772614804.975"),
    ],
    ids=["date", "midnight", "unix"],
)
def test_a_loggers_stamps(cli, tmp_path, stamp, last):
    rows = stream(cli, "--format arduino-dw1000 --track", arduino(stamp)).rows
    assert rows[-1]["time"] == last
    assert rms((columns(rows, "x", "y") - WALK.path)[20:]) < 0.05
    (tmp_path / "l.log").write_text(arduino(stamp))
    network = locmds.read_network("l.log", "n.csv", log_format="arduino-dw1000")
    assert network.time - network.time[0] == pytest.approx(TIMES, abs=1e-6)
    assert network.time_format.written(network.time)[-1] == last


def test_a_log_without_times(cli):
    log = arduino(lambda t: "")
    assert "--rate" in stream(cli, "--format arduino-dw1000 --track", log, status=2).stderr
    rows = stream(cli, "--format arduino-dw1000 --track --rate 10", log).rows
    assert columns(rows, "vx")[-1] == pytest.approx(1.2, abs=0.1)
    plain = stream(cli, "--format arduino-dw1000", log).stdout
    assert plain.startswith("epoch,id,x,y,status,sd_x,sd_y,other_x,other_y,set_aside\n")


def test_the_end_of_a_torn_range_is_no_stamp(cli):
    line = "000A[0.00,0.00,0.00]=5.00 000B[10.00,0.00,0.00]=8.06 000C[0.00,10.00,0.00]=6.71\n"
    assert (
        "time" not in cli("stream --format dwm1001 --height 0", stdin=f"6.48 {line}{line}").rows[0]
    )
    log = "".join(f"{t:.2f} {line}" for t in TIMES[::4])
    last = cli("stream --format dwm1001 --height 0 --track", stdin=log).rows[-1]
    assert columns([last], "time", "x", "y")[0] == pytest.approx([4.9, 3, 4], abs=0.01)


def test_late_and_faulty_rows_are_named(cli):
    done = stream(
        cli, "--format csv --track", CSV + "4.9,T,A,11.56\n1,T,A,7\nnoon,T,A,7\n5,T,E,3\n"
    )
    assert [row["time"] for row in done.rows[-2:]] == ["4.975"] * 2
    for words in (
        "at 1 is over 1 s late",
        "Line 204",
        "'noon' is not",
        "201 fixes; 1 lines",
        "ignored: E",
    ):
        assert words in done.stderr
    zones = "time,from,to,range\n2026-03-04T09:00:00Z,T,A,5\n2026-03-04T09:00:01,T,B,5\n"
    assert "time zone" in stream(cli, "--format csv --track", zones, status=1).stderr


@pytest.mark.parametrize(
    ("lines", "words"),
    [("from: A\t Range: 5.00 m\n", "--format arduino-dw1000"), ("\xff\xfe\x80\n" * 5, "baud")],
)
def test_it_says_at_once_that_it_skips_every_line(lines, words):
    said = []

    class Port(io.BytesIO):
        def read1(self, size):
            data = super().read1(size)
            assert data or said  # before it waits for more
            return data

    assert not list(LogReader(Port(b"\n" + lines.encode("latin-1")), "mauwb", warn=said.append))
    assert len(said) == 1
    assert words in said[0]


@pytest.mark.parametrize("solve", [fixes, tracks])
def test_memory_is_flat(solve, tmp_path, monkeypatch):
    monkeypatch.setattr("locmds.site.stream._MOST_TAGS", 20)
    (tmp_path / "n.csv").write_text(NODES)
    site = Site(read_places(tmp_path / "n.csv"), Corrections(), print)
    text = "".join(f"{k / 40},T{k // 8},{ROWS[k % 4][1]},{RANGES[k % 4]}\n" for k in range(3000))
    reader = LogReader(io.BytesIO(f"time,from,to,range\n{text}".encode()), "csv", frozenset("ABCD"))
    rows, sizes = solve(reader if solve is fixes else reader.singly(), site), []
    next(rows)
    tracemalloc.start()
    try:
        for _ in range(2):
            assert sum(1 for _ in islice(rows, 350)) == 350
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] < sizes[0] + 20_000

"""`locmds track`: its rows, its times and its scores."""

import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from locmds.simulation.track_scores import Paths, compare

ANCHORS = {"A": (0, 0), "B": (20, 0), "C": (20, 12), "D": (0, 12)}
NODES = "id,x,y\n" + "".join(f"{name},{x},{y}\n" for name, (x, y) in ANCHORS.items())
TRACK = "track m.csv --nodes n.csv"


def iso(time):
    return (datetime(2026, 3, 4, 9) + timedelta(seconds=time)).isoformat(timespec="milliseconds")


def forklift(stamp=iso, offset=0.0):
    """From (4, 6) along +x at 1.2 m/s, with one anchor heard every 25 ms."""
    rng, lines = np.random.default_rng(0), ["time,from,to,range"]
    for k, name in enumerate(list(ANCHORS) * 100):
        length = np.hypot(*np.subtract((4 + 1.2 * k / 40, 6), ANCHORS[name]))
        length += rng.normal(0, 0.05) + offset * (name == "A")
        lines.append(f"{stamp(k / 40)},T,{name},{length:.2f}")
    return "\n".join(lines)


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def test_a_moving_tag_is_tracked_and_not_located(cli):
    located = cli("locate m.csv --nodes n.csv", m_csv=forklift(), n_csv=NODES)
    assert located.rows[-1]["status"] == "inconsistent" and "locmds track" in located.stderr
    rows = cli(TRACK).rows
    assert ",".join(rows[0]) == "time,id,x,y,status,sd_x,sd_y,other_x,other_y,vx,vy"
    assert [row["time"] for row in rows] == [""] * 4 + [iso(k / 40) for k in range(400)]
    assert {row["status"] for row in rows[4:]} == {"unique"}
    assert column(rows[4:], "x") == pytest.approx(4 + 1.2 * np.arange(400) / 40, abs=0.1)
    assert column(rows[4:], "y") == pytest.approx(6, abs=0.1)
    assert np.median(column(rows[4:], "vx")) == pytest.approx(1.2, abs=0.03)


def test_rows_at_a_rate_keep_their_microseconds(cli):
    files = {"m_csv": forklift(lambda time: f"{1772614800.000001 + time:.6f}"), "n_csv": NODES}
    rows = cli(f"{TRACK} --rate 0.3", **files).rows[4:]
    times = ["1772614800.000001", "1772614803.333334", "1772614806.666668"]
    assert [row["time"] for row in rows] == times
    assert column(rows, "x") == pytest.approx([4, 8, 12], abs=0.1)
    slow = forklift(lambda time: time * 1e3)
    assert "past the limit" in cli(f"{TRACK} --rate 10000", status=2, m_csv=slow).stderr


def test_the_truth_the_figure_and_a_calibration(cli):
    rows = (f"{iso(t)},T,{4 + 1.2 * t},6.5\n" for t in np.arange(-1, 12, 0.31))
    files = {"m_csv": forklift(offset=0.6), "n_csv": NODES, "c_csv": "id,range_offset\nA,0.6\n"}
    result = cli(
        f"{TRACK} --truth t.csv --calibration c.csv --plot p.svg --residuals r.csv",
        t_csv="time,id,x,y\n" + "".join(rows),
        **files,
    )
    assert float(re.search(r"RMSE (\S+)", result.stderr)[1]) == pytest.approx(0.5, abs=0.02)
    assert Path("p.svg").stat().st_size
    assert Path("r.csv").read_text().splitlines()[2].startswith(iso(0.025))
    elsewhen = cli(f"{TRACK} --truth t.csv", status=2, t_csv="time,id,x,y\n0,T,4,6\n")
    assert "one clock" in elsewhen.stderr


def circling(times, node="T"):
    return Paths([node] * len(times), times, np.column_stack([np.cos(times), np.sin(times)]))


@pytest.mark.parametrize("swap", [False, True])
def test_the_denser_path_is_interpolated_but_not_across_a_gap(swap):
    dense = np.append(np.arange(0, 4, 0.01), np.arange(7, 10, 0.01))
    paths = [circling(dense), circling(np.arange(-1.5, 12))]
    comparison = compare(*paths[:: -1 if swap else 1], anchors=["A"], reflection=False)
    assert comparison.found.times.tolist() == [0.5, 1.5, 2.5, 3.5, 7.5, 8.5, 9.5]
    assert comparison.horizontal_errors.max() < 1e-4


def test_without_anchors_the_fit_is_rigid():
    track = circling(np.arange(0, 5, 0.1))
    turned = track._replace(positions=track.positions @ [[0, 1], [-1, 0]] + 50)
    mirrored = track._replace(positions=track.positions * [1, -1])
    assert compare(track, turned, [], reflection=False).horizontal_errors.max() < 1e-9
    assert compare(track, mirrored, [], reflection=False).horizontal_errors.max() > 0.5

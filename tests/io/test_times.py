"""Times and odometry, in Python and in files as people save them."""

import io
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

import locmds
from locmds import InputError

ANCHORS = {"A": (0, 0), "B": (10, 0), "C": (0, 10)}
NODES = "id,x,y\nA,0,0\nB,10,0\nC,0,10\n"
LINKS, RANGES = [("T", "A"), ("T", "B"), ("T", "C")], [5, 65**0.5, 45**0.5]
NINE = 1772614800  # 2026-03-04T09:00:00Z, by `date +%s`
STEPS = np.array([0, 0.25, 1.5])
MOMENTS = pd.Timestamp("2026-03-04 09:00") + pd.to_timedelta(STEPS, "s")


def readings(cells, title="time"):
    rows = (f"{c};{a};{b};{r}" for c, (a, b), r in zip(cells, LINKS, RANGES, strict=True))
    return "\n".join([f"{title};from;to;range", *rows])


@pytest.fixture
def read(tmp_path):
    def read(text, odometry=None, **options):
        for name, content in {"m.csv": text, "n.csv": NODES, "o.csv": odometry or ""}.items():
            (tmp_path / name).write_text(content)
        odometry = odometry and tmp_path / "o.csv"
        files = tmp_path / "m.csv", tmp_path / "n.csv"
        return locmds.read_network(*files, odometry=odometry, **options)

    return read


@pytest.mark.parametrize(
    ("time", "first"),
    [
        (STEPS, 0),
        (MOMENTS.to_numpy("datetime64[ns]"), NINE),
        (pd.Series(MOMENTS.tz_localize("Europe/Berlin")), NINE - 3600),
        (MOMENTS.to_pydatetime().tolist(), NINE),
        ([moment.isoformat() + "Z" for moment in MOMENTS], NINE),
        (MOMENTS - MOMENTS[0], 0),
        ([timedelta(seconds=step) for step in STEPS], 0),
    ],
)
def test_times_in_python(time, first):
    network = locmds.Network(ANCHORS, LINKS, range=RANGES, time=time)
    assert network.checked_time().tolist() == (first + STEPS).tolist()


def at(day, end=""):
    return [f"{day}9:00:{second}{end}" for second in ("00", "00.25", "01.5")]


@pytest.mark.parametrize(
    ("title", "cells", "first"),
    [
        ("Time (s)", ["0", "0,25", "1,5"], 0),
        ("timestamp_ms", [f"{NINE}000", f"{NINE}250", f"{NINE + 1}500"], NINE),
        ("time", at("2026-03-04T0"), NINE),
        ("time (UTC)", at("2026-03-04 0", " UTC"), NINE),
        ("time", [*at("2026-03-04T0", "Z")[:2], "2026-03-04T10:00:01.5+01:00"], NINE),
        ("time", at("2026/03/04 "), NINE),
        ("time", at("04.03.2026 0"), NINE),
        ("time", at("3/14/2026 ", " PM"), NINE + 10.5 * 86400),
        ("date;time", at("2026-03-04;"), NINE),
        ("time", at(""), 9 * 3600),
        ("time", ["23:59:59.5", "23:59:59.75", "00:00:01"], 86399.5),
        ("time", ["59:59.5", "59:59.75", "00:01.0"], 3599.5),
    ],
)
def test_times_in_files(read, title, cells, first):
    network = read(readings(cells, title))
    assert network.checked_time().tolist() == (first + STEPS).tolist() and not network.notes
    later = network.time_format.written(network.time + 0.125)
    assert read(readings(later)).time.tolist() == (first + STEPS + 0.125).tolist()


def test_times_are_written_back_with_every_digit(read):
    cells = [f"{NINE}123456789", f"{NINE}223456789", f"{NINE + 1}000000001"]
    network = read(readings(cells, "time (ns)"))
    written = network.time_format.written(np.append(np.nan, network.time))
    assert written == ["", *(f"{cell[:10]}.{cell[10:]}" for cell in cells)]


def test_date_cells_of_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["time", "from", "to", "range"])
    for step, link, length in zip(STEPS, LINKS, RANGES, strict=True):
        book.active.append([datetime(2026, 3, 4, 9) + timedelta(seconds=step), *link, length])
    book.save(tmp_path / "m.xlsx")
    assert locmds.read_network(tmp_path / "m.xlsx").checked_time() - NINE == pytest.approx(STEPS)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["0", "soon", "2"], "line 3, column time: 'soon'"),
        (["morning", "noon", "night"], "line 2, column time: 'morning'"),
        ([*at("2026-03-04T0")[:2], "2026-03-04T09:00:01Z"], "line 4.*a time zone, but the first"),
        (["0", "", "2"], "line 3, column time: the reading has no time"),
        (["3/4/2026 9:00:00", "3/5/2026 9:00:00", "3/5/2026 9:00:01"], "day or the month"),
        (["9:00", "9:01", "9:02"], "hours and minutes"),
        (["20:00:00", "02:00:00", "11:00:00"], "line 3.*started again"),
        ([f"{NINE}000", f"{NINE}250", f"{NINE}500"], r"too large.*time \(ms\)"),
        (["46085.375", "46085.37501", "46085.37502"], "count of days"),
    ],
)
def test_bad_times_stop_tracking_but_not_locating(read, cells, message):
    network = read(readings(cells))
    with pytest.raises(InputError, match=f"m.csv.*{message}"):
        network.checked_time()
    estimate = locmds.locate(network)
    assert estimate.positions[-1] == pytest.approx([3, 4], abs=1e-6)
    assert any("time was ignored" in f for f in estimate.findings) == (network.time is None)


def test_a_file_without_times_says_so(read):
    with pytest.raises(InputError, match="no column 'time'"):
        read(readings("abc", "note")).checked_time()


def test_a_wide_file(read):
    network = read("time,A,B,C\n0.5,5,,6\n0.75,5,8,6\n", wide=True)
    assert network.checked_time().tolist() == [0.5, 0.5, 0.75, 0.75, 0.75] and not network.notes


def test_arrivals_are_grouped_by_their_time_or_their_epoch(read):
    rows = [(0, "A", 5), (0, "B", 7), (0, "C", 6), (1, "A", 104), (1, "B", 101), (1, "C", 102)]
    shared = "time,from,to,toa (m)\n" + "".join(f"{t},T,{a},{x}\n" for t, a, x in rows)
    own = "epoch,time,from,to,toa (m)\n"
    own += "".join(f"{t},{t + (x % 100 - (5, 1)[t]) / 1e3},T,{a},{x}\n" for t, a, x in rows)
    for text in (shared, own):
        network = read(text)
        np.testing.assert_array_equal(network.tdoa, [np.nan, 2, 1, 3, np.nan, 1])
        assert network.checked_time().tolist() == [0, 0, 0, 1, 1, 1]
    with pytest.raises(InputError, match="already heard"):
        read(own.replace("epoch", "note"))


ODOMETRY = "time,id,forward (cm),turn\n1,T,50,90\n0,T,,\n0.5,T,25,-45\n"


def test_odometry_is_sorted_and_in_radians(read):
    frame = pd.read_csv(io.StringIO(ODOMETRY))
    frame = frame.assign(forward=frame["forward (cm)"] / 100, turn=np.radians(frame["turn"]))
    for network in (
        read(readings(STEPS), ODOMETRY),
        read(readings(STEPS), ODOMETRY.replace("90", "-90").replace("-45", "45"), compass=True),
        locmds.Network(ANCHORS, LINKS, range=RANGES, time=STEPS, odometry=frame),
    ):
        expected = [[3, 3, 3], [0, 0.5, 1], [0, 0.25, 0.5], [0, -np.pi / 4, np.pi / 2]]
        np.testing.assert_allclose(network.odometry, expected)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,U,1,1", "line 5: no reading names 'U'"),
        ("2,A,1,1", "line 5: 'A' is an anchor"),
        ("1,T,1,1", "line 5: 'T' already has a row"),
        ("2,T,,1", "line 5: forward is missing"),
        (",T,1,1", "line 5: the time is missing"),
    ],
)
def test_bad_odometry(read, row, message):
    with pytest.raises(InputError, match=f"o.csv, {message}"):
        read(readings(STEPS), ODOMETRY + row)


def test_odometry_on_another_clock(read):
    with pytest.raises(InputError, match="one clock"):
        read(readings(STEPS + NINE), ODOMETRY)
    with pytest.raises(InputError, match="time zone"):
        read(readings(at("2026-03-04T0")), "time,id,forward,turn\n2026-03-04T09:00:01Z,T,0,0\n")

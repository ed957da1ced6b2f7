"""Readings, units and layouts as field books and instruments have them."""

from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference

import locmds
from locmds.io.places import read_places

ANCHORS = {"A": (0, 0), "B": (10, 0), "C": (0, 10), "D": (10, 10)}
NODES = "id,x,y\n" + "".join(f"{k},{x},{y}\n" for k, (x, y) in ANCHORS.items())
DISTANCES = {k: float(np.hypot(x - 3, y - 4)) for k, (x, y) in ANCHORS.items()}
LOCATE = "locate m.csv --nodes n.csv"


def table(header, row):
    return header + "\n" + "".join(f"{row(k, d)}\n" for k, d in DISTANCES.items())


RANGES = table("from,to,range", lambda k, d: f"{k},T,{d}")


def at(result, node="T"):
    [row] = [row for row in result.rows if row["id"] == node]
    return float(row["x"]), float(row["y"])


@pytest.fixture
def read(tmp_path):
    def network(measurements, nodes=NODES, **options):
        (tmp_path / "m.csv").write_text(measurements, "utf-8")
        (tmp_path / "n.csv").write_text(nodes or "", "utf-8")
        return locmds.read_network(tmp_path / "m.csv", nodes and tmp_path / "n.csv", **options)

    return network


def since_1970(metres):
    return Decimal(1_700_000_000) + Decimal(metres / 299_792_458)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table("from,to,range (ns)", lambda k, d: f"{k},T,{d / 0.299792458}"), "--speed light"),
        (table("from,to,range", lambda k, d: f"{k},T,{d / 1.5}"), "--speed 1500 --range-unit ms"),
        (table("from,to,ref,tdoa_us", lambda k, d: f"T,{k},A,{(d - 5) / 343e-6}"), "--speed sound"),
        (table("from,to,ref,tdoa", lambda k, d: f"T,{k},A,{d - 5}"), "--speed sound"),
        (table("from,to,tdoa", lambda k, d: f"T,{k},{d - DISTANCES['C']}"), ""),
        (table("from,to,toa", lambda k, d: f"T,{k},{since_1970(d)}"), "--speed light"),
        (table("from,to,toa (ns)", lambda k, d: f"{k},T,{since_1970(d) * 10**9}"), "--speed light"),
        (table("from,to,range,toa", lambda k, d: f"{k},T,{d},noon"), ""),
    ],
)
def test_times_become_lengths(cli, text, options):
    assert at(cli(f"{LOCATE} {options}", m_csv=text, n_csv=NODES)) == pytest.approx(
        (3, 4), abs=1e-5
    )


def test_each_epoch_of_arrivals_has_its_own_clock_and_sigmas_share_the_unit(read):
    text = "epoch,from,to,toa (ms),toa_sigma\n1,T,A,7,1\n1,T,B,5,1\n2,T,A,90,1\n2,T,B,93,1\n"
    network = read(text, speed="sound")
    np.testing.assert_allclose(network.tdoa, [0.686, np.nan, np.nan, 1.029])
    np.testing.assert_allclose(network.tdoa_sigma, 0.343)


def test_a_round_trip_time_is_there_and_back(read):
    network = read("A RTT (ms),B (ms),C RTT (m)\n2,2,2\n", wide=True, speed=1000)
    np.testing.assert_allclose(network.range, [1, 2, 2])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("from,to,range (ns)\nA,T,5\n", {}, "column range: these are times"),
        ("from,to,toa\nT,A,5\n", {}, "--speed"),
        (RANGES, {"speed": "fast"}, "not 'fast'"),
        ("from,to,toa\nT,A,5\nT,B,6\nT,A,7\n", {"speed": 1}, "line 4: 'A' already heard 'T'"),
        ("from,to,toa,azimuth\nA,T,5,1\n", {"speed": 1}, "row of its own"),
        ("from,to,ref,tdoa\nT,A,A,1\n", {}, "line 2: a tdoa needs a third node"),
        ("from,to,tdoa\nT,A,1\nT,B,2\n", {}, "line 2: a tdoa needs a third node"),
        ("from,to,azimuth\nA,T,12°75'\n", {}, "line 2, column azimuth"),
        ("from,to,azimuth\nA,T,30'15\n", {}, "line 2, column azimuth"),
        ("from,to,azimuth\nA,T,N 45°30' E\n", {}, "line 2, column azimuth"),
        ("from,to,azimuth (dms)\nA,T,12.75\n", {}, "not DDD.MMSS"),
        ("from,to,azimuth (grad)\nA,T,12\n", {}, "'grad' is not one of"),
        ("to,x,y,azimuth\nT,0,0,1\nT,1,1,2\nT,,,3\n", {"nodes": None}, "line 4: 'observer' moves"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, options, message):
    with pytest.raises(locmds.InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("title", "cell", "degrees"),
    [
        ("azimuth (gon)", "50", 45),
        ("azimuth", "12°30'36\"", 12.51),
        ("azimuth", "12° 30\N{PRIME} 36.0\N{DOUBLE PRIME}", 12.51),
        ("azimuth", "-0:30:36", -0.51),
        ("azimuth", "12-30-36", 12.51),
        ("azimuth", "12 30.6", 12.51),
        ("azimuth", "12.51°", 12.51),
        ("azimuth (dms)", "12.3036", 12.51),
        ("azimuth (dms)", "-12.3", -12.5),
    ],
)
def test_angles_as_surveyors_write_them(read, title, cell, degrees):
    network = read(f"from,to,{title}\nA,T,{cell}\nB,T,0\n")
    assert np.degrees(network.azimuth) == pytest.approx([degrees, 0])


def test_latitudes_and_longitudes_with_their_hemispheres(read):
    network = read(RANGES, "id,lat,lon\nA,33°52'12\"S,W 70 30\nB,1.5N,2\n")
    np.testing.assert_allclose(network.known[:2], [(-33.87, -70.5), (1.5, 2)])


def bearing(k):
    return np.degrees(np.arctan2(3 - ANCHORS[k][0], 4 - ANCHORS[k][1]))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("animal,easting,northing,azimuth", "T,{x},{y},{bearing}"),
        ("from,animal,easting,northing,azimuth", "Ann,T,{x},{y},{bearing}"),
        ("from,animal,easting,northing,range", "T,{k},{x},{y},{d}"),
    ],
)
def test_the_observers_place_on_the_row(cli, header, row):
    def fill(k, d):
        return row.format(k=k, d=d, x=ANCHORS[k][0], y=ANCHORS[k][1], bearing=bearing(k))

    options = "--angles compass --columns to=animal,x=easting,y=northing"
    result = cli(f"locate m.csv {options}", m_csv="Field book\n" + table(header, fill))
    assert at(result) == pytest.approx((3, 4), abs=1e-6)
    assert [row["status"] for row in result.rows].count("anchor") == 4


def test_unused_columns_are_named_in_one_finding(cli):
    text = table("from,to,range,azimut,Note,empty", lambda k, d: f"{k},T,{d},1,ok,")
    nodes = NODES.replace("\n", ",2,anchor\n").replace("y,2,anchor", "y,height,status")
    said = cli(LOCATE, m_csv=text, n_csv=nodes).stderr.splitlines()
    assert [line for line in said if "not used" in line] == [
        "Columns that were not used: 'azimut' (did you mean 'azimuth'?), 'Note' in m.csv; "
        "'height' (did you mean 'z'?) in n.csv."
    ]
    assert "not used" not in cli(LOCATE, m_csv=RANGES, n_csv=NODES).stderr


@pytest.mark.parametrize(
    "nodes",
    [
        NODES + "Total,20,20\n",
        NODES + "Sum:,20,\nAverage,5,5\n",
        f"```csv\n{NODES}```\n",
        "id,x,y\n,(cm),m\nA,0,0\nB,1000,0\nC,0,10\nD,1000,10\n",
    ],
)
def test_rows_that_are_no_nodes(read, nodes):
    network = read(RANGES + f"Total,,{sum(DISTANCES.values()):.1f}\n", nodes)
    assert network.ids == [*ANCHORS, "T"]
    np.testing.assert_allclose(network.known[:4], list(ANCHORS.values()))


def test_a_node_may_be_called_total(read):
    assert "Total" in read(RANGES, NODES + "Total,7,31\n").anchors


def test_a_workbook_is_read_from_its_first_visible_sheet(tmp_path):
    book = openpyxl.Workbook()
    hidden, shown = book.active, book.create_sheet()
    for sheet, place in ((hidden, 1), (shown, 9)):
        sheet.append(["id", "x", "y"])
        sheet.append(["A", place, place])
    hidden.sheet_state = "hidden"
    chart = BarChart()
    chart.add_data(Reference(shown, 2, 1, 3, 2))
    book.create_chartsheet(index=0).add_chart(chart)
    book.save(tmp_path / "n.xlsx")
    assert read_places(tmp_path / "n.xlsx").coordinates.tolist() == [[9, 9]]


def test_the_solver_takes_options_as_in_a_scenario(cli):
    for spec in ("{ml: {loss: huber}}", "ml: {loss: huber}"):
        result = cli([*LOCATE.split(), "--solver", spec], m_csv=RANGES, n_csv=NODES)
        assert at(result) == pytest.approx((3, 4), abs=1e-6)
    assert "'loss'?" in cli([*LOCATE.split(), "--solver", "ml: {los: huber}"], 2).stderr
    assert "--loss says" in cli([*LOCATE.split(), "--solver", spec, "--loss", "cauchy"], 2).stderr


def test_data_frames_masks_and_named_surfaces_in_python():
    frame = pd.DataFrame({"Y": [0, 0, 10, 10], "X": [0, 10, 0, 10], "id": list(ANCHORS)})
    links = pd.DataFrame({"from": list(ANCHORS), "to": "T"})
    ranges = np.ma.masked_greater([*list(DISTANCES.values())[:3], 9.4], 9)
    for anchors in (frame, frame.set_index("id")):
        network = locmds.Network(anchors, links, range=ranges)
        assert {k: tuple(xy) for k, xy in network.anchors.items()} == ANCHORS
        assert np.isnan(network.range).tolist() == [False, False, False, True]
    assert locmds.Locator(list(ANCHORS.values())).fix(ranges).position == pytest.approx((3, 4))
    geographic = frame.rename(columns={"X": "lat", "Y": "lon"})
    assert locmds.Network(geographic, links, range=ranges).geographic
    on = {"anchors": {"A": (10, 0, 0)}, "links": [("A", "T")], "range": [1]}
    assert locmds.Network(**on, surface="sphere:10").surface == locmds.Sphere(10)
    with pytest.raises(locmds.InputError, match="read_surface"):
        locmds.Network(**on, surface="hills.tif")
    with pytest.raises(locmds.InputError, match="read_network"):
        locmds.locate("m.csv")


MAST = "id,x,y,z\nr3,17,9,14\nr4,17,9,3\nr5,0,0,15\nr6,0,0,4\nr7,1,19,14\nr8,1,19,3\n"


def song(unit):
    """A plane wave of sound from 114 degrees round and 80 up."""
    at = np.array([line.split(",")[1:] for line in MAST.splitlines()[1:]], float)
    turn, up = np.radians([114, 80])
    toward = np.cos(up) * np.cos(turn), np.cos(up) * np.sin(turn), np.sin(up)
    delays = (at[0] - at) @ toward / 343
    return f"from,to,ref,tdoa{unit}\n" + "".join(
        f"bird,r{k},r3,{delay}\n" for k, delay in enumerate(delays, 3)
    )


def test_a_far_source_has_a_direction_and_no_distance(cli):
    result = cli(f"{LOCATE} --speed sound --tdoa-sigma 0.1", 1, m_csv=song(" (s)"), n_csv=MAST)
    assert "lies 114.0 degrees counter-clockwise from +x, and 80.0 degrees up" in result.stderr
    assert "would fit" not in result.stderr


def test_seconds_without_a_unit_are_recognised(cli):
    result = cli(LOCATE, m_csv=song(""), n_csv=MAST)
    assert result.rows[-1]["status"] == "inconsistent"
    assert "if the ranges were in seconds, of sound" in result.stderr

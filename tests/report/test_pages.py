"""What a report holds, read without a browser."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import locmds
from locmds.core.estimate import Estimate, Status
from locmds.plot.paths import Tag, TrackView
from locmds.plot.view import NetworkView, status_codes
from locmds.report.site import Solved, write_site_report
from locmds.report.track import write_track_report

NODES = "id,x,y\nA,0,0\nB,10,0\nC,0,10\n"
RANGES = "from,to,range\nA,T,5\nB,T,8.06\nC,T,6.71\n"


def body(path):
    return path.read_text("utf-8").partition("</head>\n<body>")[2]


def traces(path, chart="map"):
    text = re.split(rf'newPlot\(\s*"{chart}",\s*', body(path))[1]
    return json.JSONDecoder().raw_decode(text)[0]


def large(ids, times=None):
    """A result with three ambiguous rows."""
    count = len(ids)
    at, unknown = np.random.default_rng(0).uniform(0, 500, (count, 2)), np.full(count, np.nan)
    status = np.array([Status.AMBIGUOUS] * 3 + [Status.UNIQUE] * (count - 3), object)
    covariance, other = np.tile(0.01 * np.eye(2), (count, 1, 1)), at * np.nan
    estimate = Estimate(ids, at, covariance, status, other, unknown, unknown, times=times)
    network = locmds.Network({"A": (0, 0)}, [("A", "T")], range=[1.0])
    view = NetworkView(ids, at, covariance, status_codes(status), other)
    return Solved("large", network, estimate), view


def test_a_large_site_shows_a_sample_that_keeps_the_doubtful(tmp_path):
    write_site_report(path := tmp_path / "r.html", *large([f"N{k}" for k in range(100_000)]))
    shown = {trace["name"]: len(trace["x"]) for trace in traces(path)}
    assert path.stat().st_size < 15e6
    assert shown["ambiguous"] == 3
    assert f"sample: {shown['unique']:,} of the 99,997 unique" in body(path)


@pytest.mark.parametrize("tags", [1, 1000])
def test_a_large_track_shows_a_sample(tmp_path, tags):
    rows = np.arange(100_000)
    solved, view = large([f"T{k % tags}" for k in range(100_000)], times := rows // tags / 10)
    write_track_report(path := tmp_path / "r.html", solved, TrackView(view, times))
    assert path.stat().st_size < 15e6
    assert "sample: 10,000 of 100,000 positions" in body(path)


def test_the_slider_skips_a_night_without_readings(tmp_path):
    times = np.append(np.arange(50) / 2, 86_400 + np.arange(50) / 2)
    solved, view = large(["T"] * 100, 1.7e9 + times)
    write_track_report(path := tmp_path / "r.html", solved, TrackView(view, 1.7e9 + times))
    assert list(map(float, re.findall(r'"label":"([-\d.]+)"', body(path)))) == times.tolist()


def test_a_tag_is_neither_drawn_nor_replayed_across_a_gap():
    times = np.append(np.arange(20), 100 + np.arange(20.0))
    tag = Tag("T", 5 + np.arange(40), times)
    assert tag.thinned(1000).tolist() == [*range(5, 25), -1, *range(25, 45)]
    assert tag.thinned(30).tolist().count(-1) == 1
    asked = np.array([-1, 0, 3.5, 19.2, 50, 100, 119.2, 125])
    assert tag.rows_at(asked, patience=0.25).tolist() == [-1, 5, 8, 24, -1, 25, 44, -1]


def test_hovering_gives_latitude_and_longitude_and_the_epoch(cli, tmp_path):
    nodes = "id,lat,lon\nA,48,11\nB,48.001,11\nC,48,11.001\n"
    ranges = "epoch,from,to,range\nnoon,A,T,67\nnoon,B,T,67\nnoon,C,T,67\n"
    result = cli("locate m.csv --nodes n.csv --report r.html", m_csv=ranges, n_csv=nodes)
    row, said = result.rows[-1], str(traces(tmp_path / "r.html"))
    assert f"epoch noon<br>lat {float(row['lat']):.8f}, lon {float(row['lon']):.8f}" in said


def test_a_site_with_nothing_placed_gets_its_report(cli, tmp_path):
    cli("locate m.csv --nodes n.csv --report r.html", 1, m_csv=RANGES[:20], n_csv=NODES)
    assert "1 could not be placed" in body(tmp_path / "r.html")
    assert "sample" not in body(tmp_path / "r.html")


@pytest.mark.parametrize(("name", "cause"), [("m.csv", "already an input"), ("r.pdf", ".html")])
def test_a_bad_name_is_refused_before_the_work(cli, name, cause):
    result = cli(f"locate m.csv --nodes n.csv --report {name}", 2, m_csv=RANGES, n_csv=NODES)
    assert cause in result.stderr
    assert not result.stdout


def test_only_a_report_needs_plotly_and_it_needs_no_matplotlib():
    code = (
        """import sys, locmds.cli.job, locmds.study.figures; assert "plotly" not in sys.modules"""
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    code = """import sys, locmds.report.track; assert "matplotlib" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)

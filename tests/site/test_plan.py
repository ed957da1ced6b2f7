"""A plan is judged by locating simulated tags."""

import numpy as np
import pandas as pd
import pytest
import shapely
from networks import ROOT, scenario

import locmds
from locmds.io.scenarios import read_site
from locmds.plot.plan import plot_plan
from locmds.site.planning import plan

OFFICE_WALLS = [
    *([[x, 6], [x + 5, 6]] for x in (5, 11, 17, 23)),
    *([[x, 0], [x, 6]] for x in (6, 12, 18, 24)),
    *([[0, 6], [4, 6]], [[0, 8], [14, 8]], [[15, 8], [29, 8]], [[16, 8], [16, 14]]),
]
RACKS = [[[10, y], [50, y]] for y in (8, 15, 22)]
FLOOR_PLAN = ROOT / "scenarios/office.wkt"


def office(measurements, links=None, **region):
    return {
        "region": {"box": [30, 14, 2.8], "walls": OFFICE_WALLS} | region,
        "anchors": {"at": [[0.3, 0.3, 2.6], [29.7, 0.3, 2.6], [29.7, 13.7, 2.6], [0.3, 13.7, 2.6]]},
        "sources": {"count": 1, "z": 1.2, "known_height": True},
        "links": links,
        "measurements": measurements,
    }


def located(site, anchors, trials=500, **keys):
    """The summary of a study of one tag among these anchors."""
    study = locmds.run(site | {"anchors": {"at": anchors}, "trials": trials} | keys, workers=1)
    return {name: column[0] for name, column in study.summary.items()}


def test_planned_error_at_the_centre_of_a_square_is_sigma():
    assert plan(read_site(scenario())).errors["horizontal"].min() == pytest.approx(0.1, rel=1e-3)


def test_a_wall_that_adds_a_centimetre_costs_about_a_centimetre():
    def errors(sigma, bias):
        site = office({"range": {"sigma": sigma, "blocked": {"bias": bias}}}, {"radius": 25})
        return plan(read_site(site)).errors["horizontal"]

    assert np.isfinite(errors(0.1, 0.01)).mean() > 0.99
    assert 0 < np.nanmedian(errors(0.1, 0.01) - errors(0.1, 0)) < 0.01
    assert 0.003 < np.nanmedian(errors(1e-4, 0.01)) < 0.02


@pytest.mark.parametrize(
    ("measurements", "walls"),
    [
        ({"range": {"sigma": 0.05, "blocked": {"bias": [0.1, 0.4]}}}, {}),
        ({"range": {"sigma": 0.05}}, {"wall_delay": [0, 0.3]}),
        ({"tdoa": {"sigma": 0.05}}, {"wall_delay": 0.1}),
        ({"rss": {"sigma_db": 0.3}}, {"wall_loss_db": 0.3}),
        ({"aoa": {"sigma_deg": 1}, "tdoa": {"sigma": 0.3}}, {}),
    ],
    ids=["blocked", "delays", "tdoa", "rss", "angles"],
)
def test_simulated_tags_have_the_planned_error(measurements, walls):
    site = office(measurements, **walls)
    found = plan(read_site(site), add=2)
    tags = located(site, found.anchors, solvers=[{"ml": {"loss": "squared"}}])
    assert tags["rmse"] == pytest.approx(
        np.sqrt(np.mean(found.errors["horizontal"] ** 2)), rel=0.12
    )


@pytest.mark.parametrize(
    ("kind", "anchors", "radius"),
    [
        ("range", [[0, 0], [30, 0], [30, 14], [0, 14]], 25),
        ("tdoa", [[8, 3], [22, 3], [15, 11]], None),
        ("tdoa", [[0, 7], [10, 7], [20, 7], [30, 7]], None),
    ],
)
def test_tags_are_ambiguous_as_often_as_planned(kind, anchors, radius):
    site = scenario(
        region={"box": [30, 14]},
        anchors={"at": anchors},
        sources={"count": 1},
        links={"radius": radius},
        measurements={kind: {"sigma": 0.01}},
    )
    share = plan(read_site(site)).ambiguous.mean()
    assert share > 0.1
    assert located(site, anchors)["ambiguous"] == pytest.approx(share, abs=0.06)


def test_new_anchors_go_on_walls_at_the_height_of_the_others_and_cover_the_aisles():
    corners = [[0.5, 0.5, 6], [59.5, 0.5, 6], [59.5, 29.5, 6], [0.5, 29.5, 6]]
    site = {
        "region": {"box": [60, 30, 8], "walls": RACKS},
        "anchors": {"at": corners},
        "sources": {"count": 1, "z": 1.5, "known_height": True},
        "links": {"radius": 40, "through_walls": False},
        "measurements": {"range": {"sigma": 0.1}},
    }
    anchors = plan(read_site(site), add=10).anchors
    walls = shapely.MultiLineString([shapely.box(0, 0, 60, 30).exterior.coords, *RACKS])
    gaps = shapely.distance(walls, shapely.points(anchors[4:, :2]))
    assert gaps == pytest.approx(0.05, abs=0.006) and (anchors[:, 2] == 6).all()
    before, after = located(site, corners), located(site, anchors)
    assert before["unplaced"] + before["ambiguous"] > 0.5
    assert after["unplaced"] + after["ambiguous"] < 0.05 and after["p95"] < 0.5


def test_suggested_anchors_locate_tags_better_than_random_or_evenly_spread_ones():
    room = shapely.Polygon([[0, 0], [14, 0], [14, 5], [5, 5], [5, 12], [0, 12]])
    site = scenario(
        region={"polygon": room}, anchors=None, sources={"count": 1}, links={"through_walls": False}
    )

    def error(anchors):
        tags = located(site, anchors, 200)
        return np.inf if tags["unplaced"] + tags["ambiguous"] > 0.02 else tags["rmse"]

    along = np.vstack([np.arange(5) / 5, np.random.default_rng(0).random((8, 5))])
    rim = room.buffer(-0.05).exterior
    others = [shapely.get_coordinates(rim.interpolate(row, normalized=True)) for row in along]
    assert error(plan(read_site(site), add=5).anchors) < min(map(error, others))


def test_no_anchor_goes_inside_a_wall_that_is_drawn_as_two_lines():
    hollow = [[[5, 2], [5.3, 2], [5.3, 8], [5, 8], [5, 2]]]
    site = scenario(region={"box": [10, 10], "walls": hollow}, anchors=None)
    x, y = plan(read_site(site), add=9).anchors.T
    assert not shapely.intersects_xy(shapely.Polygon(hollow[0]), x, y).any()


def test_a_floor_plan_with_no_anchors_and_then_with_its_own_nodes(cli, tmp_path):
    site = ["plan", str(FLOOR_PLAN), "--tdoa-sigma", "0.1"]
    first = cli([*site, "--add", "5", "--anchor-height", "2.5", "--out", "first"])
    assert "No fix over 0.0%" in first.stdout and "walls that add 0.1 m" in first.stderr
    again = [*site, "--nodes", "first/nodes.csv", "--add", "1"]
    assert "already an input" in cli([*again, "--out", "first", "--overwrite"], status=2).stderr
    cli([*again, "--mount", "s.csv", "--out", "next"], s_csv="id,x,y\na,8,9\nb,300,0\n")
    nodes = pd.read_csv(tmp_path / "next/nodes.csv", index_col="id")
    assert nodes.index.tolist() == [f"new{k}" for k in range(1, 7)]
    assert nodes.loc["new6"].tolist()[2] == 2.5 and nodes.loc["new6", "x"] in (8, 300)
    assert (pd.read_csv(tmp_path / "next/map.csv")["anchors"] == 6).all()


def test_a_swept_scenario_without_sources_is_planned(cli):
    text = (
        "region: {box: [9, 9]}\nanchors: {count: 4, layout: corners}\nmeasurements: {range: {}}\n"
        "sweep: {measurements.range.sigma: [0.2, 1]}\n"
    )
    assert "median 0.2" in cli("plan s.yaml --out plan", s_yaml=text).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--nodes far.csv", "office.wkt: the plan is far from the anchors"),
        ("--nodes degrees.csv", "degrees.csv: plan needs rows"),
        ("--tag-height 1", "--anchor-height"),
        ("--mount roof", "walls, ceiling or a file"),
        ("--mount far.csv --add 3", "only 2 spots"),
    ],
)
def test_options_that_make_no_sense_are_refused(cli, options, cause):
    files = {"far_csv": "id,x,y\nA,900,0\nB,910,5\n", "degrees_csv": "id,lat,lon\nA,48,11\n"}
    command = ["plan", str(FLOOR_PLAN), "--out", "plan", *options.split()]
    assert cause in cli(command, status=2, **files).stderr


def test_the_figure_names_anchors_as_they_are_written_and_has_a_key_for_no_fix():
    anchors = {"0010": [0, 0], "$a^$": [10, 0], "_1e3": [5, 3]}
    found = plan(read_site(scenario(anchors={"at": anchors}, links={"radius": 7})), add=1)
    figure = plot_plan(
        found.points,
        found.errors,
        found.ambiguous,
        found.ids,
        found.anchors,
        3,
        found.site.walls.lines,
    )
    assert [text.get_text() for text in figure.axes[0].texts] == [*anchors, "new1"]
    assert "no fix" in [text.get_text() for text in figure.legends[0].texts]

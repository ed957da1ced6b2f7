import numpy as np
import pytest
import shapely
from click.testing import CliRunner
from scipy.stats import chi2
from sites import HALL

import locmds
from locmds.cli.main import main
from locmds.core.walls import Walls

WALLS = [[(4.5, -2), (4.5, 11)], [(9.5, -2), (9.5, 11)], [(4.5, 4.2), (9.5, 4.2)]]
DELAYS, LOSSES = np.array([0.3, 0.8, 0.5]), np.array([4.0, 10.0, 7.0])


def office(tags=150):
    """Its links, their lengths, and which walls each crosses according to shapely."""
    rng = np.random.default_rng(3)
    truth = rng.uniform((1, 1), (13, 9), (tags, 2))
    ends = np.array([(anchor, tag) for tag in truth for anchor in HALL])
    crossed = shapely.intersects(shapely.linestrings(ends)[:, None], shapely.linestrings(WALLS))
    links = [(f"A{a}", f"T{t}") for t in range(tags) for a in range(len(HALL))]
    site = {"anchors": {f"A{a}": at for a, at in enumerate(HALL)}, "links": links}
    return site, truth, np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1), crossed, rng


def misses(found, truth):
    return found.positions[[found.ids.index(f"T{t}") for t in range(len(truth))]] - truth


def test_crossings_agree_with_shapely():
    rng = np.random.default_rng(0)
    lines, points = rng.uniform(0, 10, (40, 2, 2)), rng.uniform(0, 10, (30, 2))
    links = np.argwhere(np.tri(30, k=-1))
    _, link, wall = Walls.of(list(lines)).crossings(links, points[None])
    met = shapely.intersects(
        shapely.linestrings(points[links])[:, None], shapely.linestrings(lines)
    )
    assert sorted(zip(link, wall, strict=True)) == list(zip(*np.nonzero(met), strict=True))


def test_each_walls_delay_is_found_and_taken_out():
    site, truth, lengths, crossed, rng = office()
    ranges = rng.normal(lengths + crossed @ DELAYS, 0.05)
    found = locmds.locate(locmds.Network(**site, range=ranges, walls=WALLS))
    assert found.walls["effect"] == pytest.approx(DELAYS, abs=0.04)
    assert (np.abs(found.walls["effect"] - DELAYS) < 4 * found.walls["sd_effect"]).all()
    assert found.walls["crossings"] == pytest.approx(crossed.sum(axis=0), rel=0.05)
    assert abs(found.noise.get("range offset", 0)) < 0.05
    without = locmds.locate(locmds.Network(**site, range=ranges))
    errors = [np.median(np.linalg.norm(misses(e, truth), axis=1)) for e in (found, without)]
    assert errors[0] < 0.05 < errors[1] / 2


def test_each_walls_loss_is_in_decibels():
    site, _, lengths, crossed, rng = office()
    rss = rng.normal(-45 - 25 * np.log10(lengths) - crossed @ LOSSES, 0.5)
    network = locmds.Network(**site, rss=rss, rss_p0=-45, rss_exponent=2.5, walls=WALLS)
    assert locmds.locate(network).walls["effect"] == pytest.approx(LOSSES, abs=1.5)


def test_walls_that_nobody_drew_still_reach_the_ellipses():
    site, truth, lengths, crossed, rng = office()
    ranges = rng.normal(lengths + crossed @ DELAYS, 0.05)
    found = locmds.locate(locmds.Network(**site, range=ranges, range_sigma=0.05))
    gaps, covariance = misses(found, truth), found.covariance[len(HALL) :]
    squares = np.vecdot(gaps, np.linalg.solve(covariance, gaps[..., None])[..., 0])
    assert np.mean(squares < chi2.ppf(0.95, 2)) > 0.85


def test_the_command_takes_a_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site, _, lengths, crossed, rng = office(60)
    ranges = rng.normal(lengths + crossed @ DELAYS, 0.001)
    rows = (f"{a},{t},{r}\n" for (a, t), r in zip(site["links"], ranges, strict=True))
    (tmp_path / "m.csv").write_text("from,to,range\n" + "".join(rows))
    nodes = (f"{name},{x},{y}\n" for name, (x, y) in site["anchors"].items())
    (tmp_path / "n.csv").write_text("id,x,y\n" + "".join(nodes))
    (tmp_path / "plan.wkt").write_text(shapely.MultiLineString(WALLS).wkt)
    said = CliRunner().invoke(main, "locate m.csv --nodes n.csv --walls plan.wkt").stderr
    assert "wall 0 0.30 m" in said
    assert "wall 1 0.80 m" in said

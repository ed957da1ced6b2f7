"""Figures stay readable, and say what they show."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy.spatial.distance import pdist, squareform
from scipy.stats import chi2

import locmds
from locmds.core.estimate import Status
from locmds.plot.embedding import plot_map
from locmds.plot.network import plot_network
from locmds.plot.paths import TrackView
from locmds.plot.plan import plot_plan
from locmds.plot.track import plot_track
from locmds.plot.view import NetworkView, outlines
from locmds.plot.words import setting
from locmds.simulation.track_scores import Paths, compare


def view(at, sd=0.01, status=Status.UNIQUE, **more):
    covariance, codes = np.tile(sd**2 * np.eye(2), (len(at), 1, 1)), np.full(len(at), status.code)
    ids = [f"node {k}" for k in range(len(at))]
    return NetworkView(ids, at, covariance, codes, more.pop("other", at * np.nan), **more)


def test_an_outline_holds_95_percent():
    covariance = np.array([[4.0, -1.5], [-1.5, 1.0]])
    [away] = outlines(np.array([[3.0, 7.0]]), covariance[None]) - [3, 7]
    squares = np.einsum("na,ab,nb->n", away, np.linalg.inv(covariance), away)
    assert squares == pytest.approx(chi2.ppf(0.95, 2))


def test_only_a_crowded_site_has_its_ellipses_sampled():
    at = np.random.default_rng(0).uniform(0, 30, (200, 2))
    assert view(at, sd=0.05).ellipses([0, 1])[1] == "95 % ellipse"
    shapes, label = view(at, sd=1.0).ellipses([0, 1])
    discs = shapely.polygons(shapes)
    assert label == f"95 % ellipse ({len(shapes)} of 200)"
    assert len(shapes) > 10
    assert shapely.area(discs).sum() < 1.2 * shapely.union_all(discs).area


def test_no_wall_strikes_through_a_label():
    """The nodes are on a wall, and the last is where hatching leaves no free place."""
    walls = [np.array([[0, 5], [20, 5.0]])]
    walls += [np.array([[x, 0], [x, 10]]) for x in np.arange(14, 22, 0.1)]
    figure = plot_network(view(np.array([[2, 5], [8, 5], [18, 5.0]]), barriers=walls), "")
    figure.draw_without_rendering()
    [axes] = figure.axes
    lines = shapely.MultiLineString([axes.transData.transform(wall) for wall in walls])
    boxes = [shapely.box(*super(type(t), t).get_window_extent().extents) for t in axes.texts]
    assert shapely.intersects(lines, boxes).tolist() == [False, False, True]
    assert [text.get_bbox_patch() is not None for text in axes.texts] == [False, False, True]


def test_a_plan_has_no_stripe_where_points_were_moved_off_a_wall():
    points = np.stack(np.meshgrid(np.arange(6.0), np.arange(4.0)), axis=2).reshape(-1, 2)
    points[[2, 8]] += 1e-3
    errors, outline = {"horizontal": 1 + points[:, 0]}, np.array([[0, 0], [5, 3]])
    figure = plot_plan(points, errors, np.zeros(24, bool), [], np.empty((0, 2)), 0, [outline])
    shaded = figure.axes[0].collections[1].get_array()
    assert shaded.filled(np.nan) == pytest.approx(errors["horizontal"].reshape(4, 6))


def test_a_track_has_a_path_and_an_error_curve_for_each_tag():
    ids, times = ["_a", "b"] * 10, 50 + np.arange(20.0) // 2
    true = np.column_stack([times, [0, 5] * 10])
    found = true + [(0, 0.1), (0.3, 0.4)] * 10
    comparison = compare(Paths(ids, times, found), Paths(ids, times, true), ["A"], reflection=True)
    figure = plot_track(TrackView(replace(view(found), ids=ids), times, comparison), "")
    plan, below = figure.axes
    paths = {line.get_label().strip(): line.get_xydata() for line in plan.lines}
    assert np.array([paths["_a"], paths["b"]]) == pytest.approx(np.array([found[::2], found[1::2]]))
    assert np.isfinite(paths["true path"]).all(axis=1).sum() == 20
    for line, error in zip(below.lines, (0.1, 0.5), strict=False):
        assert line.get_xydata() == pytest.approx(np.array([(time, error) for time in range(10)]))
    assert " _a" in [text.get_text() for text in figure.legends[0].texts]


def test_a_wrong_anchor_has_an_arrow():
    at, other = np.array([[0, 0], [9, 4.0]]), np.array([[np.nan, np.nan], [4, 9]])
    [axes] = plot_network(view(at, status=Status.ANCHOR, other=other), "").axes
    [arrow] = [text for text in axes.texts if not text.get_text()]
    assert [*arrow.xyann, *arrow.xy] == [9, 4, 4, 9]


@pytest.mark.parametrize(("count", "whole"), [(40, "variance"), (1001, "net variance")])
def test_classical_axes_have_their_shares_of_the_variance(count, whole):
    points = np.random.default_rng(0).normal(size=(count, 4)) * [5, 3, 2, 1]
    variances = np.linalg.eigvalsh(np.cov(points.T))[::-1]  # as principal components
    [axes] = plot_map(locmds.embed(squareform(pdist(points)), method="classical"), named=()).axes
    assert [axes.get_xlabel(), axes.get_ylabel()] == [
        f"axis {k + 1} ({100 * variances[k] / variances.sum():.1f} % of the {whole})"
        for k in (0, 1)
    ]


def test_a_sweep_point_is_put_in_words():
    values = {"measurements.range.sigma": 0.5, "assume.walls": True, "assume.aoa.sigma_deg": 2}
    assert setting(values, metric=True) == (
        "range noise \N{GREEK SMALL LETTER SIGMA}: 0.5 m, floor plan known: yes, "
        "assumed angle sigma: 2 degrees"
    )


def test_a_script_that_the_font_lacks_gets_one_note(cli):
    nodes, ranges = (
        "id,x,y\n北,0,0\n南,10,0\nक,0,10\n",
        "from,to,range\n北,T,5\n南,T,8.06\nक,T,6.7\n",
    )
    with warnings.catch_warnings(action="error", category=UserWarning):
        result = cli("locate m.csv --nodes n.csv --plot p.pdf", m_csv=ranges, n_csv=nodes)
    [note] = [line for line in result.stderr.splitlines() if "font" in line]
    assert "北" in note

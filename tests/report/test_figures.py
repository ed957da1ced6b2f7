"""Figures stay readable, and say what they show."""

import warnings

import numpy as np
import pytest
import shapely
from scipy.spatial.distance import pdist, squareform
from scipy.stats import chi2

import locmds
from locmds.core.estimate import Status
from locmds.plot.embedding import plot_map
from locmds.plot.network import plot_network
from locmds.plot.view import NetworkView, outlines
from locmds.plot.words import setting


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

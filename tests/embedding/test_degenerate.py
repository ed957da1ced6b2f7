"""Maps that would look fine by their stress, and input with holes in it."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

import locmds


def rankings():
    """Each of 30 judges ranks 10 items. No distance joins two judges or two items."""
    rng = np.random.default_rng(0)
    ranks = cdist(rng.normal(size=(30, 4)), rng.normal(size=(10, 4))).argsort().argsort() + 1
    return [(f"judge {i}", f"item {j}", float(rank)) for (i, j), rank in np.ndenumerate(ranks)]


def two_clusters():
    points = np.random.default_rng(0).normal(size=(20, 5))
    points[:10] += 20
    return pdist(points)


@pytest.mark.parametrize("data", [rankings, two_clusters])
def test_a_nonmetric_map_does_not_collapse(data):
    found = locmds.embed(data(), method="nonmetric", starts=4)
    apart = squareform(pdist(found.positions)) + np.diag([np.inf] * len(found.labels))
    assert np.median(apart.min(axis=1)) > 0.005 * pdist(found.positions).max()
    assert any("This is the metric map" in finding for finding in found.findings)


def test_dimensions_are_not_called_enough_where_they_fit_badly():
    found = locmds.embed(rankings(), starts=4)
    assert found.stress > 0.2
    assert not any("enough" in finding for finding in found.findings)


def test_what_a_mask_hides_is_a_gap():
    points = np.random.default_rng(1).normal(size=(6, 2))
    spoilt = np.ma.masked_greater(np.vstack([points[:5], [[99, 99]]]), 50)
    moved = locmds.procrustes(points + 3, spoilt).apply(points + 3)
    np.testing.assert_allclose(moved, points, atol=1e-12)
    found = locmds.embed(pdist(points))
    row = np.ma.masked_greater([*cdist([[0, 0]], points)[0, :5], 99], 50)
    np.testing.assert_allclose(found.place(row), found.place(row.filled(np.nan)))
    weights = np.ma.masked_greater(squareform([99.0] + [1] * 14), 50)
    assert locmds.embed([50, *pdist(points)[1:]], weights=weights).stress < 1e-6
    with pytest.raises(locmds.InputError, match="row 5"):
        locmds.embed(spoilt, metric="euclidean")


def test_procrustes_needs_a_point_in_common():
    with pytest.raises(locmds.InputError, match="no point is finite"):
        locmds.procrustes(np.full((3, 2), np.nan), np.eye(3, 2))

import numpy as np
import pandas as pd
import pytest
from networks import measure, numerical_jacobian, points
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.manifold import MDS as PeerMDS
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import locmds
from locmds.estimators import MDS
from locmds.mds.nonmetric import Ordinal
from locmds.mds.pairs import Pairs
from locmds.plot.embedding import plot_map

RNG = np.random.default_rng


def noisy(n, dim=2, noise=0.1):
    rng = RNG(n)
    return squareform(np.abs(rng.normal(pdist(rng.normal(size=(n, dim))), noise)))


def centred(matrix):
    centring = np.eye(len(matrix)) - 1 / len(matrix)
    return -0.5 * centring @ matrix**2 @ centring


@pytest.mark.parametrize(
    ("n", "dim", "noise"), [(30, 2, 0.3), (400, 2, 0.3), (400, 10, 0), (300, 50, 2)]
)
def test_classical_matches_the_whole_eigendecomposition(n, dim, noise):
    matrix = noisy(n, dim, noise)
    inner, found = centred(matrix), locmds.embed(matrix, 3, "classical")
    values, vectors = np.linalg.eigh(inner)
    assert found.eigenvalues == pytest.approx(values[:-4:-1], rel=1e-9)
    assert pdist(found.positions) == pytest.approx(
        pdist(vectors[:, -3:] * values[-3:] ** 0.5), abs=1e-4
    )
    rest = inner - found.positions @ found.positions.T
    assert found.strain == pytest.approx(np.linalg.norm(rest) / np.linalg.norm(inner))
    assert found.goodness_of_fit[0] == pytest.approx(values[-3:].sum() / np.abs(values).sum())
    assert any("not Euclidean" in finding for finding in found.findings) == (noise > 0)


def test_classical_finds_an_axis_that_two_points_alone_span():
    cloud = np.pad(RNG(0).normal(size=(600, 2)), ((0, 0), (0, 1)))
    cloud[1:3] = [[0, 0, 30], [0, 0, -30]]
    assert locmds.embed(cdist(cloud, cloud), 2, "classical").eigenvalues[0] == pytest.approx(1800)


def test_corrections_match_their_closed_forms():
    matrix, n = noisy(15, noise=0.4), 15
    blocks = np.block(
        [[np.zeros((n, n)), 2 * centred(matrix)], [-np.eye(n), -4 * centred(matrix**0.5)]]
    )
    constants = {
        "cailliez": np.linalg.eigvals(blocks).real.max(),
        "lingoes": -np.linalg.eigvalsh(centred(matrix))[0],
    }
    for correction, constant in constants.items():
        found = locmds.embed(matrix, method="classical", correction=correction)
        assert found.constant == pytest.approx(constant)
        assert found.spectrum[-1] > -1e-9


@pytest.mark.parametrize("n", [25, 300])
def test_smacof_is_at_least_as_good_as_scikit_learn(n):
    matrix = noisy(n, 4)
    peer = PeerMDS(init="classical_mds", metric="precomputed").fit_transform(matrix)
    found, values = locmds.embed(matrix), squareform(matrix)
    assert found.raw_stress == pytest.approx(((pdist(found.positions) - values) ** 2).sum())
    assert found.raw_stress <= ((pdist(peer) - values) ** 2).sum()
    assert np.array_equal(found.positions, locmds.embed(matrix).positions)


def test_weights_power_and_pins_end_where_the_gradient_vanishes():
    matrix, weights = noisy(12), RNG(0).uniform(0.1, 3, 66)
    found = locmds.embed(matrix, weights=weights, power=0.5, pinned={0: (5, 5), 1: (6, 5)})

    def stress(x):
        return [weights @ (pdist(x.reshape(-1, 2)) - squareform(matrix) ** 0.5) ** 2] * np.ones(1)

    assert found.positions[:2].tolist() == [[5, 5], [6, 5]]
    assert numerical_jacobian(stress, found.positions.ravel())[0, 4:] == pytest.approx(0, abs=1e-4)


def test_a_curve_known_only_between_neighbours():
    curve = np.column_stack([np.arange(20), np.sin(np.arange(20))])
    matrix = cdist(curve, curve)
    matrix[matrix > 5.2] = np.nan
    found = locmds.embed(matrix).positions
    assert locmds.procrustes(found, curve).apply(found) == pytest.approx(curve, abs=1e-5)


def test_nearly_collinear_points_lie_on_a_line():
    found = locmds.embed([87, 175, 264, 87, 175, 87])
    assert np.abs(np.diff(found.positions, axis=0)) == pytest.approx(
        np.array([[87.75, 0], [87.5, 0], [87.75, 0]]), abs=1e-6
    )
    assert any("One dimension is enough" in finding for finding in found.findings)
    assert any("0 to 3 is 264, but only 262" in finding for finding in found.findings)


def test_stress_is_that_of_the_returned_coordinates_after_one_step():
    values = squareform(noisy(9))
    found = locmds.embed(values, start=RNG(0).random((9, 2)), max_steps=1)
    assert found.stress == pytest.approx(
        np.linalg.norm(pdist(found.positions) - values) / np.linalg.norm(values)
    )


@pytest.mark.parametrize("rank_images", [False, True])
def test_nonmetric_undoes_a_monotone_distortion(rank_images):
    truth = points(2, 40)
    found = locmds.embed(np.exp(pdist(truth) / 3), method="nonmetric", rank_images=rank_images)
    fitted = locmds.procrustes(found.positions, truth, scale=True).apply(found.positions)
    assert fitted == pytest.approx(truth, abs=0.1)
    assert (np.diff(found.monotone[1]) >= 0).all()


def test_stress_one_under_weak_and_strong_ties():
    values = np.ceil(2 * squareform(noisy(15, 4)))
    weak, strong = (locmds.embed(values, method="nonmetric", ties=t) for t in ("weak", "strong"))
    d = pdist(weak.positions)
    d = d[np.lexsort((d, values))]
    assert weak.stress == pytest.approx(
        np.linalg.norm(d - isotonic_regression(d).x) / np.linalg.norm(d)
    )
    d, (_, level, count) = (
        pdist(strong.positions),
        np.unique(values, return_inverse=True, return_counts=True),
    )
    fit = isotonic_regression(np.bincount(level, d) / count, weights=count).x[level]
    assert strong.stress == pytest.approx(np.linalg.norm(d - fit) / np.linalg.norm(d))


@pytest.mark.parametrize("ties", ["weak", "strong"])
@pytest.mark.parametrize("rank_images", [False, True])
def test_ordinal_gradient(ties, rank_images):
    pairs = Pairs.from_matrix(np.ceil(3 * noisy(8)), RNG(0).uniform(1, 2, (8, 8)))
    order, x, first = Ordinal(pairs, ties, rank_images), RNG(1).random(16), np.zeros(1, int)
    expected = numerical_jacobian(lambda x: order.stress(first, x.reshape(1, 8, 2))[0], x)[0]
    assert 2 * order.stress(first, x.reshape(1, 8, 2))[1].ravel() == pytest.approx(
        expected, abs=1e-4
    )


def test_nonmetric_network_solver_trusts_only_the_order():
    truth = points(2, 30)
    network = measure(truth, links=np.stack(np.triu_indices(34, 1), axis=1))
    network.range = np.log1p(network.range)
    assert locmds.locate(network, "nonmetric_mds").positions == pytest.approx(truth, abs=0.15)


@pytest.mark.parametrize("method", ["classical", "smacof", "nonmetric"])
def test_new_points_land_at_their_distances(method):
    old, new = points(2, 40), RNG(5).uniform(2, 8, (6, 2))
    found, wanted = locmds.embed(pdist(old), method=method), cdist(new, old)
    given = wanted.copy()
    given[0, 5:], given[1, 2:] = np.nan, np.nan
    placed = found.place(given)
    assert np.isnan(placed[1]).all()
    assert np.delete(cdist(placed, found.positions) - wanted, 1, 0) == pytest.approx(0, abs=1e-5)


SQUARE = np.array([[0, 3, 4, 5], [3, 0, 5, 4], [4, 5, 0, 3], [5, 4, 3, 0]], float)
FORMS = {
    "condensed": squareform(SQUARE),
    "zeros above": np.tril(SQUARE),
    "ragged": [[3], [4, 5], [5, 4, 3]],
    "float32": SQUARE.astype("float32"),
    "frame": pd.DataFrame(SQUARE, list("abcd"), list("abcd"))[list("dabc")],
    "pairs": [("abcd"[i], "abcd"[j], SQUARE[i, j]) for i in range(4) for j in range(i + 1, 4)],
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_input(form):
    found = locmds.embed(FORMS[form])
    assert pdist(found.positions) == pytest.approx(squareform(SQUARE))
    assert found.labels == (list("abcd") if form in ("frame", "pairs") else [0, 1, 2, 3])


def test_gower_on_mixed_columns_with_gaps():
    table = pd.DataFrame({"size": [0, 5, 10], "kind": ["a", "a", "b"], "age": [1, None, 3]})
    assert squareform(locmds.embed(table, metric="gower").data.matrix) == pytest.approx(
        [0.25, 1, 0.75]
    )


def test_asymmetry_and_separate_groups_are_said():
    matrix = np.full((6, 6), np.nan)
    matrix[:3, :3] = matrix[3:, 3:] = SQUARE[:3, :3]
    matrix[0, 1] = 3.2
    with pytest.warns(UserWarning, match="2 groups have no distance"):
        found = locmds.embed(matrix)
    assert pdist(found.positions[:3]) == pytest.approx([3.1, 4, 5])
    assert "0 and 1: 3.2 and 3" in found.findings[0]


def test_too_large_a_matrix_is_refused_with_its_size():
    with pytest.raises(locmds.InputError, match=r"32,000\.0 GB"):
        locmds.embed(np.broadcast_to(1.0, (2_000_000, 2_000_000)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("method", ["classical", "smacof", "nonmetric"])
def test_estimator_checks_and_pipeline(method):
    check_estimator(MDS(method=method, starts=None if method == "classical" else 1))
    pipeline = make_pipeline(StandardScaler(with_std=False), MDS(method=method)).fit(points())
    assert pdist(pipeline.transform([[2, 2], [5, 6]])) == pytest.approx([5], abs=1e-4)


def test_labels_of_a_crowded_map_do_not_overlap():
    figure = plot_map(locmds.embed(noisy(60), labels=[f"site ${k}$" for k in range(60)]))
    figure.draw_without_rendering()
    boxes = [super(type(text), text).get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) > 50
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)

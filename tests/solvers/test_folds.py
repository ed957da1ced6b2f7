"""Sparse networks. Each listed seed draws a fold that only the named step undoes."""

import numpy as np
import pytest
from networks import ROOT
from scipy.spatial import KDTree

import locmds
from locmds.core.convert import to_batch
from locmds.problem.build import likelihood, state_of
from locmds.problem.minimise import minimise
from locmds.search.modes import Rivals

# What is cut out of the unit square: left, bottom, right, top.
HOLES = {
    "square": [],
    "C": [(0.3, 0.3, 1, 0.7)],
    "ring": [(0.25, 0.25, 0.75, 0.75)],
    "H": [(0.3, 0, 0.7, 0.35), (0.3, 0.65, 0.7, 1)],
    "L": [(0.4, 0.4, 1, 1)],
    "S": [(0.25, 0.6, 1, 0.75), (0, 0.25, 0.75, 0.4)],
}


def linked(truth, anchors, rng, degree, noise, **options):
    tree, count = KDTree(truth), degree * len(truth)
    radius = np.partition(tree.query(truth, 3 * degree)[0][:, 1:].ravel(), count)[count]
    links = tree.query_pairs(radius, output_type="ndarray")
    lengths = np.linalg.norm(np.subtract(*truth[links.T]), axis=1)
    if options.get("range_path") == "geodesic":
        lengths = options["surface"].geodesics(*truth[links.T]).length
    known, sigma = np.full(truth.shape, np.nan), noise * radius
    known[anchors] = truth[anchors]
    ranges = rng.normal(lengths, sigma)
    return locmds.Network(known, links, range=ranges, range_sigma=sigma, **options), truth


def in_plane(shape, n, corners, seed):
    rng = np.random.default_rng([seed, n])
    truth = rng.random((2 * n, 2))
    for hole in HOLES[shape]:
        truth = truth[~((truth > hole[:2]) & (truth < hole[2:])).all(axis=1)]
    truth = truth[:n]
    at_corners = KDTree(truth).query([[0, 0], [1, 0], [1, 1], [0, 1]])[1]
    return linked(truth, at_corners if corners else np.arange(n // 20), rng, 12, 0.05)


def on_surface(surface, path, seed):
    rng = np.random.default_rng(seed)
    truth = surface.sample(100, rng)
    return linked(truth, np.arange(8), rng, 10, 0.02, surface=surface, range_path=path)


def is_unfolded(network, truth):
    """Whether most nodes are unique, and about as near as a descent from the truth leaves them."""
    found, batch = locmds.locate(network), to_batch(network).batch
    problem, unique = likelihood(batch), found.status == "unique"
    best = problem.layout.positions(minimise(problem, state_of(problem, batch, truth[None])).state)
    ours, least = (np.linalg.norm((x - truth)[unique]) for x in (found.positions, best[0]))
    return ours <= 1.25 * least and unique.mean() > 0.4


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(("C", 200, True, 7), id="regrowth of suspects"),
        pytest.param(("S", 200, False, 7), id="limb flips, neck regrowth and crowding"),
        pytest.param(("H", 600, True, 1), id="lone anchors"),
        pytest.param(("ring", 200, True, 29), id="crossover"),
    ],
)
def test_a_fold_is_undone(case):
    assert is_unfolded(*in_plane(*case))


@pytest.mark.parametrize(
    "trials",
    [pytest.param([7, 12], id="pressed flat"), pytest.param([3, 6, 9], id="further starts")],
)
def test_a_poor_map_of_a_low_room_is_replaced(trials):
    scenario = {
        "seed": 1,
        "trials": 13,
        "region": {"box": [10, 10, 3]},
        "anchors": {"count": 4, "layout": "corners"},
        "sources": {"count": 16},
        "links": {"radius": 7},
        "measurements": {"range": {"sigma": 0.1}},
    }
    assert np.asarray(locmds.run(scenario, workers=1).trials["rmse"])[trials].max() < 0.5


def test_folds_are_rare():
    cases = [(shape, 200, seed % 2, seed) for shape in HOLES for seed in range(100, 102)]
    assert sum(is_unfolded(*in_plane(*case)) for case in cases) >= len(cases) - 1


@pytest.mark.parametrize(
    ("surface", "path", "seed"),
    [
        (locmds.Sphere(10), "straight", 13),
        (locmds.Sphere(10), "geodesic", 4),
        (locmds.Cylinder(2, 40), "straight", 1),
        (locmds.Mesh(*locmds.Sphere(10).triangles()), "geodesic", 0),
    ],
)
def test_a_network_on_a_closed_surface_is_unfolded(surface, path, seed):
    assert is_unfolded(*on_surface(surface, path, seed))


@pytest.mark.parametrize(("sigma", "trial"), [(10, 14), (10, 57), (1, 20)])
def test_a_buckled_network_has_no_unique_node_far_off(sigma, trial):
    import yaml

    scenario = yaml.safe_load((ROOT / "scenarios" / "terrain.yaml").read_text())
    del scenario["sweep"]
    scenario["measurements"]["range"]["sigma"] = sigma
    drawn = locmds.simulate(scenario, trial)
    drawn.network.surface = None
    found = locmds.locate(drawn.network)
    unique = found.status == "unique"
    misses = (found.positions - drawn.positions)[unique]
    squares = np.vecdot(
        misses, np.linalg.solve(found.covariance[unique], misses[..., None])[..., 0]
    )
    assert squares.max(initial=0) < 25


def test_a_likely_rival_is_kept_over_a_faint_one_a_little_farther():
    rivals, first, here = Rivals.none((1, 1, 2)), np.zeros(1, int), np.zeros((1, 2))
    for gap, excess in ((1.0, 0.5), (2.0, 10.0)):
        rivals.offer(first, first, here, here + gap, np.array([excess]))
    assert rivals.excess[0, 0] == 0.5

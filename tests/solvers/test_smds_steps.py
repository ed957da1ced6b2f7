"""Super MDS on angles between edges, against the steps done literally."""

from itertools import combinations

import numpy as np
import pytest
from networks import points, scenario
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import least_squares

import locmds
from locmds import smds
from locmds.core.convert import to_batch
from locmds.io.scenarios import read_scenario
from locmds.simulation.scene import draw
from locmds.solvers.super_mds import SuperMds

KERNELS = ["reduced", "full", "complex", "mrc"]


def between_edges(sigma=0.2, bound=50, law="gamma", **angles):
    measured = {"range": {"sigma": sigma, "law": law}, "edge_angles": {"bound_deg": bound} | angles}
    return scenario(measurements=measured)


def scene_of(spec, trials):
    return draw(read_scenario(spec)[1][0].scenario, range(trials))


def rmse(scene, *options):
    misses = SuperMds(*options).place(scene.batch) - scene.positions
    return np.sqrt((misses[:, 4:] ** 2).sum(axis=2).mean())


def placed(network, *options):
    return SuperMds(*options).place(to_batch(network).batch)[0]


def literal_kernel(network):
    """The edges, and their complex kernel, read from the network's table one row at a time."""
    edges = list(combinations(range(len(network.ids)), 2))
    number = {edge: k for k, edge in enumerate(edges)}
    lengths, turns = np.zeros(len(edges)), np.eye(len(edges), dtype=complex)
    for row, (tail, head) in enumerate(network.links.tolist()):
        if not np.isnan(network.range[row]):
            lengths[number[tail, head]] = network.range[row]
            continue
        shared = not np.isnan(network.adoa[row])
        first = tail if shared else network.ref_from[row], network.ref[row]
        turn = np.exp(1j * (network.adoa if shared else network.edge_angle)[row])
        turn *= np.sign(head - tail) * np.sign(first[1] - first[0])
        m, n = number[tuple(sorted((tail, head)))], number[tuple(sorted(first))]
        turns[m, n], turns[n, m] = turn, turn.conjugate()
    return np.array(edges), np.outer(lengths, lengths) * turns


@pytest.fixture(scope="module")
def network():
    return locmds.simulate(between_edges() | {"sources": {"count": 8}}).network


@pytest.mark.parametrize("kernel", ["reduced", "full", "complex"])
def test_equals_the_five_steps_with_a_dense_eigendecomposition(network, kernel):
    edges, matrix = literal_kernel(network)
    if kernel == "reduced":
        edges, matrix = edges[:11], matrix[:11, :11]
    values, vectors = np.linalg.eigh(matrix if kernel == "complex" else matrix.real)
    vectors = vectors * np.sqrt(np.abs(values))
    vectors = vectors[:, -1:].copy().view(float) if kernel == "complex" else vectors[:, -2:]
    shape = np.linalg.lstsq(np.eye(12)[edges[:, 1]] - np.eye(12)[edges[:, 0]], vectors)[0]
    shape -= shape[:4].mean(axis=0)
    rotation, size = orthogonal_procrustes(shape[:4], network.known[:4] - 5)
    expected = 5 + shape @ rotation * size / (shape[:4] ** 2).sum()
    found = locmds.locate(network, {"super_mds": {"kernel": kernel, "weighted": False}})
    assert found.positions[4:] == pytest.approx(expected[4:], abs=1e-8)


@pytest.mark.parametrize("kernel", ["full", "complex"])
def test_the_public_steps_give_what_the_solver_gives(network, kernel):
    edges, lengths, angles = smds.measured(network)
    matrix = smds.edge_kernel(lengths, angles, complex=kernel == "complex")
    literal = literal_kernel(network)[1]
    assert matrix == pytest.approx(literal if kernel == "complex" else literal.real, abs=1e-11)
    values, vectors = smds.eigenpairs(matrix, 1 if kernel == "complex" else 2)
    assert values == pytest.approx(np.linalg.eigvalsh(matrix)[::-1][: len(values)])
    positions = smds.align(smds.solve(edges, smds.edge_vectors(values, vectors)), network.known)
    assert positions[4:] == pytest.approx(placed(network, kernel, False)[4:], abs=1e-8)


def test_one_step_of_mrc_is_its_formula_and_more_reach_the_eigenvector(network):
    edges, matrix = literal_kernel(network)
    known = np.diff(network.known[edges], axis=1)[:, 0]
    own = ~np.isnan(known[:, 0])
    v = known[own] @ [1, 1j]
    expected = matrix[~own][:, own] @ v / np.vdot(v, v)
    assert smds.mrc(matrix, known, steps=1)[~own] @ [1, 1j] == pytest.approx(expected)
    assert placed(network, "mrc") == pytest.approx(placed(network, "complex"), abs=1e-5)


@pytest.mark.parametrize(
    "spectrum", [[5, 4, 3.999, 1], [5, 1, 0.5, -9], [3, 3, 0, 0], [2, 0, 0, 0]]
)
def test_eigenpairs_of_awkward_spectra(spectrum):
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((9, 4)))[0]
    matrix = axes * spectrum @ axes.T
    values, vectors = smds.eigenpairs(matrix, 2)
    assert values == pytest.approx(spectrum[:2], abs=1e-9)
    assert matrix @ vectors == pytest.approx(vectors * values, abs=1e-7)


@pytest.mark.parametrize("dim", [2, 3])
def test_erased_entries_take_no_part_in_the_fit(dim):
    rng = np.random.default_rng(0)
    true = rng.standard_normal((25, dim))
    noise, erased = np.triu(rng.normal(0, 0.1, (25, 25))), np.triu(rng.random((25, 25)) < 0.3, 1)
    matrix = np.where(erased | erased.T, np.nan, true @ true.T + noise + noise.T)

    def misses(flat):
        return np.nan_to_num(flat.reshape(-1, dim) @ flat.reshape(-1, dim).T - matrix).ravel()

    best = least_squares(misses, true.ravel(), ftol=1e-14).x.reshape(-1, dim)
    found = smds.edge_vectors(*smds.eigenpairs(matrix, dim))
    assert found @ found.T == pytest.approx(best @ best.T, abs=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("angles", "keys"),
    [
        ({}, {"anchors": {"at": [[0, 0], [10, 3]]}}),
        ({"erasure": 0.3}, {}),
        ({"pairs": "adjacent"}, {"links": {"radius": 6}}),
        ({"pairs": "adjacent"}, {"links": {"between": "anchors_and_sources"}}),
    ],
    ids=["two anchors", "erased", "sparse", "to anchors"],
)
def test_exact_without_noise(kernel, angles, keys):
    scene = scene_of(between_edges(0, 0, **angles) | keys, 4)
    assert SuperMds(kernel).place(scene.batch) == pytest.approx(scene.positions, abs=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_stations_that_share_no_angle_are_placed_from_each_other(kernel):
    """Each sights two earlier nodes and one more. The last hangs on a single node."""
    truth, rows = points(2, 6), []
    for station, seen in ((6, (4, 5, 7)), (4, (0, 1, 5)), (8, (7, 9))):
        ways = (truth[list(seen)] - truth[station]) @ [1, 1j]
        turns = np.append(np.nan, np.angle(ways[1:] / ways[0]))
        rows += [
            ((station, to), seen[0], *r) for to, *r in zip(seen, abs(ways), turns, strict=True)
        ]
    links, ref, ranges, turns = zip(*rows, strict=True)
    found = placed(locmds.Network(truth[:4], links, range=ranges, adoa=turns, ref=ref), kernel)
    assert found[:8] == pytest.approx(truth[:8], abs=1e-5)
    assert np.isnan(found[8:]).all()


def test_accuracy_is_that_of_an_independent_loop_and_survives_erasures():
    """The figures are those of a numpy loop with `eigsh`, as in sims/super_mds.py."""
    whole, erased = (scene_of(between_edges(erasure=share), 100) for share in (0, 0.3))
    for kernel, expected in (("full", 0.148), ("complex", 0.109)):
        assert rmse(whole, kernel, False) == pytest.approx(expected, rel=0.07)
        assert 1 < rmse(erased, kernel, False) / rmse(whole, kernel, False) < 4 / 3


@pytest.mark.parametrize("section", ["aoa", "edge_angles"])
@pytest.mark.parametrize(
    ("law", "sigma"), [("gaussian", 2), ("gamma", 2), ("proportional", 0.3), ("lognormal", 0.3)]
)
def test_weights_help_under_every_law(section, law, sigma):
    measured = {"range": {"sigma": sigma, "law": law}, section: {"sigma_deg": 30}}
    scene = scene_of(scenario(measurements=measured), 40)
    assert rmse(scene, "full", True) < 0.9 * rmse(scene, "full", False)


@pytest.mark.parametrize(("pairs", "sources"), [("all", 300), ("adjacent", 4000)])
def test_a_kernel_that_is_too_large_is_refused_with_its_size(pairs, sources):
    keys = {"sources": {"count": sources}, "links": {"nearest": 70}, "solvers": ["super_mds"]}
    with pytest.raises(locmds.InputError, match=r"kernel of .*\d GB"):
        locmds.run(between_edges(pairs=pairs) | keys)


def test_the_steps_name_what_is_wrong():
    with pytest.raises(locmds.InputError, match="kernel of 1,000,000 x 1,000,000 edges"):
        smds.edge_kernel(np.ones(10**6), [])
    with pytest.raises(locmds.InputError, match=r"need angles \(e, e\)"):
        smds.edge_kernel([1, 2], [0, 1])
    with pytest.raises(locmds.InputError, match="complex kernel"):
        smds.mrc(np.eye(2), np.ones((2, 2)))
    with pytest.raises(locmds.InputError, match="a row for each node"):
        smds.solve([(0, 5)], [(1, 1)], np.zeros((2, 2)))


def test_an_angle_that_is_read_both_ways_round_is_averaged():
    network = locmds.Network(
        links=[("O", "P"), ("O", "Q")], range=[1, 2], adoa=[3.1, 3.0], ref=["Q", "P"]
    )
    to_p_from_q = (3.1 + 2 * np.pi - 3.0) / 2
    assert np.exp(1j * smds.measured(network).angles[0, 1]) == pytest.approx(
        np.exp(1j * to_p_from_q)
    )

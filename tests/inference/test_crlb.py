"""`locmds.crlb` against finite differences of models that are written here."""

import numpy as np
import pytest
from networks import numerical_jacobian, points, readings, true_headings
from scipy.linalg import null_space
from scipy.special import i0e, i1e

import locmds

N, SIGMA = 8, 0.1
LINKS = np.array([(a, b) for a in range(N) for b in range(N) if a != b and max(a, b) >= 4])
ONE_WAY = LINKS[LINKS[:, 0] > LINKS[:, 1]]
SIGMAS = {"range": "range_sigma", "rss": "rss_sigma", "tdoa": "tdoa_sigma"}


def rows_of(kind):
    """The links, and the keywords that go with them."""
    if kind == "tdoa":
        links = ONE_WAY[ONE_WAY[:, 1] > 0]
        return links, {"ref": 0 * links[:, 0]}
    if kind in ("adoa", "edge_angle"):
        links = LINKS[~np.isin((LINKS[:, 0] - LINKS[:, 1]) % N, [1, 3])]
        further = {"ref": (links[:, 1] + 1) % N}
        return links, further | ({"ref_from": (links[:, 1] + 3) % N} if kind != "adoa" else {})
    return ONE_WAY if kind in SIGMAS else LINKS, {}


def model(kind, positions, headings):
    links, further = rows_of(kind)
    read = readings(positions, links, headings)
    if further:
        other = np.column_stack([further.get("ref_from", links[:, 0]), further["ref"]])
        base = "range" if kind == "tdoa" else "azimuth"
        return read[base] - readings(positions, other, headings)[base]
    return -40 - 30 * np.log10(read["range"]) if kind == "rss" else read[kind]


def information(kind, truth):
    """Of all headings, and then all coordinates."""
    centre = model(kind, truth, true_headings(N))

    def change(x):
        gap = model(kind, x[N:].reshape(N, -1), x[:N]) - centre
        return gap if kind in SIGMAS else np.sin(gap)

    jacobian = numerical_jacobian(change, np.append(true_headings(N), truth))
    covariance, readers = SIGMA**2 * np.eye(len(centre)), rows_of(kind)[0][:, 0]
    if kind == "tdoa":  # differences share the noise of their reference
        covariance += SIGMA**2 * (readers[:, None] == readers)
    elif kind not in SIGMAS:
        covariance *= i0e(SIGMA**-2) / i1e(SIGMA**-2)
    return jacobian.T @ np.linalg.solve(covariance, jacobian)


def network_of(kind, truth, anchors=4, **options):
    links, further = rows_of(kind)
    options |= {kind: model(kind, truth, true_headings(N)), SIGMAS.get(kind, "angle_sigma"): SIGMA}
    options |= {"rss_p0": -40, "rss_exponent": 3} if kind == "rss" else {}
    return locmds.Network(truth[:anchors], links, dim=truth.shape[1], **further, **options)


def blocks(matrix, dim):
    return np.einsum("iaib->iab", matrix.reshape(-1, dim, len(matrix) // dim, dim))


@pytest.mark.parametrize(
    ("kind", "dim"),
    [
        *((kind, dim) for kind in SIGMAS for dim in (2, 3)),
        *((kind, 2) for kind in ("azimuth", "local_azimuth", "adoa", "edge_angle")),
        ("elevation", 3),
    ],
)
def test_every_kind_of_reading(kind, dim):
    truth = points(dim, 4)
    free = np.r_[: N * (kind == "local_azimuth"), N + 4 * dim : N + N * dim]
    inverse = np.linalg.inv(information(kind, truth)[np.ix_(free, free)])
    bound = locmds.crlb(network_of(kind, truth), truth)
    assert bound[4:] == pytest.approx(blocks(inverse[-4 * dim :, -4 * dim :], dim), rel=1e-4)
    assert not bound[:4].any()


def test_without_anchors_it_is_the_pseudo_inverse_or_that_of_the_named_frame():
    truth = points(2, 4)  # node 0 is at the origin, and node 1 on +x
    matrix = information("range", truth)[N:, N:]
    bound = locmds.crlb(network_of("range", truth, 0), truth)
    assert bound == pytest.approx(blocks(np.linalg.pinv(matrix, 1e-8), 2), rel=1e-4)
    free = null_space(np.eye(2 * N)[[0, 1, 3]])
    expected = blocks(free @ np.linalg.inv(free.T @ matrix @ free) @ free.T, 2)
    bound = locmds.crlb(network_of("range", truth, 0, frame=[0, 1, 2]), truth)
    assert bound == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("sigma", [0.1, 0])
def test_it_is_infinite_just_where_the_information_is_singular(sigma):
    places = {"good": (5, 5), "one link": (3, 8), "in line": (4, 0), "nearly": (6, 1e-3)}
    links = [(a, s) for s in places for a in "AB" if (a, s) != ("B", "one link")]
    anchors = {"A": (0, 0), "B": (10, 0)}
    network = locmds.Network(anchors, links, range=[5] * 7, range_sigma=sigma)
    bound = dict(zip(network.ids, locmds.crlb(network, places), strict=True))
    assert [name for name in bound if np.isinf(bound[name]).all()] == ["one link", "in line"]
    assert bound["good"] == pytest.approx(sigma**2 * np.eye(2))
    assert locmds.crlb(network, locmds.locate(network)).shape == (6, 2, 2)


def test_what_it_needs_is_named():
    network = network_of("range", points(2, 4))
    with pytest.raises(locmds.InputError, match=r"shape \(8, 2\), not \(4, 2\)"):
        locmds.crlb(network, points(2, 4)[4:])
    network.range_sigma = None
    with pytest.raises(locmds.InputError, match="range_sigma"):
        locmds.crlb(network, points(2, 4))

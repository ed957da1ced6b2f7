import numpy as np
import pytest
from networks import measure, points
from scipy.linalg import orthogonal_procrustes

import locmds


def five_steps(network, kernel):
    n, dim, links = len(network.ids), network.dim, network.links
    climb = network.elevation if dim == 3 else np.zeros(len(links))
    east, north = np.cos(network.azimuth), np.sin(network.azimuth)
    units = np.stack([np.cos(climb) * east, np.cos(climb) * north, np.sin(climb)][:dim], axis=1)
    kept = links[:, 0] == 0 if kernel == "reduced" else slice(None)
    links, units, lengths = links[kept], units[kept], network.range[kept]
    measured = lengths[:, None] * units
    if kernel == "complex":
        v = measured @ [1, 1j]
        values, vectors = np.linalg.eigh(np.outer(v, v.conj()))
        edges = vectors[:, -1] * np.sqrt(values[-1])
        edges *= np.exp(1j * np.angle(np.vdot(edges, v)))
        edges = np.stack([edges.real, edges.imag], axis=1)
    else:
        values, vectors = np.linalg.eigh(np.outer(lengths, lengths) * (units @ units.T))
        edges = vectors[:, -dim:] * np.sqrt(values[-dim:])
        edges = edges @ orthogonal_procrustes(edges, measured)[0]
    incidence = np.eye(n)[links[:, 1]] - np.eye(n)[links[:, 0]]
    return np.linalg.lstsq(incidence[:, 4:], edges - incidence[:, :4] @ network.known[:4])[0]


@pytest.mark.parametrize(
    ("kernel", "dim"), [("reduced", 2), ("full", 2), ("complex", 2), ("reduced", 3), ("full", 3)]
)
def test_equals_the_five_steps_done_literally(kernel, dim):
    links = np.stack(np.triu_indices(14, 1), axis=1)
    network = measure(points(dim), "range", "azimuth", noise=0.3, links=links)
    found = locmds.locate(network, {"super_mds": {"kernel": kernel, "weighted": False}})
    assert found.positions[4:] == pytest.approx(five_steps(network, kernel), abs=1e-8)


@pytest.mark.parametrize("solver", ["super_mds", "ml"])
@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(("angle", "anchors"), [("azimuth", 1), ("local_azimuth", 2)])
def test_fewest_anchors_in_a_network_with_gaps(solver, dim, angle, anchors):
    truth = points(dim, 40)
    network = measure(truth, "range", angle, anchors=anchors, radius=4.5)
    assert locmds.locate(network, solver).positions == pytest.approx(truth, abs=1e-8)


@pytest.mark.parametrize("solver", ["super_mds", "ml"])
def test_nodes_of_unknown_heading_that_only_look_at_anchors(solver):
    truth, links = points(), np.array([(s, a) for s in range(4, 14) for a in (s % 4, (s + 1) % 4)])
    network = measure(truth, "range", "local_azimuth", links=links)
    assert locmds.locate(network, solver).positions == pytest.approx(truth, abs=1e-8)

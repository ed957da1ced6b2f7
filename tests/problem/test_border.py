import numpy as np
import shapely

import locmds
from locmds.core.convert import to_batch
from locmds.core.walls import Walls
from locmds.problem.border import Border
from locmds.problem.build import likelihood, state_of
from locmds.problem.spread import border_matrix, jacobian_matrix, spread


def test_a_packed_border_gives_the_schur_complement_of_dense_algebra():
    rng = np.random.default_rng(0)
    anchors, epochs, size = rng.uniform(0, 10, (4, 2)), 50, 60
    links = [(anchor, 4 + epoch) for epoch in range(epochs) for anchor in range(4)] + [(0, 1)]
    network = locmds.Network(anchors, np.array(links), range=rng.uniform(3, 6, len(links)))
    batch = to_batch(network).batch
    problem = likelihood(batch)
    state = state_of(problem, batch, np.vstack([anchors, rng.uniform(0, 10, (epochs, 2))])[None])
    columns = rng.integers(-1, size, (len(links), 3))
    border = Border.of(columns, size, rng.integers(1, 3, columns.shape), problem.layout)
    assert border.depth <= 12

    found, w = spread(problem, state, border), problem.weight[0][:, None]
    j, b = (
        jacobian_matrix(problem, state).toarray(),
        border_matrix(problem, state, border).toarray(),
    )
    moves = np.linalg.solve(j.T @ (w * j), j.T @ (w * b))
    assert np.allclose(border.unpacked(found.moves)[0], moves.T)
    assert np.allclose(found.border_information[0], b.T @ (w * (b - j @ moves)))
    assert np.allclose(found.border_pull[0], (w * (b - j @ moves)).T @ problem.residuals(state)[0])


def test_crossings_of_many_walls_are_those_of_shapely():
    rng = np.random.default_rng(1)
    lines = rng.uniform(0, 50, (150, 1, 2)) + rng.normal(0, 3, (150, 2, 2))
    points, links = rng.uniform(-20, 70, (200, 2)), np.arange(200).reshape(-1, 2)
    _, link, wall = Walls.of(lines).crossings(links, points[None])
    crossed = shapely.crosses(
        shapely.linestrings(points[links])[:, None], shapely.linestrings(lines)
    )
    assert len(link) > 200
    assert np.array_equal([link, wall], np.nonzero(crossed))

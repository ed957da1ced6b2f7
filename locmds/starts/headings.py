"""Turn bearings that nodes read in their own frames into the common frame, with no start."""

import numpy as np

from locmds.arrays import Array, kernel
from locmds.numerics.graphs import connected_groups
from locmds.starts.edges import Edges, Pooling, edge_problem, solve_edges, unit

_SURVEYED = 1e6  # times the firmest bearing: the weight of a direction between two anchors
_SWEEPS = 8  # after every node is reached: enough to average the noise of nearby links
_KEPT = 0.25  # of a node's last phase, in each sweep


def common_frame_edges(pooling: Pooling, rough: bool = False) -> Edges:
    """The batch's edges, with every bearing that can be brought into the common frame.

    The turn into that frame comes from laying the network's shape on its anchors. If `rough`, it
    comes from the few bearings between anchors where there are any, which is far quicker.
    """
    batch, (low, high) = pooling.batch, pooling.links.T
    common = np.add(*pooling.angles("azimuth"))
    if "local_azimuth" not in batch.readings:
        return pooling.edges(common)
    at_low, at_high = pooling.angles("local_azimuth")
    plan = batch.known[:, :, 0] + 1j * batch.known[:, :, 1]
    surveyed = np.nan_to_num(plan[:, high] - plan[:, low])
    if not rough:
        surveyed *= ~pooling.edges(at_low + at_high).complete
    turn, group = _synchronise(pooling, common, surveyed, at_low, at_high)
    while True:
        at_ends = at_low * turn[:, low], at_high * turn[:, high]
        tied = common + at_ends[0] * (group[:, low] == 0) + at_ends[1] * (group[:, high] == 0)
        edges = pooling.edges(tied)
        if not _tie_groups(pooling, edges, at_ends, turn, group):
            return edges


def _synchronise(
    pooling: Pooling, common: Array, surveyed: Array, at_low: Array, at_high: Array
) -> tuple[Array, Array]:
    """Headings (trials, n) as unit complex numbers, each right up to one turn per group.

    Two bearings along one link give the difference of two headings. Group 0 is tied to the common
    frame, by a known heading or by a link whose direction is known.
    """
    batch, (low, high) = pooling.batch, pooling.links.T
    firm = _SURVEYED * max(np.abs(at_low).max(), np.abs(at_high).max())
    direction = common + firm * unit(surveyed) * (surveyed != 0)

    def difference(first: Array, second: Array) -> Array:
        product: Array = first * second.conj() / (np.abs(first) + np.abs(second) + 1e-300)
        return product

    # Node 0 of this graph is the common frame. A link's number is its head's heading less its
    # tail's.
    nodes = np.arange(1, batch.nodes + 1)
    heads = np.concatenate([high + 1, low + 1, high + 1, nodes])
    tails = np.zeros_like(heads)
    tails[: len(low)] = low + 1
    given = np.nan_to_num(firm * np.exp(1j * batch.heading))
    turns = np.hstack(
        [
            difference(at_low, at_high),
            difference(direction, at_low),
            difference(direction, at_high),
            given,
        ]
    )
    used = turns.any(axis=0)
    links, turns = np.stack([tails, heads], axis=1)[used], np.ascontiguousarray(turns[:, used])
    group = connected_groups(links, np.abs(turns), np.ones(batch.nodes + 1, bool))
    return top_eigenvector(links, turns, group)[:, 1:], group[:, 1:]


@kernel
def top_eigenvector(links: Array, turns: Array, group: Array) -> Array:
    """Power iteration on the Hermitian matrix of turns, with each entry kept at length one.

    It starts from each group's first node and spreads outward, so exact turns need no iteration.
    """
    phases = np.zeros(group.shape, np.complex128)
    votes = np.empty(group.shape[1], np.complex128)
    for trial in range(len(turns)):
        seeded, sweeps_left = 0, _SWEEPS
        for node in range(len(votes)):
            if group[trial, node] == seeded:
                phases[trial, node], seeded = 1.0, seeded + 1
        while sweeps_left:
            votes[:] = 0.0
            for row in range(len(links)):
                tail, head, turn = links[row, 0], links[row, 1], turns[trial, row]
                votes[head] += turn * phases[trial, tail]
                votes[tail] += turn.conjugate() * phases[trial, head]
            spreading = False
            for node in range(len(votes)):
                size = np.sqrt(votes[node].real ** 2 + votes[node].imag ** 2)
                if size > 0:
                    spreading |= phases[trial, node] == 0
                    # Keeping some of the old phase stops two halves of a graph from swapping.
                    mixed = votes[node] * (1 / size) + _KEPT * phases[trial, node]
                    phases[trial, node] = mixed * (mixed.real**2 + mixed.imag**2) ** -0.5
            sweeps_left -= not spreading
        frame = phases[trial, 0].conjugate()
        for node in range(len(votes)):
            phases[trial, node] *= frame
    return phases


def _tie_groups(
    pooling: Pooling, tied: Edges, at_ends: tuple[Array, Array], turn: Array, group: Array
) -> bool:
    """Solve each loose group's shape, and turn it onto the placed nodes that it holds.

    Updates `turn` and `group`, and says whether any group was tied.
    """
    batch, links, n = pooling.batch, pooling.links, pooling.batch.nodes
    pieces, owners, pairs = [], [], []
    for end, bearing in enumerate(at_ends):
        owner = group[:, links[:, end]]
        loose = bearing * (owner > 0)
        if not loose.any():
            continue
        edges = pooling.edges(loose)
        trial, edge = np.nonzero(edges.complete)
        pieces.append([array[trial, edge] for array in list(vars(edges).values())[1:]])
        owners.append(trial * (n + 1) + owner[trial, edge])
        pairs.append(links[edge])
    if not sum(map(len, pairs)):
        return False
    # Every group gets its own copy of the nodes that it sees, and holds the first at the origin.
    keys, copies = np.unique(
        np.concatenate(owners)[:, None] * n + np.concatenate(pairs), return_inverse=True
    )
    shapes, first, shape = np.unique(keys // n, return_index=True, return_inverse=True)
    origin = np.full((1, len(keys), batch.dim), np.nan)
    origin[0, first] = 0
    apart = Edges(copies, *(np.concatenate(arrays)[None] for arrays in zip(*pieces, strict=True)))
    local = solve_edges(edge_problem(apart, np.isnan(origin[0]), batch.size[:1]), origin)[0]
    placed = solve_edges(edge_problem(tied, batch.unknown, batch.size), batch.known)
    placed = placed[keys // n // (n + 1), keys % n]

    usable = np.isfinite(local[:, 0] + placed[:, 0])
    count = np.add.reduceat(usable * 1, first)
    centred = []
    for points in (local, placed):
        plan = np.where(usable, points[:, 0] + 1j * points[:, 1], 0)
        centred.append(plan - (np.add.reduceat(plan, first) / np.maximum(count, 1))[shape] * usable)
    rotation = np.zeros((len(group), n + 1), complex)
    rotation.flat[shapes] = np.add.reduceat(centred[1] * centred[0].conj(), first) * (count > 1)
    rotation = np.take_along_axis(rotation, group, axis=1)
    turn *= unit(rotation)
    group[rotation != 0] = 0
    return bool(rotation.any())

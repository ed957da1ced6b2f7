"""Connected groups and shortest paths."""

import numpy as np

from locmds.arrays import Array, formula, kernel


@formula
def _root(parent: Array, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def connected_groups(links: Array, strength: Array, member: Array) -> Array:
    """Group numbers (trials, n), counted from 0, and -1 for a node that is not a `member`.

    A link joins two members in the trials where its `strength` (trials, links) is positive.
    """
    labels = np.empty((len(strength), len(member)), np.int64)
    parent = np.empty(len(member), np.int64)
    for trial in range(len(strength)):
        groups = 0
        for node in range(len(member)):
            parent[node] = node
            groups += member[node]
        for row in range(len(links)):
            if groups == 1:
                break
            if strength[trial, row] > 0 and member[links[row, 0]] and member[links[row, 1]]:
                first, second = _root(parent, links[row, 0]), _root(parent, links[row, 1])
                parent[max(first, second)] = min(first, second)
                groups -= first != second
        count = 0
        for node in range(len(member)):
            root = _root(parent, node)
            if not member[node]:
                labels[trial, node] = -1
            elif root == node:
                labels[trial, node] = count
                count += 1
            else:
                labels[trial, node] = labels[trial, root]
    return labels


def groups_of(links: Array, member: Array) -> Array:
    """`connected_groups` (n,) of one graph."""
    links = np.ascontiguousarray(links, np.int64)
    labels: Array = connected_groups(links, np.ones((1, len(links))), member)[0]
    return labels


@kernel
def join(links: Array, values: Array, member: Array, group: Array, count: int) -> int:
    """Merge the `count` groups of the members along the links whose value is not NaN, and return
    how many are left. `group` (n,) names each by its first member, and is updated."""
    for row in range(len(links)):
        if count <= 1:
            break
        if values[row] == values[row] and member[links[row, 0]] and member[links[row, 1]]:
            first, second = _root(group, links[row, 0]), _root(group, links[row, 1])
            group[max(first, second)] = min(first, second)
            count -= first != second
    for node in range(len(group)):
        group[node] = _root(group, node)
    return count


@kernel
def spanning_trees(links: Array, usable: Array, is_root: Array) -> Array:
    """Those of the usable links (trials, m) that make breadth-first trees from the roots, and then
    from the first node of each group without one. With all pairs that is a star."""
    kept, hops = np.zeros_like(usable), np.empty(len(is_root), np.int64)
    for trial in range(len(usable)):
        for node in range(len(hops)):
            hops[node] = 0 if is_root[node] else -1
        level = seed = 0
        while seed < len(links):
            grew = False
            for link in range(len(links)):
                if usable[trial, link]:
                    for end in range(2):
                        if hops[links[link, end]] == level and hops[links[link, 1 - end]] < 0:
                            hops[links[link, 1 - end]] = level + 1
                            kept[trial, link] = grew = True
            level += 1
            while not grew and seed < len(links):
                if usable[trial, seed] and hops[links[seed, 0]] < 0:
                    hops[links[seed, 0]], grew = level, True
                else:
                    seed += 1
    return kept


def grouped(labels: Array, count: int) -> tuple[Array, Array]:
    """Where each label's list starts, and the lists: the indices at which it occurs."""
    starts = np.append(0, np.bincount(labels, minlength=count).cumsum())
    # numpy sorts 16-bit integers by radix, which is several times as fast.
    return starts, np.argsort(labels.astype(np.uint16) if count <= 65536 else labels, kind="stable")


def fill_by_shortest_paths(distances: Array) -> Array:
    """Matrices (trials, n, n) with each NaN replaced by the shortest path, or by infinity."""
    gaps = np.isnan(distances)
    if not gaps.any():
        return distances
    if distances.shape[1] > 300 and gaps.mean() > 0.95:
        from scipy.sparse.csgraph import csgraph_from_dense, dijkstra

        paths = np.stack([dijkstra(csgraph_from_dense(d, null_value=np.inf)) for d in distances])
    else:
        paths = np.where(gaps, np.inf, distances)
        _floyd_warshall(paths)
    return np.where(gaps, paths, distances)


@kernel
def _floyd_warshall(paths: Array) -> None:
    n = paths.shape[1]
    onward = np.empty(n, paths.dtype)
    for trial in range(len(paths)):
        for via in range(n):
            for j in range(n):
                onward[j] = paths[trial, via, j]
            for i in range(n):
                first_leg = paths[trial, i, via]
                if first_leg < np.inf:
                    for j in range(np.uintp(n)):  # numba vectorises np.minimum, but not min
                        paths[trial, i, j] = np.minimum(paths[trial, i, j], first_leg + onward[j])


@kernel
def hop_counts(links: Array, present: Array, roots: Array, nodes: int) -> Array:
    """The fewest links (trials, roots, nodes) from each root, or -1 where there is no path."""
    hops = np.full((len(present), len(roots), nodes), -1)
    for trial in range(len(present)):
        for k in range(len(roots)):
            hops[trial, k, roots[k]], level, grew = 0, 0, True
            while grew:
                grew = False
                for row in range(len(links)):
                    for end in range(2):
                        near, far = links[row, end], links[row, 1 - end]
                        reaches = hops[trial, k, near] == level and present[trial, row]
                        if reaches and hops[trial, k, far] < 0:
                            hops[trial, k, far], grew = level + 1, True
                level += 1
    return hops


def widen(links: Array, chosen: Array, hops: int) -> Array:
    """The chosen nodes (n,), and those within so many links of them."""
    chosen = chosen.copy()
    for _ in range(hops):
        chosen[links[chosen[links[:, 0]] | chosen[links[:, 1]]]] = True
    return chosen


@kernel
def detours(starts: Array, neighbours: Array, lengths: Array, links: Array, direct: Array) -> Array:
    """The second shortest path of two steps between the ends of each link, which one short outlier
    cannot spoil. `direct` (n,) is work space, all infinite."""
    found = np.empty(len(links))
    for row in range(len(links)):
        first, second, least, next_least = links[row, 0], links[row, 1], np.inf, np.inf
        for k in range(starts[first], starts[first + 1]):
            direct[neighbours[k]] = lengths[k]
        for k in range(starts[second], starts[second + 1]):
            path = direct[neighbours[k]] + lengths[k]
            least, next_least = min(least, path), min(next_least, max(least, path))
        for k in range(starts[first], starts[first + 1]):
            direct[neighbours[k]] = np.inf
        found[row] = next_least
    return found

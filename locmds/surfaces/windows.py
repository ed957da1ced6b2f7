"""Exact geodesics on a triangle mesh, by window propagation (Chen and Han; Xin and Wang).

A window is a stretch of an edge that straight lines reach from one source, once the faces on the
way are unfolded. Half-edge 3 f + k faces corner k of face f. Its frame has corner k + 1 at the
origin, corner k + 2 on +x and corner k above; the source is below. Plane points are complex.
"""

import heapq

import numpy as np

from locmds.arrays import Array, formula, kernel


@formula
def _size(z: complex) -> float:
    return float(np.sqrt(z.real * z.real + z.imag * z.imag))


@formula
def _in_frame(weights: Array, edge: int, lengths: Array, apexes: Array) -> complex:
    """Barycentric weights as a point in a half-edge's frame."""
    return complex(weights[edge % 3] * apexes[edge] + weights[(edge + 2) % 3] * lengths[edge])


@formula
def _crossing(source: complex, point: complex) -> float:
    """Where the line between them meets the x axis."""
    return source.real - source.imag * (point.real - source.real) / (point.imag - source.imag)


@kernel
def propagate(
    mesh: tuple[Array, Array, Array, Array, Array, Array, Array, Array],
    start_face: int,
    start: Array,
    faces: Array,
    weights: Array,
    reached: Array,
    heading: Array,
    first_target: Array,
) -> tuple[Array, Array, Array, Array]:
    """Distances from a point to target points, each a face and barycentric weights.

    Also returns each path's first direction (in half-edge 3 start_face), its last direction, and
    the half-edge whose frame that one is in. `reached` (all infinite) gets the vertices' distances;
    it and `heading` and `first_target` (all -1) are work space. One target is searched for by A*,
    and with none the whole mesh is covered.
    """
    vertices, corners, twins, lengths, apexes, bends, fan_start, fans = mesh
    count = len(faces)
    best, last_edge = np.full(count, np.inf), np.full(count, 3 * start_face)
    first, last = np.zeros(count, np.complex128), np.zeros(count, np.complex128)
    next_target, goal = np.empty(count, np.int64), np.zeros(3)
    origin = _in_frame(start, 3 * start_face, lengths, apexes)
    for k in range(count):
        next_target[k], first_target[faces[k]] = first_target[faces[k]], k
        if faces[k] == start_face:
            first[k] = last[k] = _in_frame(weights[k], 3 * start_face, lengths, apexes) - origin
            best[k] = _size(last[k])
    if count == 1:
        for corner in range(3):
            for axis in range(3):
                goal[axis] += weights[0, corner] * vertices[corners[3 * faces[0] + corner], axis]

    # A window: half-edge, its two ends, source, the source's own distance, and the way back to the
    # path's first direction: that direction itself after a bend, else a turn and a handedness.
    pool, spare, queue = [(0, 0.0, 0.0, 0j, 0.0, 0j, 1.0)], [0], [(0.0, 0)]
    leaving = [pool[0]]  # stretches of the current face's own half-edges, about to cross them
    leaving.pop()
    queue.pop()
    ends = (apexes[3 * start_face], 0j, lengths[3 * start_face] + 0j)
    for k in range(3):
        edge, vertex = 3 * start_face + k, corners[3 * start_face + k]
        turn = (ends[(k + 2) % 3] - ends[(k + 1) % 3]) / lengths[edge]
        leaving.append(
            (edge, 0.0, lengths[edge], _in_frame(start, edge, lengths, apexes), 0.0, turn, 1.0)
        )
        reached[vertex], heading[vertex] = _size(ends[k] - origin), ends[k] - origin
        if bends[vertex]:
            heapq.heappush(queue, (reached[vertex], -1 - vertex))

    served = np.zeros(len(bends), np.bool_)
    bound = best.max() if count else np.inf
    while True:
        while leaving:
            edge, low, high, source, spent, turn, hand = leaving.pop()
            twin, length = twins[edge], lengths[edge]
            if twin < 0 or high - low < 1e-12 * length:
                continue
            a, b = (
                corners[twin - twin % 3 + (twin + 1) % 3],
                corners[twin - twin % 3 + (twin + 2) % 3],
            )
            if a == corners[edge - edge % 3 + (edge + 1) % 3]:
                source, hand = source.conjugate(), -hand
            else:
                low, high, source = length - high, length - low, length - source
                turn = turn if spent else -turn
            mirrored = source.conjugate()
            if count == 1:  # the straight line to the target is the least that is left
                along = square = 0.0
                for axis in range(3):
                    offset = goal[axis] - vertices[a, axis]
                    along += offset * (vertices[b, axis] - vertices[a, axis]) / length
                    square += offset * offset
                mirrored = complex(along, np.sqrt(max(square - along * along, 0.0)))
            gate = min(max(_crossing(source, mirrored + 1e-300j), low), high)
            key = spent + _size(gate - source) + (_size(mirrored - gate) if count == 1 else 0.0)
            if key < bound:
                if not spare:
                    spare.append(len(pool))
                    pool.append(pool[0])
                slot = spare.pop()
                pool[slot] = (twin, low, high, source, spent, turn, hand)
                heapq.heappush(queue, (key, slot))
        if not queue or queue[0][0] >= bound:
            break
        key, slot = heapq.heappop(queue)

        # Paths bend at a saddle or a boundary vertex, which then is a source for all its faces.
        bent = slot < 0
        vertex = -1 - slot if bent else 0
        if bent:  # it is queued anew whenever it is reached sooner, and only the first turn counts
            if served[vertex]:
                continue
            served[vertex] = True
        for place in range(fan_start[vertex], fan_start[vertex + 1]) if bent else range(1):
            if bent:
                edge, spent, turn, hand = fans[place], reached[vertex], heading[vertex], 1.0
                low, high, source = 0.0, lengths[edge], apexes[edge]
                leaving.append((edge, low, high, source, spent, turn, hand))
            else:
                edge, low, high, source, spent, turn, hand = pool[slot]
                spare.append(slot)
            face, length, apex = edge // 3, lengths[edge], apexes[edge]
            after, before = 3 * face + (edge + 1) % 3, 3 * face + (edge + 2) % 3
            a, b, slack = corners[after], corners[before], 1e-9 * length
            if not bent and (
                reached[a] + high + slack < spent + _size(high - source)
                or reached[b] + length - low + slack < spent + _size(low - source)
            ):
                continue

            k = first_target[face]
            while k >= 0:
                point = _in_frame(weights[k], edge, lengths, apexes)
                ray = point - source
                seen = bent or low - slack <= _crossing(source, point) <= high + slack
                if seen and spent + _size(ray) < best[k]:
                    was_bound = best[k] >= bound
                    best[k], last[k], last_edge[k] = spent + _size(ray), ray, edge
                    first[k] = turn if spent else turn * complex(ray.real, hand * ray.imag)
                    bound = best.max() if was_bound else bound
                k = next_target[k]

            split = _crossing(source, apex) if not bent else 0.0
            for side in range(2 if bent else int(low - slack <= split <= high + slack)):
                other = (a, b)[side] if bent else corners[edge]
                ray = (length * side if bent else apex) - source
                if spent + _size(ray) < reached[other] - slack:
                    reached[other], served[other] = spent + _size(ray), False
                    heading[other] = turn if spent else turn * complex(ray.real, hand * ray.imag)
                    left = 0.0
                    if count == 1:
                        for axis in range(3):
                            left += (goal[axis] - vertices[other, axis]) ** 2
                    if bends[other]:
                        heapq.heappush(queue, (reached[other] + np.sqrt(left), -1 - other))

            if bent:
                continue
            # The window goes on over the two far edges: from the apex to a, and from b to the apex.
            for side in range(2):
                onward, tail, head = (after, length + 0j, apex) if side else (before, apex, 0j)
                near, far = (high, max(low, split)) if side else (min(high, split), low)
                if near <= far:
                    continue
                axis_x = (head - tail) / lengths[onward]
                back = axis_x.conjugate()
                image = (source - tail) * back
                begin = min(max(_crossing(image, (near - tail) * back), 0.0), lengths[onward])
                end = min(max(_crossing(image, (far - tail) * back), 0.0), lengths[onward])
                begin, end = (
                    (0.0 if near == split else begin),
                    (lengths[onward] if far == split else end),
                )
                rival, corner_at, test = (a, 0j, begin) if side else (b, length + 0j, end)
                if reached[rival] + _size(
                    tail + test * axis_x - corner_at
                ) + slack >= spent + _size(test - image):
                    twist = turn if spent else turn * complex(axis_x.real, hand * axis_x.imag)
                    leaving.append((onward, begin, end, image, spent, twist, hand))

    for k in range(count):
        first_target[faces[k]] = -1
    return best, first, last, last_edge

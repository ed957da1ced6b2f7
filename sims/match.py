"""How well does `match` recover a known correspondence?

    python sims/match.py [POSES.npz] [--shapes 20] [--first-seed 1000]

Each shape is a sphere with random axes and bumps, meshed twice from unrelated points. POSES.npz
holds vertices_a, faces_a, vertices_b and faces_b, where vertex i of a is vertex i of b.
"""

import argparse

from common import row

import numpy as np
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from locmds.matching.fit import match
from locmds.surfaces.mesh import Mesh

GOAL = 0.005  # the median error of a recovered shape, as a share of the diameter


def sphere(count, rng):
    """A jittered and turned Fibonacci lattice."""
    k = np.arange(count)
    z, angle = 1 - (2 * k + 1) / count, k * np.pi * (3 - 5**0.5)
    points = np.c_[np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]
    points += rng.normal(0, 0.6 / count**0.5, points.shape)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points = Rotation.random(None, rng).apply(rng.permutation(points))
    return points, ConvexHull(points).simplices


def random_shape(rng):
    """A function from directions to points of the surface."""
    centres = Rotation.random(8, rng).apply([0, 0, 1])
    heights, sharpness = rng.uniform(-0.25, 0.7, 8), rng.uniform(4, 16, 8)
    axes = rng.uniform(0.7, 1.3, 3)
    return lambda u: u * axes * np.exp(np.exp(sharpness * (u @ centres.T - 1)) @ heights)[:, None]


def half_of(vertices, faces, rng):
    """The largest piece of the half of the area that lies on one side of a random plane."""
    mesh = Mesh(vertices, faces)
    order = np.argsort(mesh.vertices[mesh.faces].mean(axis=1) @ rng.normal(size=3))
    half = Mesh(mesh.vertices, mesh.faces[order[mesh.areas[order].cumsum() < mesh.areas.sum() / 2]])
    return half.vertices, half.faces[half.piece == np.bincount(half.piece, half.areas).argmax()]


def trial(seed, half):
    """The errors in space as shares of the straight diameter, which is the shorter one."""
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    (u, faces), (w, target_faces) = sphere(2000, rng), sphere(3000, rng)
    vertices, turn, shift = shape(u), Rotation.random(None, rng), rng.normal(0, 5, 3)
    diameter = max(np.linalg.norm(vertices - point, axis=1).max() for point in vertices)
    if half:
        vertices, faces = half_of(vertices, faces, rng)
    found = match((vertices, faces), (turn.apply(shape(w)) + shift, target_faces))
    errors = np.linalg.norm(found.points - turn.apply(vertices) - shift, axis=1)
    return errors[np.unique(faces)] / diameter, found


def shapes(seeds):
    row("source", "recovered", "median error, %", "worst shape, %", "95th centile, %", "ambiguous")
    row(*["---"] * 6)
    misses = []
    for name in ("whole", "half"):
        errors, found = zip(*(trial(seed, name == "half") for seed in seeds), strict=True)
        medians = np.array([np.median(e) for e in errors])
        row(
            name,
            f"{(medians <= GOAL).sum()} of {len(seeds)}",
            100 * np.median(medians),
            100 * medians.max(),
            100 * np.percentile(np.concatenate(errors), 95),
            sum(f.ambiguous for f in found),
        )
        misses += [
            f"Missed: {name}, seed {seed}, {median:.2%}. {' '.join(f.findings)}"
            for seed, median, f in zip(seeds, medians, found, strict=True)
            if median > GOAL
        ]
    print(*misses, sep="\n")


def mirror_twins(vertices):
    """Each vertex's twin across the best plane normal to a coordinate axis, and the mean gap."""
    tree, middle = KDTree(vertices), vertices.mean(axis=0)
    tries = [tree.query(middle + (vertices - middle) * signs) for signs in 1 - 2 * np.eye(3)]
    gaps, twins = min(tries, key=lambda found: found[0].mean())
    return twins, gaps.mean()


def poses(path):
    """Exact geodesic errors at 300 random vertices, with one choice of side for them all."""
    data = np.load(path)
    meshes = {k: (data[f"vertices_{k}"].astype(float), data[f"faces_{k}"]) for k in "ab"}
    twins, gap = min((mirror_twins(v) for v, _ in meshes.values()), key=lambda found: found[1])
    probes = np.random.default_rng(0).choice(len(twins), min(300, len(twins)), replace=False)
    row("poses", "side", "median, %", "mean, %", "within 5 %", "distortion, %", "ambiguous")
    row(*["---"] * 7)
    for a, b in ("ab", "ba"):
        target = Mesh(*meshes[b])
        found = match(meshes[a], target)
        truths = target.vertex_of[np.c_[probes, twins[probes]]]
        offsets = target.vertices[truths] - found.points[probes, None]
        side = np.linalg.norm(offsets, axis=2).mean(axis=0).argmin()
        paths = target.geodesics(found.points[probes], target.vertices[truths[:, side]])
        errors = paths[0] / found.diameter
        row(
            f"{a} into {b}",
            ("same", "mirrored")[side],
            100 * np.median(errors),
            100 * errors.mean(),
            f"{(errors <= 0.05).mean():.0%}",
            100 * found.relative_distortion,
            found.ambiguous,
        )
    print(f"Mirror twins are {gap / found.diameter:.2%} of the diameter off on average.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("poses", nargs="?")
    parser.add_argument("--shapes", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    if options.shapes:
        shapes(range(options.first_seed, options.first_seed + options.shapes))
    if options.poses:
        poses(options.poses)

"""Networks for tests, drawn without the product's simulator."""

from pathlib import Path

import numpy as np

import locmds

ROOT = Path(__file__).parent.parent
CORNERS = np.array([[0, 0, 0], [10, 0, 3], [10, 10, 0], [0, 10, 3]], float)


def points(dim=2, sources=10, seed=0):
    scattered = np.random.default_rng(seed).uniform(0, [10, 10, 3], (sources, 3))
    return np.vstack([CORNERS, scattered])[:, :dim]


def readings(truth, links, headings):
    v = truth[links[:, 1]] - truth[links[:, 0]]
    azimuth = np.arctan2(v[:, 1], v[:, 0])
    exact = {
        "range": np.linalg.norm(v, axis=1),
        "azimuth": azimuth,
        "local_azimuth": azimuth - headings[links[:, 0]],
    }
    if truth.shape[1] == 3:
        exact["elevation"] = np.arctan2(v[:, 2], np.hypot(v[:, 0], v[:, 1]))
    return exact


def true_headings(count):
    return np.random.default_rng(1).uniform(-3, 3, count)


def measure(truth, *kinds, anchors=4, noise=0.0, radius=np.inf, links=None, seed=0, **options):
    """Every pair within the radius is read from both ends. Angles get a fifth of the noise."""
    if links is None:
        near = np.linalg.norm(truth[:, None] - truth, axis=2) <= radius
        links = np.argwhere(near & ~np.eye(len(truth), dtype=bool))
    kinds = list(kinds or ["range"])
    if truth.shape[1] == 3 and kinds != ["range"]:
        kinds.append("elevation")
    exact, rng = readings(truth, links, true_headings(len(truth))), np.random.default_rng(seed)
    columns = {k: rng.normal(exact[k], noise if k == "range" else noise / 5) for k in kinds}
    sigmas = {"range_sigma": noise, "angle_sigma": noise / 5} if noise else {}
    options = sigmas | {"dim": truth.shape[1]} | options
    return locmds.Network(truth[:anchors], links, **columns, **options)


def scenario(dim=2, **keys):
    return {
        "trials": 100,
        "region": {"box": [10, 10, 3][:dim]},
        "anchors": {"at": CORNERS[:, :dim]},
        "sources": {"count": 16},
        "measurements": {"range": {"sigma": 0.1}},
    } | keys


def numerical_jacobian(function, x, step=1e-6):
    return np.array([function(x + e) - function(x - e) for e in step * np.eye(len(x))]).T / (
        2 * step
    )

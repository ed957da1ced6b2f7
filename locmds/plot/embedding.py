"""A map, its Shepard diagram and its scree plot."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from locmds.mds.result import Embedding
from locmds.plot.labels import label_points
from locmds.plot.style import COLOURS, MARKERS, styled

_MOST_PAIRS, _MOST_GROUPS = 20_000, 30
_METHODS = {"classical": "Classical MDS", "smacof": "Metric MDS", "nonmetric": "Non-metric MDS"}


@styled()
def plot_map(
    embedding: Embedding, groups: Sequence[str] | None = None, named: Collection[Any] | None = None
) -> Figure:
    """The first two axes. `named` points get their label where there is room; by default all do,
    in a map of up to 60."""
    at = np.pad(embedding.positions, ((0, 0), (0, 1)))[:, :2]
    if embedding.radius:  # longitude and latitude, about the middle of the points
        x, y, z = np.linalg.svd(embedding.positions, full_matrices=False)[2] @ embedding.positions.T
        at = np.degrees(
            [np.arctan2(y, x * (np.sign(x.sum()) or 1)), np.arctan2(z, np.hypot(x, y))]
        ).T
    width, depth = np.ptp(at, axis=0) + 1e-300
    figure = Figure((6.0, 0.9 + 5.2 * float(np.clip(depth / width, 0.35, 1.1))))
    axes, kinds = figure.subplots(), np.array(groups if groups is not None else [""] * len(at))
    size, names = float(np.clip(60 / np.sqrt(len(at)), 1, 4.5)), list(dict.fromkeys(kinds))
    for k, name in enumerate(names):
        marker = MARKERS[(k + k // len(COLOURS)) % len(MARKERS)]
        axes.plot(
            *at[kinds == name].T,
            marker,
            color=COLOURS[k % len(COLOURS)],
            markersize=size,
            markeredgewidth=0,
        )
    if groups is not None:
        shown = [name or "no group" for name in names[:_MOST_GROUPS]]
        figure.legend(
            axes.lines[: len(shown)], shown, loc="outside right upper", markerscale=4.5 / size
        )
    across, up = _axis_titles(embedding)
    axes.set(xlabel=across, ylabel=up, title=_title(embedding))
    axes.margins(0.1)
    axes.set_aspect("equal", adjustable="datalim")
    if named is None:
        named = embedding.labels if len(at) <= 60 else ()
    wanted = set(named)
    label_points(
        axes, at, {k: str(label) for k, label in enumerate(embedding.labels) if label in wanted}
    )
    return figure


@styled()
def plot_shepard(embedding: Embedding) -> Figure:
    """Distances in the map against the dissimilarities; a sample of them in a large map."""
    n, matrix = len(embedding.positions), embedding.data.matrix
    if embedding.data.complete and n * n > 2 * _MOST_PAIRS:
        j, i = np.sort(np.random.default_rng(0).integers(n, size=(2, _MOST_PAIRS)), axis=0)
        i, j = i[i != j], j[i != j]
    else:
        i, j = np.nonzero(np.tril(~np.isnan(matrix), -1))
        i, j = i[:: len(i) // _MOST_PAIRS + 1], j[:: len(i) // _MOST_PAIRS + 1]
    figure = Figure((4.6, 4.2))
    axes: Axes = figure.subplots()
    distances = embedding.distances(i, j)
    size = float(np.clip(60 / np.sqrt(len(i)), 0.8, 3))
    axes.plot(
        matrix[i, j],
        distances,
        "o",
        color=COLOURS[0],
        markersize=size,
        markeredgewidth=0,
        alpha=0.7,
        rasterized=len(i) > 3000,
    )
    values = np.unique(matrix[i, j])
    label = "perfect fit" if embedding.monotone is None else "monotone fit"
    axes.plot(values, embedding.targets(values), color=COLOURS[1], label=label)
    axes.set(xlabel="dissimilarity", ylabel="distance in the map", title=_title(embedding))
    axes.legend(loc="upper left")
    return figure


@styled()
def plot_scree(embedding: Embedding) -> Figure:
    everything, figure = embedding.leading_eigenvalues, Figure((4.6, 3.2))
    values, axes, dim = everything[:25], figure.subplots(), embedding.positions.shape[1]
    numbers = np.arange(1, len(values) + 1)
    axes.bar(numbers[:dim], values[:dim], color=COLOURS[0], label="in the map")
    axes.bar(numbers[dim:], values[dim:], color="0.7", label="left out")
    if everything[-1] < -1e-6 * everything[0]:
        axes.axhline(
            -everything[-1], color=COLOURS[1], linestyle="--", label="size of the most negative"
        )
    axes.set(xlabel="axis", ylabel="eigenvalue of classical scaling")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def _title(embedding: Embedding) -> str:
    return f"{_METHODS.get(embedding.method, embedding.method)}, stress-1 {embedding.stress:.3g}"


def _axis_titles(embedding: Embedding) -> list[str]:
    """In classical MDS, each axis has its share of the sum of the positive eigenvalues."""
    if embedding.radius:
        return ["longitude (degrees)", "latitude (degrees)"]
    titles, n = ["axis 1", "axis 2"], len(embedding.positions)
    if embedding.method != "classical" or np.ptp(embedding.groups):
        return titles
    if len(values := embedding.leading_eigenvalues) == n:
        whole, total = "variance", values.clip(min=0).sum()
    else:  # the spectrum would take far longer than the map, but its sum is the trace
        whole, total = "net variance", embedding.trace
    for k, variance in enumerate(embedding.positions[:, :2].var(axis=0) if total > 0 else ()):
        titles[k] += f" ({100 * n * variance / total:.1f} % of the {whole})"
    return titles

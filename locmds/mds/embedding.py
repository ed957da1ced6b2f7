"""Coordinates from dissimilarities."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array, as_floats
from locmds.errors import InputError, listed, suggestion
from locmds.limits import check_memory
from locmds.mds.classical import cailliez_constant, lingoes_constant
from locmds.mds.dissimilarities import Dissimilarities, as_dissimilarities, from_square
from locmds.mds.features import from_features
from locmds.mds.iterate import Schedule
from locmds.mds.methods import Fitting
from locmds.mds.nonmetric import Ties
from locmds.mds.result import Embedding
from locmds.numerics.graphs import groups_of

METHODS = ("classical", "smacof", "nonmetric")


def embed(
    matrix: Any,
    dim: int = 2,
    method: str = "smacof",
    weights: Any = None,
    *,
    metric: str | None = None,
    labels: Sequence[Any] | None = None,
    power: float = 1.0,
    correction: str | None = None,
    ties: Ties = "weak",
    rank_images: bool = False,
    pinned: Mapping[Any, ArrayLike] | None = None,
    start: ArrayLike | None = None,
    starts: int | None = None,
    max_steps: int = 3000,
    tolerance: float | None = None,
    sphere: bool | float = False,
) -> Embedding:
    """Map points so that their distances match a matrix of dissimilarities, in which NaN is a gap.

    `matrix` is square, triangular, condensed, a list of pairs or a DataFrame; with `metric` it is
    a table of features. `power` is applied to the values first. `correction` ("cailliez" or
    "lingoes") is for `classical`; `ties` and `rank_images` are for `nonmetric`. The iterative
    methods take `weights`, points `pinned` by label, and a `start` or a number of `starts`.
    With `sphere` (True, or a radius), `smacof` maps onto a sphere, and distances are arcs.
    """
    iterative = {"weights": weights, "pinned": pinned, "start": start, "starts": starts}
    _check(
        method, correction, ties, rank_images, iterative, dim=dim, power=power, max_steps=max_steps
    )
    if sphere:
        if method != "smacof" or pinned or not 0 < sphere < np.inf:
            raise InputError(
                "a sphere takes the method smacof, a positive radius and no pinned points"
            )
        dim = 3
    data = from_features(matrix, metric, labels) if metric else as_dissimilarities(matrix, labels)
    n = len(data.labels)
    check_memory(100 * n * dim, f"a map in {dim:,} dimensions")
    if method == "nonmetric" or sphere or weights is not None or not data.complete:
        check_memory(n * n * (80 if method == "nonmetric" else 60), f"{method} on {n:,} points")
    weights = data.weights if weights is None else _weights(weights, data)
    data, transform, constant = _transformed(data, weights, power, correction)
    fixed = _pins(pinned or {}, data.labels, dim)
    first = None if start is None else _start(start, fixed)
    schedule = Schedule(starts or (None if start is None else 1), tolerance, max_steps)
    fit = Fitting(data, method, schedule, ties, rank_images, sphere)

    groups = np.zeros(n, int)
    if not data.complete:
        held = np.flatnonzero(~np.isnan(fixed[:, 0]))
        links = np.vstack(
            [np.argwhere(np.tril(~np.isnan(data.matrix), -1)), np.c_[held[1:], held[:-1]]]
        )
        groups = groups_of(links, np.ones(n, bool))
    if sphere and (groups.any() or n < 4 or not data.square_sums.any()):
        raise InputError("a sphere needs four points or more, all joined by distances")
    if groups.any():
        positions, steps = _side_by_side(fit, fixed, first, groups), 0
    else:
        positions, steps = fit.solve(fixed, first)
    embedding = fit.measure(positions, groups)
    if steps >= max_steps:
        data.notes.append(f"Stopped at the limit of {max_steps} steps, before the map settled.")
    return replace(embedding, steps=steps, constant=constant, transform=transform)


def _side_by_side(fit: Fitting, pinned: Array, start: Array | None, groups: Array) -> Array:
    """Map each group alone, and lay the maps along x with gaps between them."""
    data = fit.data
    if np.isnan(data.matrix).sum() == len(groups) * (len(groups) - 1):
        raise InputError("the matrix holds no dissimilarities")
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    members.sort(key=lambda chosen: (bool(np.isnan(pinned[chosen]).all()), -len(chosen)))
    positions, edge = np.zeros(pinned.shape), None
    gap = float(np.nanmax(data.matrix)) / 2 or 1.0
    for chosen in members:
        if len(chosen) > 1:
            cells = np.ix_(chosen, chosen)
            weights = None if data.weights is None else data.weights[cells]
            part = replace(from_square(data.matrix[cells], weights=weights), notes=data.notes)
            alone = replace(fit, data=part)
            positions[chosen] = alone.solve(
                pinned[chosen], None if start is None else start[chosen]
            )[0]
        if edge is not None:
            positions[chosen, 0] += edge + gap - positions[chosen, 0].min()
        edge = positions[chosen, 0].max()
    shown = (f"({listed((data.labels[k] for k in chosen[:3]), len(chosen))})" for chosen in members)
    data.notes.append(
        f"{len(members)} groups have no distance between them: {listed(shown)}. They are drawn "
        "side by side, and their places relative to each other mean nothing."
    )
    warnings.warn(data.notes[-1], stacklevel=3)
    return positions


def _check(
    method: str,
    correction: str | None,
    ties: str,
    rank_images: bool,
    iterative: dict[str, Any],
    **positive: float,
) -> None:
    choices = {"method": (method, METHODS), "ties": (ties, ("weak", "strong"))}
    choices["correction"] = correction or "lingoes", ("cailliez", "lingoes")
    for name, (value, allowed) in choices.items():
        if value not in allowed:
            raise InputError(f"{name} cannot be '{value}'. {suggestion(str(value), allowed)}")
    for name, number in positive.items():
        if not 0 < number < np.inf or (
            name != "power" and not isinstance(number, int | np.integer)
        ):
            raise InputError(
                f"{name} must be a positive {'number' if name == 'power' else 'integer'}, not "
                f"{number}"
            )
    unused = {"correction": correction and method != "classical"}
    unused |= {
        "ties": ties != "weak" and method != "nonmetric",
        "rank_images": rank_images and method != "nonmetric",
    }
    unused |= {
        name: value is not None and method == "classical" for name, value in iterative.items()
    }
    for name in filter(unused.get, unused):
        raise InputError(f"the method {method} does not take {name}")


def _transformed(
    data: Dissimilarities, weights: Array | None, power: float, correction: str | None
) -> tuple[Dissimilarities, Any, float]:
    """The data as they are fitted, the function that does the same to new values, and its
    constant."""
    matrix, constant, notes = data.matrix, 0.0, list(data.notes)
    if weights is not None and not weights[~np.eye(len(matrix), dtype=bool)].all():
        matrix = np.where(weights > 0, matrix, np.nan)
    if correction:
        if not data.complete:
            raise InputError("a correction needs a matrix without gaps")
        constant = (cailliez_constant if correction == "cailliez" else lingoes_constant)(
            matrix**power
        )
        notes.append(f"The {correction.title()} constant is {constant:.7g}.")
    transform = partial(_transform, power=power, correction=correction, constant=constant)
    if power != 1 or correction or matrix is not data.matrix:
        matrix = transform(matrix)
        np.fill_diagonal(matrix, 0)
        data = from_square(matrix, data.labels)
    return replace(data, notes=notes, weights=weights), transform, constant


def _transform(values: Array, power: float, correction: str | None, constant: float) -> Array:
    values = np.abs(values) ** power
    return np.sqrt(values**2 + 2 * constant) if correction == "lingoes" else values + constant


def _weights(weights: Any, data: Dissimilarities) -> Array:
    try:
        if isinstance(weights, np.ndarray) and weights.ndim == 2:
            weights = np.where(np.eye(*weights.shape) > 0, 0, np.ma.filled(weights, 0))
        given = as_dissimilarities(weights)
    except InputError as error:
        raise InputError(f"weights: {error}") from None
    matrix, where = (
        np.nan_to_num(given.matrix).astype(float),
        {k: i for i, k in enumerate(given.labels)},
    )
    if where.keys() == set(data.labels):
        order = [where[label] for label in data.labels]
        return matrix[np.ix_(order, order)]
    if given.labels != list(range(len(data.labels))):
        raise InputError("weights must have the same points as the dissimilarities")
    return matrix


def _pins(pinned: Mapping[Any, ArrayLike], labels: list[Any], dim: int) -> Array:
    fixed = np.full((len(labels), dim), np.nan)
    for label, point in pinned.items():
        if label not in labels:
            raise InputError(f"the pinned point '{label}' is not in the matrix")
        if np.shape(point) != (dim,) or not np.isfinite(as_floats(point)).all():
            raise InputError(f"the pinned point '{label}' needs {dim} finite coordinates")
        fixed[labels.index(label)] = point
    return fixed


def _start(start: ArrayLike, pinned: Array) -> Array:
    first = as_floats(start)
    if (
        first.shape != pinned.shape
        or not np.isfinite(first).all()
        or not np.ptp(first, axis=0).any()
    ):
        raise InputError(
            f"start must be {len(pinned)} finite points in {pinned.shape[1]}-D, not all the same"
        )
    return np.where(np.isnan(pinned), first, pinned)

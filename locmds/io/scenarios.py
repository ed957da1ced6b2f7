"""Read and check a scenario, and expand its sweep."""

import copy
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel, ValidationError

from locmds.errors import InputError, suggestion
from locmds.io.text import PathLike
from locmds.io.yaml_file import Document, KeyPath, read_yaml
from locmds.limits import check_limit
from locmds.own_code import load
from locmds.simulation.checks import conflicts, expected_links, site_conflicts
from locmds.simulation.scenario import Scenario
from locmds.simulation.scene import range_law
from locmds.smds.steps import check_kernel
from locmds.solvers.base import Solver
from locmds.solvers.custom import Custom
from locmds.solvers.registry import make_solver
from locmds.solvers.super_mds import SuperMds
from locmds.surfaces.base import Surface


@dataclass(frozen=True)
class Point:
    """One combination of the swept values."""

    values: dict[str, Any]
    scenario: Scenario
    solvers: dict[str, Solver]  # by label
    surface: Surface | None

    @property
    def own_code(self) -> list[Callable[..., Any]]:
        """The user's own solvers and laws of noise."""
        specs = self.scenario.measurements.range, self.scenario.assume.range
        laws = [law for spec in specs if callable(law := getattr(spec, "law", None))]
        return [s.load() for s in self.solvers.values() if isinstance(s, Custom)] + laws


def read_scenario(source: PathLike | Mapping[str, Any]) -> tuple[Scenario, list[Point]]:
    """The scenario as written, and its sweep points. All are checked before anything runs."""
    document, folder = _open(source)
    sweep = _sweep(document)
    choices = itertools.product(*(range(len(values)) for values in sweep.values()))
    files: dict[str, Any] = {}  # each surface and floor plan is read once
    points = [
        _point(document, dict(zip(sweep, choice, strict=True)), folder, files) for choice in choices
    ]
    rows = sum(point.scenario.trials * len(point.solvers) for point in points)
    check_limit("rows of trials", rows, document.place(("trials",)))
    try:
        written = Scenario.model_validate(document.data)
    except ValidationError as error:
        # A swept key may be left out, but what is written must be valid.
        for problem in error.errors():
            path = _written_path(document.data, problem["loc"])
            if ".".join(map(str, path)) in sweep and problem["type"] != "missing":
                raise InputError(f"{document.place(path)}: {_explain(problem, path)}") from None
        written = points[0].scenario.model_copy(update={"sweep": sweep})
    return written, points


def read_site(
    source: PathLike | Mapping[str, Any],
    changes: Mapping[str, Any] | None = None,
    name: str = "scenario",
) -> Scenario:
    """A scenario to plan for: as written, with `changes` by dotted key. It needs no nodes yet."""
    document, folder = _open(source, name)
    sweep = _sweep(document)
    sources = document.data.setdefault("sources", {})
    if isinstance(sources, dict) and "at" not in sources:
        sources.setdefault("count", 1)
    for key, value in (changes or {}).items():
        try:
            _assign(document.data, key.split("."), _plain(value))
        except (AttributeError, TypeError, ValueError):
            raise InputError(f"{document.name}: the scenario has no place for '{key}'") from None
    try:
        scenario, place = _validated(document, {}, folder, {})
    except InputError:  # a swept key may be left out
        scenario, place = _validated(document, dict.fromkeys(sweep, 0), folder, {})
    if scenario.measurements.edge_angles:
        raise InputError(f"{place(('measurements', 'edge_angles'))}: a plan cannot use edge_angles")
    if not scenario.region.surface:
        for path, cause in site_conflicts(scenario):
            raise InputError(f"{place(path)}: {cause}")
    return scenario


def _open(source: PathLike | Mapping[str, Any], name: str = "scenario") -> tuple[Document, Path]:
    """The document, and the folder from which its files are found."""
    if isinstance(source, Mapping):
        document, folder = Document(name, _plain(source)), Path()
    else:
        document, folder = read_yaml(source), Path(source).parent
    if not isinstance(document.data, dict):
        raise InputError(f"{document.name}: expected keys such as region, sources and measurements")
    return document, folder


def _sweep(document: Document) -> dict[str, list[Any]]:
    sweep = document.data.get("sweep") or {}
    if not isinstance(sweep, dict):
        raise InputError(
            f"{document.place(('sweep',))}: sweep maps keys to lists, as in links.radius: [4, 8]"
        )
    for key, values in sweep.items():
        if not isinstance(values, list) or not values or key.startswith("sweep"):
            raise InputError(
                f"{document.place(('sweep', key))}: sweep.{key} needs a scenario key and a list "
                "of values"
            )
    check_limit("sweep points", math.prod(map(len, sweep.values())), document.place(("sweep",)))
    return sweep


def _plain(value: Any) -> Any:
    """Python's tuples, arrays, paths and polygons, as YAML would give them."""
    if isinstance(value, Mapping):
        return {key if callable(key) else str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "wkt", value)


def _validated(
    document: Document, choice: dict[str, int], folder: Path, files: dict[str, Any]
) -> tuple[Scenario, Callable[[KeyPath], str]]:
    """The scenario at one sweep point, with its floor plan loaded, and where each key stands."""
    data = copy.deepcopy({key: value for key, value in document.data.items() if key != "sweep"})
    for key, value in _swept(document, choice).items():
        try:
            _assign(data, key.split("."), copy.deepcopy(value))
        except (AttributeError, IndexError, TypeError, ValueError):
            raise InputError(
                f"{document.place(('sweep', key))}: the scenario has no '{key}' to sweep"
            ) from None

    def place(path: KeyPath) -> str:
        for key, k in choice.items():
            dotted = ".".join(map(str, path))
            if f"{dotted}.".startswith(f"{key}.") or (
                path and path not in document.lines and key.startswith(dotted)
            ):
                return document.place(("sweep", key, k))
        return document.place(path)

    try:
        scenario = Scenario.model_validate(data)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and a union fails once per choice.
        problem = max(error.errors(), key=lambda e: (e["type"] == "extra_forbidden", len(e["loc"])))
        path = _written_path(data, problem["loc"])
        raise InputError(f"{place(path)}: {_explain(problem, path)}") from None
    if isinstance(name := scenario.region.walls, str):
        try:
            if name not in files:
                files[name] = _floor_plan(folder / name, scenario) if name else []
        except InputError as error:
            if document.name == name:  # a floor plan that stands in for a scenario
                raise
            raise InputError(f"{place(('region', 'walls'))}: {error}") from None
        region = scenario.region.model_copy(update={"walls": files[name]})
        scenario = scenario.model_copy(update={"region": region})
    for section in ("measurements", "assume"):
        try:
            scenario = _with_own_law(scenario, section, folder)
        except InputError as error:
            raise InputError(f"{place((section, 'range', 'law'))}: {error}") from error.__cause__
    return scenario, place


def _with_own_law(scenario: Scenario, section: str, folder: Path) -> Scenario:
    """With a user's law of ranges in place of its name, once it has passed a trial."""
    spec = getattr(scenario, section).range
    law = getattr(spec, "law", "")
    if not callable(law) and ":" not in law:
        return scenario
    spec = spec.model_copy(update={"law": load(law, folder, "noise law")})
    own, distances = range_law(spec), np.array([[1.0, 2.0, 3.0]])
    try:
        readings = own.sample(distances, np.random.default_rng(0))
        if spec.sigma:
            own.score(readings, distances) / own.information(distances)
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"{type(error).__name__}: {error}. A law is a function (distances, sigma, rng), or a "
            "class of sigma with sample, score and information."
        ) from error
    ranging = getattr(scenario, section).model_copy(update={"range": spec})
    return scenario.model_copy(update={section: ranging})


def _swept(document: Document, choice: dict[str, int]) -> dict[str, Any]:
    return {key: document.data["sweep"][key][k] for key, k in choice.items()}


def _floor_plan(path: Path, scenario: Scenario) -> list[Any]:
    """Its lines, checked against the region's outline or else against the anchors."""
    from locmds.io.floor_plans import read_walls

    floor = scenario.region.floor()
    known = floor.exterior.coords if floor else [point[:2] for point in scenario.anchors.points]
    return [line.tolist() for line in read_walls(path, known).lines]


def _point(
    document: Document, choice: dict[str, int], folder: Path, files: dict[str, Any]
) -> Point:
    scenario, place = _validated(document, choice, folder, files)
    surface = None
    if ground := scenario.region.surface:
        from locmds.io.surfaces import surface_of

        try:
            if (key := ground.model_dump_json(exclude={"height_sigma"})) not in files:
                files[key] = surface_of(ground, folder)
        except InputError as error:
            raise InputError(f"{place(('region', 'surface'))}: {error}") from None
        surface = files[key]
    for path, cause in conflicts(scenario, surface):
        raise InputError(f"{place(path)}: {cause}")
    solvers: dict[str, Solver] = {}
    for k, spec in enumerate(scenario.solvers):
        try:
            label, solver = make_solver(spec, folder)
            setting = ["surface"] * bool(surface) + ["motion"] * bool(scenario.motion)
            if objection := solver.objection(scenario.kinds + setting, scenario.region.dim):
                raise InputError(
                    f"{label} {objection}. Change measurements, or remove this solver."
                )
            if isinstance(solver, SuperMds) and scenario.measurements.edge_angles:
                edges = scenario.nodes if solver.kernel == "reduced" else expected_links(scenario)
                check_kernel(round(edges))
            if label in solvers:
                raise InputError(f"{label} is listed twice. Remove one, or give it a label.")
        except InputError as error:
            raise InputError(f"{place(('solvers', k))}: {error}") from error.__cause__
        solvers[label] = solver
    return Point(_swept(document, choice), scenario, solvers, surface)


def _assign(data: Any, path: list[str], value: Any) -> None:
    key: Any = int(path[0]) if isinstance(data, list) else path[0]
    if len(path) == 1:
        data[key] = value
        return
    if isinstance(data, dict) and data.get(key) is None:
        data[key] = {}
    _assign(data[key], path[1:], value)


def _written_path(data: Any, location: KeyPath) -> KeyPath:
    """Pydantic's location without the names that it gives to the choices of a union."""
    path: list[str | int] = []
    step: Any
    for step in location:
        if (isinstance(data, dict) and step in data) or (
            isinstance(data, list) and isinstance(step, int)
        ):
            path.append(step)
            data = data[step]
    return tuple(path)


def _explain(problem: Any, path: KeyPath) -> str:
    key, dotted = problem["loc"][-1] if problem["loc"] else "", ".".join(map(str, path))
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{dotted}'. {suggestion(str(key), _keys_at(path[:-1]))}"
    if problem["type"] == "missing":
        return f"{dotted or 'the scenario'} lacks '{key}'. Add it."
    if problem["type"] == "value_error":
        return f"{dotted}: {problem['ctx']['error']}"
    shown = "nothing" if problem["input"] is None else f"{problem['input']!r:.60}"
    if problem["type"] == "model_type":
        return f"{dotted} should hold keys ({', '.join(_keys_at(path))}), not {shown}"
    return f"{dotted}: {problem['msg'][0].lower()}{problem['msg'][1:]}; found {shown}"


def _keys_at(path: KeyPath) -> list[str]:
    section: Any = Scenario
    for step in path:
        annotation = section.model_fields[step].annotation
        choices = (annotation, *get_args(annotation))
        section = next(c for c in choices if isinstance(c, type) and issubclass(c, BaseModel))
    return list(section.model_fields)

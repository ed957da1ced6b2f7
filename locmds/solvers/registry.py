"""Solvers by name."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from locmds.errors import InputError, suggestion
from locmds.models.kinds import KINDS
from locmds.solvers.base import Solver
from locmds.solvers.classical_mds import ClassicalMds
from locmds.solvers.custom import Custom
from locmds.solvers.device import Device
from locmds.solvers.gmds import Gmds
from locmds.solvers.ml import MaximumLikelihood
from locmds.solvers.nonmetric_mds import NonmetricMds
from locmds.solvers.range_free import DvHop, HopMds
from locmds.solvers.sdp import Sdp
from locmds.solvers.smacof import Smacof
from locmds.solvers.super_mds import SuperMds
from locmds.solvers.tracked import Filter, Smoother
from locmds.solvers.trilateration import Trilateration

SOLVERS: dict[str, Any] = {
    "classical_mds": ClassicalMds,
    "smacof": Smacof,
    "nonmetric_mds": NonmetricMds,
    "super_mds": SuperMds,
    "trilateration": Trilateration,
    "dv_hop": DvHop,
    "hop_mds": HopMds,
    "sdp": Sdp,
    "embedded": Device,
    "gmds": Gmds,
    "ml": MaximumLikelihood,
    "filter": Filter,
    "smoother": Smoother,
}


def make_solver(spec: Any, folder: Path = Path()) -> tuple[str, Solver]:
    """The label and the solver for a name, a function, or {name: {option: value}}."""
    name = spec
    options: Any = {}
    if isinstance(spec, Mapping) and len(spec) == 1:
        [(name, options)] = spec.items()
    if not (callable(name) or isinstance(name, str)) or not isinstance(options or {}, Mapping):
        raise InputError("a solver is a name, or {name: {option: value}}")
    options = dict(options or {})
    label = options.pop("label", None)
    solver: Solver
    if callable(name) or ":" in name:
        uses = _kinds(options.pop("uses", None))
        solver = Custom(name, options, folder, uses)
        solver.load()
    elif name in SOLVERS:
        _check_options(name, options)
        solver = SOLVERS[name](**options)
    else:
        raise InputError(f"there is no solver '{name}'. {suggestion(name, SOLVERS)}")
    shown = ", ".join(
        f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in options.items()
    )
    name = name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)
    return str(label or (f"{name}({shown})" if shown else name)), solver


def _kinds(uses: Any) -> tuple[str, ...]:
    kinds = tuple(uses) if isinstance(uses, list | tuple) else () if uses is None else (uses,)
    for kind in map(str, kinds):
        if kind not in KINDS:
            raise InputError(f"uses: there is no reading '{kind}'. {suggestion(kind, KINDS)}")
    return kinds


def _check_options(name: str, options: dict[str, Any]) -> None:
    types = {option.name: option.type for option in fields(SOLVERS[name])}
    for key, value in options.items():
        if key not in types:
            raise InputError(f"{name} has no option '{key}'. {suggestion(key, [*types, 'label'])}")
        if types[key] is bool and not isinstance(value, bool):
            raise InputError(f"{name}'s {key} is true or false, not '{value}'")
        if types[key] in (int, float) and type(value) not in (int, types[key]):
            raise InputError(
                f"{name}'s {key} must be a{'n integer' if types[key] is int else ' number'}, "
                f"not '{value}'"
            )
        if (choices := get_args(types[key])) and value not in choices:
            raise InputError(
                f"{name}'s {key} cannot be '{value}'. {suggestion(str(value), choices)}"
            )

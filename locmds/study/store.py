"""The finished chunks of a study, kept so that it can resume."""

import hashlib
import inspect
import pickle
import shutil
import uuid
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from locmds.arrays import Array, source_digest
from locmds.errors import InputError
from locmds.io.scenarios import Point
from locmds.io.text import replacing
from locmds.simulation.scores import Distribution
from locmds.study.chunk import Score

CHUNKS = ".chunks"
_TABLES = "columns", "nodes"


class ChunkStore:
    """Chunks lie in a folder named for the scenario and for all else that decides their numbers."""

    def __init__(
        self, out: Path, scenario: str, points: list[Point], overwrite: bool, per_node: bool
    ) -> None:
        name = _digest(scenario.encode())
        self._folder = out / CHUNKS / f"{name}-{_fingerprint(points)}{'n' * per_node}"
        for other in set((out / CHUNKS).glob("*-*")) - {self._folder}:
            if not (overwrite or other.name.startswith(name) or (out / "summary.csv").exists()):
                raise InputError(
                    f"{out} holds an unfinished study of another scenario. "
                    "Choose another folder, or replace it with --overwrite."
                )
            shutil.rmtree(other)

    def has(self, task: int) -> bool:
        return (self._folder / f"{task}.npz").exists()

    def save(self, task: int, scores: dict[str, Score]) -> None:
        arrays: dict[str, Any] = {}
        for k, score in enumerate(scores.values()):
            for table in _TABLES:
                for name, c in getattr(score, table).items():
                    arrays[f"{k} {table} {name}"] = c.astype(str) if c.dtype == object else c
            for part in ("errors", "bounds"):
                arrays[f"{k} {part}"] = np.stack(list(vars(getattr(score, part)).values()))
            arrays[f"{k} pairs"], arrays[f"{k} seconds"] = score.pairs, np.array(score.seconds)
        with replacing(self._folder / f"{task}.npz") as temporary:
            np.savez(temporary, **arrays)

    def load(self, task: int, point: Point) -> dict[str, Score] | None:
        """None if the file is damaged."""
        scores = {}
        try:
            with np.load(self._folder / f"{task}.npz") as arrays:
                for k, label in enumerate(point.solvers):
                    columns, nodes = (_table(arrays, f"{k} {table} ") for table in _TABLES)
                    errors, bounds = (
                        Distribution(a[0].astype(np.int32), *a[1:])
                        for a in (arrays[f"{k} errors"], arrays[f"{k} bounds"])
                    )
                    pairs, seconds = arrays[f"{k} pairs"], float(arrays[f"{k} seconds"])
                    scores[label] = Score(columns, nodes, errors, bounds, pairs, seconds)
        except (BadZipFile, EOFError, KeyError, ValueError):
            return None
        return scores


def _table(arrays: Any, prefix: str) -> dict[str, Array]:
    table = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
    return {name: c.astype(object) if c.dtype.kind == "U" else c for name, c in table.items()}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _fingerprint(points: list[Point]) -> str:
    """Of our own source, numpy's version, surfaces, walls, and the source of users' own code."""
    parts = [source_digest(), np.__version__.encode()]
    parts += map(pickle.dumps, dict.fromkeys(p.surface for p in points))
    parts += [repr(p.scenario.region.walls).encode() for p in points]
    for function in dict.fromkeys(code for p in points for code in p.own_code):
        try:
            closure = None if isinstance(function, type) else function.__closure__
            parts.append(Path(inspect.getfile(function)).read_bytes() + repr(closure).encode())
        except (
            AttributeError,
            OSError,
            TypeError,
        ):  # it may have changed, for all that we can tell
            parts.append(uuid.uuid4().bytes)
    return _digest(b"".join(parts))

"""A study's output folder."""

import platform
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from locmds import __version__
from locmds.errors import InputError
from locmds.io.tables import write_table
from locmds.io.text import staged
from locmds.io.yaml_file import read_yaml
from locmds.simulation.scenario import Scenario
from locmds.study.store import CHUNKS
from locmds.study.summary import Study

_RECORD = "resolved.yaml"
_TABLES = "summary", "trials", "differences", "node_errors"


@contextmanager
def claimed(folder: Path, scenario: Scenario, overwrite: bool) -> Iterator[None]:
    """Keep other studies out of the folder. The system frees the lock if this process is killed."""
    from filelock import FileLock, Timeout

    _check(folder, scenario, overwrite)  # so that a folder that is refused gains no lock file
    (folder / CHUNKS).mkdir(exist_ok=True)
    try:
        held = FileLock(folder / CHUNKS / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another study is running in {folder}. Wait for it, or choose another folder."
        ) from None
    with held:
        _check(folder, scenario, overwrite)  # the other one may have just finished
        yield


def _check(folder: Path, scenario: Scenario, overwrite: bool) -> None:
    """Refuse a folder that holds other results, or that cannot be written, before any work."""
    if not overwrite and any(
        (folder / name).exists() for name in (_RECORD, "summary.csv", "trials.csv")
    ):
        earlier = read_yaml(folder / _RECORD).data if (folder / _RECORD).exists() else None
        if not isinstance(earlier, dict) or earlier | {"versions": {}} != resolved(scenario):
            raise InputError(
                f"{folder} holds the results of another scenario. "
                "Choose another folder, or replace them with --overwrite."
            )
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def write_results(folder: Path, study: Study, style: Any) -> None:
    """Write everything aside first, so that a failure leaves the earlier results whole."""
    from locmds.study.figures import draw_figures

    versions = {"locmds": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "scipy", "numba", "shapely")}
    record = resolved(study.scenario) | {"versions": versions}
    tables = {name: getattr(study, name) for name in _TABLES}
    replaces = (folder / _RECORD).exists()
    with staged(folder) as aside:
        for name, table in tables.items():
            if table:
                write_table(aside / f"{name}.csv", table)
        text = yaml.dump(
            record, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
        )
        (aside / _RECORD).write_text(text, encoding="utf-8")
        draw_figures(study, aside, style, text)
    for name, table in tables.items():
        if replaces and not table:  # an earlier study's would pass for this one's
            (folder / f"{name}.csv").unlink(missing_ok=True)


def resolved(scenario: Scenario) -> dict[str, Any]:
    """The scenario with every default filled in. A function stands as its import path."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {plain(key): plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        if callable(value):
            return f"{value.__module__}:{getattr(value, '__qualname__', type(value).__name__)}"
        return value

    record: dict[str, Any] = plain(scenario.model_dump(exclude_none=True))
    return record | {"versions": {}}


class _Dumper(yaml.CSafeDumper):
    """Quotes text that starts like a number, since we read more forms of number than PyYAML."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "'" if data[:1] in "+-.0123456789" else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)

"""Run a study."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from locmds.errors import InputError
from locmds.io.scenarios import Point, read_scenario
from locmds.io.text import PathLike
from locmds.limits import check_memory
from locmds.simulation.scenario import Scenario
from locmds.simulation.scene import chunks
from locmds.study.chunk import score_chunk
from locmds.study.folder import claimed, resolved, write_results
from locmds.study.store import ChunkStore
from locmds.study.summary import Study, Tally, summarise
from locmds.study.workers import score_all

_BYTES_A_ROW = 200  # of the errors per node, while their pieces are joined


def run(
    scenario: PathLike | Mapping[str, Any],
    *,
    workers: int | None = None,
    cluster: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    per_node: bool = False,
    style: Any = None,
) -> Study:
    """Run a Monte-Carlo study from a YAML file or a dict. It writes nothing unless `out` is given.

    A long study uses every core, or so many `workers`, or the Dask scheduler at `cluster`; the
    results are the same. With `out`, it goes on from the chunks that an earlier run finished.
    `per_node` keeps each source's error in each trial. `style` is matplotlib's, for the figures.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    written, points = read_scenario(scenario)
    if per_node:
        rows = sum(p.scenario.trials * len(p.solvers) * p.scenario.sources.size for p in points)
        check_memory(_BYTES_A_ROW * rows, f"the {rows:,} rows of errors per node")
    if style is not None:
        from locmds.plot.style import styled

        with styled(style):  # so that a bad one is refused before the work
            pass
    if out is None:
        return _run(written, points, None, workers, cluster, progress, per_node)
    with claimed(Path(out), written, overwrite):
        store = ChunkStore(Path(out), repr(resolved(written)), points, overwrite, per_node)
        study = _run(written, points, store, workers, cluster, progress, per_node)
        write_results(Path(out), study, style)
    return study


def _run(
    written: Scenario,
    points: list[Point],
    store: ChunkStore | None,
    workers: int | None,
    cluster: str | None,
    progress: bool,
    per_node: bool,
) -> Study:
    tasks = [(k, chunk) for k, point in enumerate(points) for chunk in chunks(point.scenario)]
    kept = [bool(store and store.has(number)) for number in range(len(tasks))]
    to_do = [
        (points[k], chunk, per_node)
        for (k, chunk), have in zip(tasks, kept, strict=True)
        if not have
    ]
    fresh = score_all(to_do, workers, cluster)
    tallies = [{label: Tally() for label in point.solvers} for point in points]
    total = sum(point.scenario.trials for point in points)
    with tqdm(
        total=total, unit=" trials", disable=not progress, file=sys.stderr, leave=False
    ) as bar:
        for number, (k, chunk) in enumerate(tasks):
            scores = store.load(number, points[k]) if store and kept[number] else None
            if scores is None:
                scores = score_chunk(points[k], chunk, per_node) if kept[number] else next(fresh)
                if store:
                    store.save(number, scores)
            for label, score in scores.items():
                tallies[k][label].add(score)
            bar.update(len(score.columns["trial"]))
        next(fresh, None)  # lets the workers go
    study = summarise(written, points, tallies)
    if any(kept):
        study.notes.append(f"{sum(kept)} of {len(tasks)} chunks were taken from an earlier run.")
    return study

"""Run a study's chunks, on as many workers as asked for."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from locmds.errors import InputError
from locmds.io.scenarios import Point, read_scenario
from locmds.io.text import PathLike
from locmds.simulation.scene import chunks
from locmds.study.chunk import Score, score_chunk
from locmds.study.folder import check_folder, write_results
from locmds.study.summary import Study, Tally, summarise


def run(
    scenario: PathLike | Mapping[str, Any],
    *,
    workers: int = 1,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Study:
    """Run a Monte-Carlo study from a YAML file or a dict. It writes nothing unless `out` is given.

    The results do not depend on `workers`.
    """
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    written, points = read_scenario(scenario)
    if out is not None:
        check_folder(Path(out), written, overwrite)
    tasks = [(k, chunk) for k, point in enumerate(points) for chunk in chunks(point.scenario)]
    tallies = [{label: Tally() for label in point.solvers} for point in points]
    total = sum(point.scenario.trials for point in points)
    with tqdm(
        total=total, unit=" trials", disable=not progress, file=sys.stderr, leave=False
    ) as bar:
        work = ((points[k], chunk) for k, chunk in tasks)
        for (k, _), scores in zip(tasks, _in_order(work, workers), strict=True):
            for label, score in scores.items():
                tallies[k][label].add(score)
            bar.update(len(score.columns["trial"]))
    study = summarise(written, points, tallies)
    if out is not None:
        write_results(Path(out), study)
    return study


def _in_order(work: Iterable[tuple[Point, range]], workers: int) -> Iterator[dict[str, Score]]:
    if workers == 1:
        yield from (score_chunk(*task) for task in work)
    else:
        from joblib import Parallel, delayed

        yield from Parallel(workers, return_as="generator")(delayed(score_chunk)(*t) for t in work)

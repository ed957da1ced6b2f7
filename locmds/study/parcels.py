"""Tasks that carry all they need, since a worker may share no disk with us."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from locmds.errors import WorkerError
from locmds.io.scenarios import Point
from locmds.solvers.custom import Custom
from locmds.study.chunk import Score, score_chunk

Task = tuple[Point, range, bool]  # the arguments of score_chunk
Parcel = tuple[bytes, bytes, range, bool]  # the same, with the point and its surface packed apart
Scores = dict[str, Score]


def parcels(tasks: Sequence[Task]) -> Iterator[Parcel]:
    import cloudpickle

    packed: dict[int, bytes] = {}
    for point, chunk, per_node in tasks:
        if id(point) not in packed:
            solvers = dict(point.solvers)
            for label, solver in solvers.items():
                if isinstance(solver, Custom):
                    solvers[label] = replace(solver, function=solver.load())
            for function in point.own_code:
                module = sys.modules.get(getattr(function, "__module__", ""))
                if (
                    module
                    and "site-packages" not in (getattr(module, "__file__", "") or "site-packages")
                    and not module.__name__.startswith("locmds")
                ):
                    cloudpickle.register_pickle_by_value(module)
            packed[id(point)] = cloudpickle.dumps(replace(point, solvers=solvers, surface=None))
        if id(point.surface) not in packed:
            packed[id(point.surface)] = pickle.dumps(point.surface)
        yield packed[id(point)], packed[id(point.surface)], chunk, per_node


def worker_job() -> Callable[[Parcel], Scores | str]:
    """What a worker runs. It returns the scores, or what it has if that is not what we have.

    These functions are local so that they travel by value: they must run beside any locmds or none.
    """

    def installed() -> str:
        try:
            import numpy

            from locmds import __version__
            from locmds.arrays import source_digest
        except ImportError as error:
            return f"no locmds that works ({error})"
        release = ".".join(numpy.__version__.split(".")[:2])  # its random streams may change
        return f"locmds {__version__} (source {source_digest().hex()[:8]}) with numpy {release}"

    ours = installed()

    def score(parcel: Parcel) -> Any:  # an annotation of ours would travel too
        import socket

        if (theirs := installed()) != ours:
            return f"a worker on {socket.gethostname()} has {theirs}, but this study runs {ours}"
        from locmds.study.parcels import score_parcel

        return score_parcel(*parcel)

    return score


def accepted(answer: Scores | str) -> Scores:
    if isinstance(answer, str):
        raise WorkerError(
            f"{answer}. Its numbers could differ: install the same on every machine, and restart "
            "the workers."
        )
    return answer


def score_parcel(point: bytes, surface: bytes, chunk: range, per_node: bool) -> Scores:
    return score_chunk(replace(_unpacked(point), surface=_unpacked(surface)), chunk, per_node)


@lru_cache(maxsize=4)
def _unpacked(parcel: bytes) -> Any:
    """A worker keeps what it has unpacked, so it builds a surface's tables once."""
    return pickle.loads(parcel)

"""Score chunks here, on this machine's cores or on a Dask cluster. Results come back in order."""

import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

from locmds.errors import InputError
from locmds.io.scenarios import Point
from locmds.solvers.custom import Custom
from locmds.study.chunk import Score, score_chunk

Task = tuple[Point, range]
_WORTH_WORKERS = 4.0  # seconds of work left; starting processes costs about one


def score_all(
    tasks: Sequence[Task], workers: int | None, cluster: str | None
) -> Iterator[dict[str, Score]]:
    """With no number of `workers`, it uses every core once the study proves long enough."""
    if cluster:
        yield from _on_cluster(_parcels(tasks), cluster)
        return
    done, left, paces = 0, sum(len(chunk) for _, chunk in tasks), []
    while done < len(tasks) and (workers or 1) == 1:
        began, trials = time.perf_counter(), len(tasks[done][1])
        scores = score_chunk(*tasks[done])
        paces.append((time.perf_counter() - began) / trials)
        done, left = done + 1, left - trials
        yield scores
        # The first chunks also load and compile, so the quickest one sets the pace.
        if workers is None and done > 1 and min(paces) * left > _WORTH_WORKERS:
            break
    if done < len(tasks):
        from joblib import Parallel, delayed

        calls = (delayed(_score_parcel)(*parcel) for parcel in _parcels(tasks[done:]))
        with _deaf_children():
            results = Parallel(workers or -1, return_as="generator")(calls)
        yield from results


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Processes started meanwhile leave Ctrl-C to us, and print no tracebacks of their own."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


def _parcels(tasks: Sequence[Task]) -> Iterator[tuple[bytes, bytes, range]]:
    """Tasks that carry all they need, since a worker may share no disk with us."""
    import cloudpickle

    packed: dict[int, bytes] = {}
    for point, chunk in tasks:
        if id(point) not in packed:
            solvers = dict(point.solvers)
            for label, solver in solvers.items():
                if isinstance(solver, Custom):
                    solvers[label] = replace(solver, function=(function := solver.load()))
                    module = sys.modules.get(getattr(function, "__module__", ""))
                    if (
                        module
                        and "site-packages"
                        not in (getattr(module, "__file__", "") or "site-packages")
                        and not module.__name__.startswith("locmds")
                    ):
                        cloudpickle.register_pickle_by_value(module)
            packed[id(point)] = cloudpickle.dumps(replace(point, solvers=solvers, surface=None))
        if id(point.surface) not in packed:
            packed[id(point.surface)] = pickle.dumps(point.surface)
        yield packed[id(point)], packed[id(point.surface)], chunk


@lru_cache(maxsize=4)
def _unpacked(parcel: bytes) -> Any:
    """A worker keeps what it has unpacked, so it builds a surface's tables once."""
    return pickle.loads(parcel)


def _score_parcel(point: bytes, surface: bytes, chunk: range) -> dict[str, Score]:
    return score_chunk(replace(_unpacked(point), surface=_unpacked(surface)), chunk)


def _on_cluster(
    parcels: Iterator[tuple[bytes, bytes, range]], address: str
) -> Iterator[dict[str, Score]]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'a cluster needs an extra: in the locmds folder, run pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        waiting: deque[Any] = deque()
        window = 8 * max(sum(client.nthreads().values()), 8)
        for parcel in parcels:
            waiting.append(client.submit(_score_parcel, *parcel, pure=False))
            if len(waiting) >= window:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

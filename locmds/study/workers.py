"""Score chunks here, on this machine's cores or on a Dask cluster. Results come back in order."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress

from locmds.errors import WorkerError
from locmds.study.chunk import score_chunk
from locmds.study.cluster import on_cluster
from locmds.study.parcels import Scores, Task, accepted, parcels, worker_job

_WORTH_WORKERS = 4.0  # seconds of work left; starting processes costs about one
_WATCH_EVERY = 0.5  # seconds


def score_all(tasks: Sequence[Task], workers: int | None, cluster: str | None) -> Iterator[Scores]:
    """With no number of `workers`, it uses every core once the study proves long enough."""
    if cluster:
        yield from on_cluster(parcels(tasks), cluster)
        return
    done, left, paces = 0, sum(len(chunk) for _, chunk, _ in tasks), []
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
        yield from _on_cores(tasks[done:], workers or -1)


def _on_cores(tasks: Sequence[Task], workers: int) -> Iterator[Scores]:
    from joblib import Parallel, delayed

    pool = Parallel(workers, return_as="generator", initializer=_end_with, initargs=(os.getpid(),))
    try:
        with _deaf_children():
            answers = pool(map(delayed(worker_job()), parcels(tasks)))
        yield from map(accepted, answers)
    except BrokenExecutor as error:
        raise WorkerError.died("a worker process died") from error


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


def _end_with(parent: int) -> None:
    """Run in each worker: a study that is killed cannot tell its workers to stop."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            study = psutil.Process(parent)
            while study.is_running() and study.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_EVERY)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

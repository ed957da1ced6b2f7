"""Score parcels on a Dask cluster."""

import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from locmds.errors import InputError, WorkerError
from locmds.study.parcels import Parcel, Scores, accepted, worker_job

_CONNECTING = 10.0  # seconds, also for a scheduler that was lost to come back
_PATIENCE = 2.0  # seconds without a result before we ask whether anyone is working


def on_cluster(parcels: Iterator[Parcel], address: str) -> Iterator[Scores]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            'a cluster needs an extra: in the locmds folder, run pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=_CONNECTING, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with _without_its_log(), client:
        try:
            yield from _in_order(client, parcels)
        except KilledWorker as error:
            raise WorkerError.died(
                f"{error.allowed_failures + 1} workers died on the same trials"
            ) from None
        except Exception as error:  # Dask has several errors for this, and no class for them all
            if client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise WorkerError(f"the Dask scheduler at {address} was lost.") from error


@contextmanager
def _without_its_log() -> Iterator[None]:
    """The client logs a traceback for a lost scheduler, which we report in a line."""
    logger = logging.getLogger("distributed.client")
    earlier = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(earlier)


def _in_order(client: Any, parcels: Iterator[Parcel]) -> Iterator[Scores]:
    waiting: deque[Any] = deque()
    job, window = worker_job(), 8 * max(sum(client.nthreads().values()), 8)
    for parcel in parcels:
        waiting.append(client.submit(job, parcel, pure=False))
        if len(waiting) >= window:
            yield _result(client, waiting.popleft())
    while waiting:
        yield _result(client, waiting.popleft())


def _result(client: Any, future: Any) -> Scores:
    """A batch queue may start workers hours later, so it waits for them, and says so."""
    said = False
    while True:
        try:
            return accepted(future.result(timeout=_PATIENCE))
        except TimeoutError:
            if future.status == "error":
                raise
        idle, address = not client.nthreads(), client.scheduler.address
        if idle and not said:
            with tqdm.external_write_mode():
                logging.getLogger("locmds").warning(
                    f"The cluster has no workers. Waiting for one: dask worker {address}"
                )
        said = idle

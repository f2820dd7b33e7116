"""Independent jobs on Dask."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from unittest.mock import patch

from oilbird.errors import InputError

Job = TypeVar("Job")
CONNECT_WITHIN_S = 10


@contextmanager
def cluster(scheduler: str | None, workers: int) -> Iterator[Any]:
    """A client of that scheduler, or else of worker processes on this computer."""
    import dask
    from distributed import Client, LocalCluster

    if scheduler:
        try:
            client = Client(scheduler, timeout=CONNECT_WITHIN_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from error
        with client:
            yield client
        return
    # Dask has its workers hand memory back at every chance, which costs a run a third more time.
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
        patch.dict(os.environ),  # Dask leaves its workers' variables in ours
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # a scheduler runs any code, so other users of this computer are kept out
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=None,  # or one large drive would be killed for taking more than an even share
            silence_logs=logging.CRITICAL,
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def spread(client: Any, function: Callable[[Job], Any], jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
    """Each job's number with its result or its exception, as they finish."""
    from distributed.client import ClosedClientError

    unfinished = set(range(len(jobs)))
    try:
        for number, result in _results(client, function, jobs):
            unfinished.remove(number)
            yield number, result
    except (OSError, ClosedClientError):
        for number in unfinished:
            yield number, ConnectionError("the scheduler was lost")


def _results(client: Any, function: Callable[[Job], Any], jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
    """Dask blames a worker's death on every job that it was given. So few are handed out at a time, and one
    that is blamed gets another chance alone.
    """
    from distributed import KilledWorker

    waiting, suspects = deque(range(len(jobs))), []
    running: dict[Any, int] = {}
    finished: SimpleQueue[Any] = SimpleQueue()
    while waiting or running:
        for _ in range(min(len(waiting), sum(client.nthreads().values()) + 1 - len(running))):
            future = client.submit(function, jobs[waiting[0]], pure=False)
            running[future] = waiting.popleft()
            future.add_done_callback(finished.put)
        try:
            future = finished.get(timeout=5)
        except Empty:  # workers may have joined
            continue
        number, result = running.pop(future), _result_of(future)
        if isinstance(result, KilledWorker):
            suspects.append(number)
        else:
            yield number, result
    for number in suspects:
        yield number, _result_of(client.submit(function, jobs[number], pure=False))


def _result_of(future: Any) -> Any:
    try:
        return future.result()
    except Exception as error:  # a bug that one job meets must not cost the others
        return error

"""Independent pieces of work, on this machine's cores or on a Dask cluster. The results are the same on either."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config

from softsense.errors import InputError, needs_extra
from softsense_train.progress import track

T = TypeVar("T")

MAX_WORKERS = 8  # each holds its own copy of the work, and maybe of TensorFlow
WORTH_WORKERS = 6.0  # seconds of work left; starting them takes about two
CONNECT_TIME = 10

_on_cluster, _in_job = ContextVar("on_cluster", default=False), ContextVar("in_job", default=False)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Run the jobs of everything inside on the Dask scheduler at `address`, if one is given."""
    if address is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(address, timeout=CONNECT_TIME, set_as_default=False)
        client.wait_for_workers(1, CONNECT_TIME)
    except ModuleNotFoundError as error:
        raise needs_extra("--cluster", "cluster", error) from None
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler with a worker answers at {address} ({error}); check --cluster.") from None
    with client, parallel_config(backend="dask", client=client):
        token = _on_cluster.set(True)
        try:
            yield
        finally:
            _on_cluster.reset(token)


def run_jobs(jobs: Iterable[Callable[[], T]], count: int, what: str, slow: bool = False) -> Iterator[tuple[int, T]]:
    """Yield each job's number and result as it ends. Unless they are known to be `slow`, the first are timed here."""
    for _, found in zip(track(range(count), what), _results(enumerate(jobs), count, slow), strict=True):
        yield found


def _results(jobs: Iterator[tuple[int, Callable[[], T]]], count: int, slow: bool) -> Iterator[tuple[int, T]]:
    began, done, spread = time.perf_counter(), 0, _on_cluster.get() or (slow and count > 1)
    while _in_job.get() or not spread:
        if (job := next(jobs, None)) is None:
            return
        yield job[0], job[1]()
        done += 1
        spread = count - done > 1 and (time.perf_counter() - began) / done * (count - done) > WORTH_WORKERS
    workers = -1 if _on_cluster.get() else min(cpu_count(), MAX_WORKERS, count - done)
    # The data goes inside each job. As an argument, Dask would keep it on one worker, and lose it with that worker.
    calls = (delayed(partial(_run, *job))() for job in jobs)
    with closing(Parallel(workers, return_as="generator_unordered", batch_size=1)(calls)) as results:
        yield from results


def _run(number: int, job: Callable[[], T]) -> tuple[int, T]:
    token = _in_job.set(True)
    try:
        return number, job()
    finally:
        _in_job.reset(token)

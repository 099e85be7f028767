"""Independent pieces of work, on this machine's cores or on a Dask cluster. The results are the same on either."""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config

from softsense.errors import InputError, needs_extra
from softsense_train.progress import track
from softsense_train.threads import on_cores

T = TypeVar("T")

MAX_WORKERS = 8  # each holds its own copy of the work, and maybe of TensorFlow
ALL_WORKERS = -1  # as joblib spells it
MIN_SECONDS_FOR_WORKERS = 6.0  # of work left; starting them takes about two
CONNECT_SECONDS = 10  # for the scheduler to answer, and again for its first worker
PARENT_CHECK_SECONDS = 0.5  # A worker ends this soon after its command.

_on_cluster = ContextVar("on_cluster", default=False)
_in_job = ContextVar("in_job", default=False)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Run the jobs of everything inside on the Dask scheduler at `address`, if one is given."""
    if address is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, CONNECT_SECONDS)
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


def run_jobs(jobs: Iterable[Callable[[], T]], count: int, what: str, *, slow: bool = False) -> Iterator[tuple[int, T]]:
    """Run `count` jobs under a progress bar labelled `what`. Yield each job's number and result as it ends.

    Workers take time to start. So the first jobs run in this process and are timed, unless they are known to be `slow`.
    """
    results = _run_all(enumerate(jobs), count, slow=slow)
    for _, numbered_result in zip(track(range(count), what), results, strict=True):
        yield numbered_result


def _run_all(jobs: Iterator[tuple[int, Callable[[], T]]], count: int, *, slow: bool) -> Iterator[tuple[int, T]]:
    """Run jobs here until workers would pay, and hand the rest to them. A worker never starts workers of its own."""
    began = time.perf_counter()
    done = 0
    workers_would_pay = _on_cluster.get() or (slow and count > 1)
    while _in_job.get() or not workers_would_pay:
        numbered_job = next(jobs, None)
        if numbered_job is None:
            return
        number, job = numbered_job
        yield number, job()
        done += 1
        seconds_left = (time.perf_counter() - began) / done * (count - done)
        workers_would_pay = count - done > 1 and seconds_left > MIN_SECONDS_FOR_WORKERS
    yield from _run_on_workers(jobs, count - done)


def _run_on_workers(jobs: Iterator[tuple[int, Callable[[], T]]], count: int) -> Iterator[tuple[int, T]]:
    workers = ALL_WORKERS if _on_cluster.get() else min(cpu_count(), MAX_WORKERS, count)
    cores_each = 1 if _on_cluster.get() else cpu_count() // max(workers, 1)
    # The data goes inside each job. As an argument, Dask would keep it on one worker, and lose it with that worker.
    calls = (delayed(partial(_run_in_worker, number, job, cores_each))() for number, job in jobs)
    parallel = Parallel(workers, return_as="generator_unordered", batch_size=1, initializer=_watch_parent)
    with closing(parallel(calls)) as results:
        yield from results


def _watch_parent() -> None:
    """A command that is killed cannot stop its workers, so each on this machine watches for that itself."""
    threading.Thread(target=_exit_after_parent, name="parent watch", daemon=True).start()


def _exit_after_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform == "win32":
        parent.join()
    else:  # Here joblib gives a worker nothing to wait on, but an orphan gets another parent.
        while os.getppid() == parent.pid:
            time.sleep(PARENT_CHECK_SECONDS)
    os._exit(1)


def _run_in_worker(number: int, job: Callable[[], T], cores: int) -> tuple[int, T]:
    token = _in_job.set(True)
    try:
        with on_cores(cores):
            return number, job()
    finally:
        _in_job.reset(token)

"""Pieces of numerical work side by side on this machine's cores. numpy lets threads do that, and they share the data.

Each piece uses one core, so the results do not depend on how many cores there are.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from softsense_train.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 4  # Each holds a fit's matrices, and more would mostly wait for the interpreter.
THREADS = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_THREADS)

_cores = ContextVar("cores", default=MAX_THREADS)


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], what: str = "") -> list[Result]:
    """Give `work`'s result for each item, in their order. A progress bar labelled `what` counts them.

    The caller limits the linear algebra to one thread, which holds for the whole process.
    """
    threads = min(THREADS, _cores.get(), len(items))
    if threads <= 1:
        return [work(item) for item in (track(items, what) if what else items)]
    # Each call has its own threads. A forked process would inherit a lasting pool without them, and wait for ever.
    pool = ThreadPoolExecutor(threads, thread_name_prefix="training")
    try:
        futures = [pool.submit(work, item) for item in items]
        return [future.result() for future in (track(futures, what) if what else futures)]
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def on_cores(cores: int) -> Iterator[None]:
    """Let everything inside use only this many cores, since other processes have the rest."""
    token = _cores.set(cores)
    try:
        yield
    finally:
        _cores.reset(token)

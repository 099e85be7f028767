"""Pieces of numerical work side by side on this machine's cores. numpy lets threads do that, and they share the data.

Each piece uses one core, so the results do not depend on how many cores there are.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from softsense_train.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 4  # Each holds a fit's matrices, and more would mostly wait for the interpreter.
THREADS = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_THREADS)


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], what: str = "") -> list[Result]:
    """Give `work`'s result for each item, in their order. A progress bar labelled `what` counts them.

    The caller limits the linear algebra to one thread, which holds for the whole process.
    """
    if THREADS == 1 or len(items) == 1:
        return [work(item) for item in (track(items, what) if what else items)]
    futures = [_pool().submit(work, item) for item in items]
    try:
        return [future.result() for future in (track(futures, what) if what else futures)]
    finally:
        for future in futures:
            future.cancel()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, thread_name_prefix="training")

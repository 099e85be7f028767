"""Keeps the gateway's resident memory small. The calls to the GNU C library are skipped where it is absent."""

import ctypes
import gc
from contextlib import suppress

M_ARENA_MAX = -8  # This is the option of `mallopt` that limits the number of heaps.


def share_one_heap() -> None:
    """Call this before any thread starts. Each would get a separate heap, though they only ever run in turn."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def release_startup_memory() -> None:
    """Give back what starting up used. What is left will stay, so no scan should wait while the collector walks it."""
    gc.collect()
    gc.freeze()
    trim_heap()


def trim_heap() -> None:
    """Give the heap's free pages back to the system."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)

"""Keeping the gateway's resident memory small."""

import ctypes
import gc
from contextlib import suppress

M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Before any thread starts. The GNU C library would give each its own, though they only ever run in turn."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def settle_memory() -> None:
    """Give back what starting up used. What is left will stay, and no scan should wait while it is searched."""
    gc.collect()
    gc.freeze()
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)

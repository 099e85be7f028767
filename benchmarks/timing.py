"""Timing two things side by side."""

import time
from collections.abc import Callable


def fastest(*rivals: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each rival's best seconds. They take turns, so that a busy spell hits them alike."""
    best = [float("inf")] * len(rivals)
    for _ in range(rounds):
        for i, rival in enumerate(rivals):
            began = time.perf_counter()
            rival()
            best[i] = min(best[i], time.perf_counter() - began)
    return best

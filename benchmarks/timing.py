"""Timing two things side by side."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

SOFTSENSE = Path(sys.executable).with_name("softsense")


def fastest(*rivals: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each rival's best seconds. They take turns, so that a busy spell hits them alike."""
    best = [float("inf")] * len(rivals)
    for _ in range(rounds):
        for i, rival in enumerate(rivals):
            began = time.perf_counter()
            rival()
            best[i] = min(best[i], time.perf_counter() - began)
    return best


def process(folder: Path, *words: object) -> Callable[[], object]:
    """Give a rival that runs a command in a folder, from its start to its end."""
    return partial(subprocess.run, list(map(str, words)), cwd=folder, check=True, capture_output=True)

"""Progress of long work. The library reports it; only the command line draws it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw the progress of everything inside, on a terminal's standard error."""
    if not sys.stderr.isatty():
        yield
        return
    # A script that runs many short commands should not wait for this library to load.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        token = _bars.set(bars)
        try:
            yield
        finally:
            _bars.reset(token)


def track(steps: Sequence[T], what: str) -> Iterable[T]:
    """Yield the steps. Inside `progress_bars`, a bar labelled `what` counts them."""
    bars = _bars.get()
    if bars is None:
        yield from steps
        return
    task = bars.add_task(what, total=len(steps))
    try:
        for step in steps:
            yield step
            bars.advance(task)
    finally:
        bars.remove_task(task)

"""Progress of long work. The library reports it; only the command line draws it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

T = TypeVar("T")

_bars: ContextVar[Progress | None] = ContextVar("bars", default=None)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw the progress of everything inside, on a terminal's standard error."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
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

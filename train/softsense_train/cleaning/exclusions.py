"""The rows that the engineer rules out: by conditions on tags, and by spans of time."""

import numpy as np
import polars as pl

from softsense.arrays import Bools, Ints
from softsense.errors import InputError
from softsense.sensor.expression import Expression
from softsense.sensor.rows import row_end
from softsense.sensor.spec import Grid
from softsense.times import DAY
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.timestamps import has_offsets, local_to_utc, parse_stamps
from softsense_train.historian.table import Table
from softsense_train.recipe import Recipe


def rule_out(table: Table, recipe: Recipe, grid: Grid, times: Ints) -> tuple[Bools, Bools, dict[str, str]]:
    """Of the rows ending at `times`: those that show no running plant, those without a valid target, and why."""
    hold_off = int(recipe.hold_off or 0)
    rows = {f"in the span {span}": _spanned(span, recipe.reading, grid, times, hold_off) for span in recipe.skip}
    if recipe.running_when:
        rows["with the plant not running"] = _failing(table, recipe.running_when, grid, times, hold_off)
    stopped = np.logical_or.reduce([np.zeros(len(times), bool), *rows.values()])
    if recipe.valid_when:
        rows["with the target not valid"] = _failing(table, recipe.valid_when, grid, times, hold_off)
    causes = {
        f"the rows {what}": f"there are {own.sum():,}" if own.any() else "there are none" for what, own in rows.items()
    }
    return stopped, np.logical_or.reduce([stopped, *rows.values()]), causes


def _failing(table: Table, condition: str, grid: Grid, times: Ints, hold_off: int) -> Bools:
    """The rows, of those ending at `times`, with a sample at or within `hold_off` after one that fails a condition.

    It is tested on samples, since a row's mean would hide a short blow-back. A sample that lacks its tags fails.
    """
    expression = Expression(condition)
    holds = expression({tag: table.columns([tag])[:, 0] for tag in expression.tags})
    failed = table.times[~(np.nan_to_num(holds) != 0)]
    if len(failed) == len(table.times):
        raise InputError(f"{condition!r} is never true in {table.name}, which leaves nothing to learn from.")
    return _touched(failed, failed + hold_off, grid, times)


def _spanned(span: str, options: ReadOptions, grid: Grid, times: Ints, hold_off: int) -> Bools:
    first, last = _parse_span(span, options)
    return _touched(np.array([first]), np.array([last + hold_off]), grid, times)


def _touched(firsts: Ints, lasts: Ints, grid: Grid, times: Ints) -> Bools:
    changes = np.zeros(len(times) + 1, np.int64)
    np.add.at(changes, times.searchsorted(row_end(firsts, grid.period, grid.phase)), 1)
    np.add.at(changes, times.searchsorted(row_end(lasts, grid.period, grid.phase), side="right"), -1)
    touched: Bools = changes.cumsum()[:-1] > 0
    return touched


def _parse_span(span: str, options: ReadOptions) -> tuple[int, int]:
    """Both ends count; a bare date as the last means the whole of that day."""
    ends = pl.Series([end.strip() for end in span.split("..")])
    stamps = parse_stamps(ends, options.date_order) if len(ends) == 2 else np.full(2, np.nan)
    if np.isnan(stamps).any() or stamps[0] > stamps[1]:
        raise InputError(f"the span {span!r} cannot be read; write it like 2027-01-05 08:00..2027-01-05 12:00.")
    stamps[1] += 0 if ":" in ends[1] else DAY - 1
    if options.timezone and not has_offsets(ends):
        stamps = local_to_utc(stamps, options.timezone)
    if np.isnan(stamps).any():
        raise InputError(f"an end of the span {span!r} is a time that the clocks skipped; move it by an hour.")
    return int(stamps[0]), int(stamps[1])

"""The rows that the engineer rules out: by conditions on tags, and by spans of time."""

import numpy as np

from softsense.arrays import Bools, Ints
from softsense.errors import InputError
from softsense.sensor.expression import Expression
from softsense.sensor.rows import row_end
from softsense.sensor.spec import Grid
from softsense_train.historian.table import Table
from softsense_train.historian.time_spans import parse_span
from softsense_train.recipe import Recipe


def rule_out(table: Table, recipe: Recipe, grid: Grid, times: Ints) -> tuple[Bools, Bools, dict[str, str]]:
    """Apply the recipe's `skip`, `running_when` and `valid_when` to the rows that end at `times`.

    Give a (rows,) mask of the rows that show no running plant, another of those that have no valid target, and for
    the report how many rows each rule took. The second mask includes the first.
    """
    hold_off = int(recipe.hold_off or 0)
    rows_by_rule = {}
    for span in recipe.skip:
        first, last = parse_span(span, recipe.reading)
        rows_by_rule[f"in the span {span}"] = _rows_touched(np.array([first]), np.array([last + hold_off]), grid, times)
    if recipe.running_when:
        rows_by_rule["with the plant not running"] = _rows_failing(table, recipe.running_when, grid, times, hold_off)
    stopped = np.logical_or.reduce([np.zeros(len(times), bool), *rows_by_rule.values()])
    if recipe.valid_when:
        rows_by_rule["with the target not valid"] = _rows_failing(table, recipe.valid_when, grid, times, hold_off)
    invalid = np.logical_or.reduce([stopped, *rows_by_rule.values()])
    counts = {f"the rows {rule}": _count_in_words(rows) for rule, rows in rows_by_rule.items()}
    return stopped, invalid, counts


def _count_in_words(rows: Bools) -> str:
    return f"there are {rows.sum():,}" if rows.any() else "there are none"


def _rows_failing(table: Table, condition: str, grid: Grid, times: Ints, hold_off: int) -> Bools:
    """Mark each row with a sample that fails the condition, and the rows for `hold_off` milliseconds after it.

    The condition is tested on samples, because a row's mean would hide a short blow-back. A sample that lacks one of
    the condition's tags fails.
    """
    expression = Expression(condition)
    holds = expression({tag: table.columns([tag])[:, 0] for tag in expression.tags})
    failed_times = table.times[np.nan_to_num(holds) == 0]
    if len(failed_times) == len(table.times):
        raise InputError(f"{condition!r} is never true in {table.name}, which leaves nothing to learn from.")
    return _rows_touched(failed_times, failed_times + hold_off, grid, times)


def _rows_touched(firsts: Ints, lasts: Ints, grid: Grid, times: Ints) -> Bools:
    """Mark each row that overlaps any of the spans of time from `firsts` to `lasts`."""
    # Each span adds 1 at its first row and takes it off after its last, so the running sum counts the open spans.
    changes = np.zeros(len(times) + 1, np.int64)
    np.add.at(changes, times.searchsorted(row_end(firsts, grid.period, grid.phase)), 1)
    np.add.at(changes, times.searchsorted(row_end(lasts, grid.period, grid.phase), side="right"), -1)
    touched: Bools = changes.cumsum()[:-1] > 0
    return touched

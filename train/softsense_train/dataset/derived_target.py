"""A target that is computed from tags, such as NOx corrected to reference oxygen."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.expression import Expression
from softsense_train.historian.table import Table

PROBE = 0.25  # of a tag's standard deviation: how far it is moved to see how the target answers
STRAIGHT = 1e-9  # of the target's change; any bend that is smaller is only rounding


def with_derived_target(table: Table, name: str, expression: Expression) -> Table:
    """Add the target as the last column. A value of it counts as logged only where those of all its tags were."""
    columns = [table.tags.index(table.require(tag)) for tag in expression.tags]
    target = expression(_columns(table, expression))
    held = None if table.held is None else np.column_stack((table.held, table.held[:, columns].any(axis=1)))
    return replace(table, tags=(*table.tags, name), values=np.column_stack((table.values, target)), held=held)


def measurements_behind(table: Table, name: str, expression: Expression) -> Collection[str]:
    """Give those of the expression's tags that may be the analyser's own reading, which a sensor must do without.

    A correction scales or shifts a reading, so the target is a straight line in the reading, and not in oxygen. Of
    several such tags, the one whose name begins the target's is the reading. Where that does not settle it, all are.
    """
    columns = _columns(table, expression)
    straight = [tag for tag in columns if _is_straight_in(tag, expression, columns)] or list(columns)
    named = [tag for tag in straight if name.casefold().startswith(tag.casefold())]
    return named or straight


def _columns(table: Table, expression: Expression) -> dict[str, Floats]:
    return dict(zip(expression.tags, table.columns(expression.tags).T, strict=True))


def _is_straight_in(tag: str, expression: Expression, columns: Mapping[str, Floats]) -> bool:
    values = columns[tag]
    known = values[np.isfinite(values)]
    step = PROBE * known.std() if len(known) else 0
    lower, middle, upper = (expression({**columns, tag: values + change}) for change in (-step, 0, step))
    return bool(np.nansum(np.abs(lower - 2 * middle + upper)) <= STRAIGHT * np.nansum(np.abs(upper - lower)))

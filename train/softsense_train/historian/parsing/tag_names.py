"""The name of the tag in each column of values, in a table that has a column for each tag."""

from collections import Counter
from collections.abc import Sequence

from softsense_train.historian.parsing.header import Layout
from softsense_train.historian.parsing.headings import BARE_VALUE, TIME
from softsense_train.historian.parsing.roles import Roles


def tag_names(layout: Layout, tables: Sequence[Roles], default_tag: str) -> dict[int, str]:
    """`default_tag` names a lone column that is headed only "Value"."""
    names = {}
    for table in tables:
        for column in table.values:
            names[column] = _name(layout, column, tables, default_tag)
    uses = Counter(names.values())
    for column, name in names.items():
        if uses[name] > 1:  # a name that heads several columns belongs to none of them
            names[column] = f"{name} ({layout.codes[column] or f'column {column + 1}'})"
    return names


def _name(layout: Layout, column: int, tables: Sequence[Roles], default_tag: str) -> str:
    """Give the heading. If that names no tag, look in the cells nearby, and at last use the column's number."""
    heading = layout.names[column]
    if heading and not BARE_VALUE.fullmatch(heading):
        return heading
    candidates = []
    if len(tables) > 1:
        follows_stamps = any(table.times and column - 1 in table.times.columns for table in tables)
        if follows_stamps and not TIME.match(layout.names[column - 1]):
            candidates.append(layout.names[column - 1])
        candidates += [layout.above[column], layout.above[column - 1]]
    elif len(tables[0].values) == 1 and heading:
        candidates.append(default_tag)
    return next(filter(None, [*candidates, heading]), str(column + 1))

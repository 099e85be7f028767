"""A sheet's shape is recognised here: it has either a row for each sample, or a column for each tag."""

from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.long_table import LongTable
from softsense_train.historian.parsing.roles import Roles
from softsense_train.historian.parsing.screening import CellScreen
from softsense_train.historian.parsing.series import Series
from softsense_train.historian.parsing.wide_table import RowClock, WideTable


def find_series(columns: Columns, row_clock: RowClock | None, default_tag: str) -> tuple[list[Series], CellScreen]:
    """Give the series in a sheet, and the screen that has noted and counted what was left out of them.

    `row_clock` times the rows if the sheet has no stamps. `default_tag` names a lone column headed only "Value".
    """
    roles = Roles(columns, default_tag)
    screen = CellScreen(columns)
    stamps_by_column = roles.stamp_columns()
    if len(stamps_by_column) == 1:
        [(time_column, stamps)] = stamps_by_column.items()
        key_columns = roles.key_columns(time_column, stamps)
        if key_columns:
            return LongTable(columns, roles, screen, time_column, key_columns).read(stamps), screen
    return WideTable(columns, roles, screen).read(stamps_by_column, row_clock), screen

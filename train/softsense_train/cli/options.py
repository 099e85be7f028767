"""The arguments and options that the desktop commands share, and their way of reading data and printing notes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click
from msgspec import structs

from softsense.bundle import Bundle
from softsense.cli.options import DURATION, FILE, INTERVAL, Command, stacked
from softsense.errors import InputError
from softsense.text.table import format_cell
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.historian.table import Table

MAX_NOTES = 12  # a file with many faulty tags must not bury the command's result
ROW_KINDS = get_args(ReadOptions.__annotations__["rows"])

data_argument = click.argument("data", nargs=-1, required=True, type=FILE)

cluster_option = click.option("--cluster", "address", metavar="URL", help="Work on this Dask scheduler's workers.")


def read_options(command: Command) -> Command:
    """Add the options for reading DATA, and pass them on as one `reading` argument."""

    @stacked(
        click.option("--period", type=INTERVAL, help="The time between rows. A file without time stamps needs it."),
        click.option(
            "--rows",
            type=click.Choice(ROW_KINDS),
            help="A row is a mean up to its time, a mean from it, or an instant.  [default: mean-end]",
        ),
        click.option("--timezone", metavar="ZONE", help="The time zone of the data, such as Europe/Berlin."),
        click.option("--day-first", is_flag=True, help="01/02 is the first of February."),
        click.option("--month-first", is_flag=True, help="01/02 is the second of January."),
        click.option(
            "--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark, if the file does not show it."
        ),
        click.option("--encoding", help="The text encoding, such as cp1252. Give it if names look wrong."),
        click.option("--hold", type=DURATION, help="How long a tag that is logged on change keeps its value."),
        click.option("--tags", metavar="FILE", help="A CSV file with the columns tag,alias,unit,plc."),
        _repeated("--sheet", "sheets", "NAME", "Read only this sheet of a workbook."),
        click.option("--separator", metavar="CHAR", help="The separator of the cells: one character, tab or space."),
        click.option("--heading-row", type=click.IntRange(0), help="The line that names the columns; 0 for none."),
        _repeated("--time-column", "time_columns", "COLUMN", "This column has the time, or a part of it."),
        click.option("--time-format", metavar="FORMAT", help="How the times are written, such as '%d/%m/%Y %H:%M'."),
        click.option("--tag-column", metavar="COLUMN", help="This column names the tag of each row."),
        _repeated("--value-column", "value_columns", "COLUMN", "This column holds values."),
        _repeated("--status-column", "status_columns", "COLUMN", "This column says which values are good."),
        _repeated("--good-status", "good_statuses", "STATUS", "This status marks a good value."),
        _repeated("--asset-column", "asset_columns", "COLUMN", "This column names each row's boiler or unit."),
        _repeated("--mode-column", "mode_columns", "COLUMN", "This column is an operating mode, and may be an input."),
        _repeated("--ignore-column", "ignored_columns", "COLUMN", "Ignore this column."),
        click.option("--reference-column", metavar="NAME", help="The analysis to take from a lab sheet."),
    )
    @wraps(command)
    def with_reading(**arguments: Any) -> Any:
        reading = ReadOptions(**given_read_options(arguments))
        for name in (*ReadOptions.__struct_fields__, "day_first", "month_first"):
            arguments.pop(name, None)
        return command(reading=reading, **arguments)

    return with_reading


def _repeated(flag: str, key: str, metavar: str, help_text: str) -> Callable[[Command], Command]:
    return click.option(flag, key, metavar=metavar, multiple=True, help=f"{help_text} Repeat it for more.")


def given_read_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Give the keys of `ReadOptions` that a command line has set, even those that it set to their default."""
    values = {name: arguments.get(name) for name in ReadOptions.__struct_fields__}
    values["date_order"] = _date_order(day_first=arguments["day_first"], month_first=arguments["month_first"])
    return {name: value for name, value in values.items() if value not in (None, ())}


def _date_order(*, day_first: bool, month_first: bool) -> str | None:
    if day_first and month_first:
        raise InputError("give --day-first or --month-first, not both.")
    if day_first:
        return "day-first"
    return "month-first" if month_first else None


def read_for_model(data: tuple[Path, ...], reading: ReadOptions, bundle: Bundle) -> Table:
    """Read the model's columns of modes as such, since a file with one mode in it does not show that it is one."""
    if bundle.spec.modes and not reading.mode_columns:
        # The data may lack such a column. Any other fault is raised again by the plain reading.
        with suppress(InputError):
            return read(data, structs.replace(reading, mode_columns=tuple(mode.tag for mode in bundle.spec.modes)))
    return read(data, reading)


def print_notes(notes: Sequence[str], label: str = "Note") -> None:
    """Print the first few notes on standard error, and count the rest."""
    for note in notes[:MAX_NOTES]:
        click.echo(f"{label}: {format_cell(note)}", err=True)
    if len(notes) > MAX_NOTES:
        click.echo(f"{label}: and {len(notes) - MAX_NOTES} more like these.", err=True)

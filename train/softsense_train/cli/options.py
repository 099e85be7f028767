"""The arguments and options that the desktop commands share, and their way of printing notes."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, get_args

import click

from softsense.cli.options import DURATION, FILE, INTERVAL
from softsense.errors import InputError
from softsense.text.table import format_cell
from softsense_train.historian.options import ReadOptions

Command = Callable[..., Any]
MAX_NOTES = 12  # a file with many faulty tags must not bury the command's result
ROW_KINDS = get_args(ReadOptions.__annotations__["rows"])

data_argument = click.argument("data", nargs=-1, required=True, type=FILE)

cluster_option = click.option("--cluster", "address", metavar="URL", help="Work on this Dask scheduler's workers.")


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Make one decorator of several, which act as if they were written above one another."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def read_options(command: Command) -> Command:
    """Add the options for reading DATA, and pass them on as one `reading` argument."""

    @stacked(
        click.option("--period", type=INTERVAL, help="The time between rows; needed where a file has no stamps."),
        click.option("--rows", type=click.Choice(ROW_KINDS), help="What a row's values are.  [default: mean-end]"),
        click.option("--timezone", metavar="ZONE", help="The zone of local stamps, such as Europe/Berlin."),
        click.option("--day-first", is_flag=True, help="01/02 is the first of February."),
        click.option("--month-first", is_flag=True, help="01/02 is the second of January."),
        click.option("--decimal", type=click.Choice(["point", "comma"]), help="Where the file leaves it in doubt."),
        click.option("--encoding", help="Where names come out garbled, such as cp1252 or gb18030."),
        click.option("--hold", type=DURATION, help="How long a tag that is logged on change keeps its value."),
        click.option("--tags", metavar="FILE", help="A list of tag,alias,unit,plc."),
    )
    @wraps(command)
    def with_reading(**arguments: Any) -> Any:
        reading = ReadOptions(**given_read_options(arguments))
        for name in (*ReadOptions.__struct_fields__, "day_first", "month_first"):
            arguments.pop(name, None)
        return command(reading=reading, **arguments)

    return with_reading


def given_read_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Give the keys of `ReadOptions` that a command line has set, even those that it set to their default."""
    values = {name: arguments.get(name) for name in ReadOptions.__struct_fields__}
    values["date_order"] = _date_order(day_first=arguments["day_first"], month_first=arguments["month_first"])
    return {name: value for name, value in values.items() if value is not None}


def _date_order(*, day_first: bool, month_first: bool) -> str | None:
    if day_first and month_first:
        raise InputError("give --day-first or --month-first, not both.")
    if day_first:
        return "day-first"
    return "month-first" if month_first else None


def print_notes(notes: Sequence[str], label: str = "Note") -> None:
    """Print the first few notes on standard error, and count the rest."""
    for note in notes[:MAX_NOTES]:
        click.echo(f"{label}: {format_cell(note)}", err=True)
    if len(notes) > MAX_NOTES:
        click.echo(f"{label}: and {len(notes) - MAX_NOTES} more like these.", err=True)

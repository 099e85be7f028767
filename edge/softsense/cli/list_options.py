"""The options of `softsense init` that say how to read an I/O list."""

from collections.abc import Sequence
from typing import Any, get_args

import click

from softsense.cli.options import stacked
from softsense.commission.init.conventions import Conventions, DecimalMark, Gain, Layout, Notation
from softsense.commission.init.headings import HEADINGS
from softsense.commission.init.scaling import parse_span
from softsense.errors import InputError
from softsense.sources.modbus.tags import NUMERIC_TYPES, Table

list_options = stacked(
    click.option("--encoding", default="utf-8", show_default=True, help="The text encoding of a CSV list."),
    click.option(
        "--sheet", "sheets", multiple=True, help="Read only this sheet. By default, every sheet with a list is read."
    ),
    click.option("--heading-row", type=click.IntRange(0), help="The list's row of headings, or 0 if it has none."),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="WHAT=HEADING",
        help="Say what a column holds, such as address=Reg or tag=B.",
    ),
    click.option("--ignore-column", "ignored", multiple=True, metavar="HEADING", help="Ignore this column."),
    click.option("--skip-line", "skipped_lines", multiple=True, type=click.IntRange(1), help="Ignore this line."),
    click.option(
        "--notation", type=click.Choice(get_args(Notation)), help="How the addresses are written. 40001 is modicon."
    ),
    click.option(
        "--table", type=click.Choice(get_args(Table)), help="The Modbus table, for addresses that do not show one."
    ),
    click.option("--first-address", type=click.IntRange(0, 1), help="Say whether plain addresses count from 0 or 1."),
    click.option("--md-step", type=click.IntRange(1, 2), help="The number of registers from %MD0 to %MD1."),
    click.option("--enron", is_flag=True, help="A 32-bit value fills one register, not two."),
    click.option(
        "--type", "default_type", type=click.Choice(NUMERIC_TYPES), help="The data type, for lines that have none."
    ),
    click.option(
        "--means", multiple=True, metavar="WORD=OURS", help="Say what a word in the list means, such as Long=int32."
    ),
    click.option("--gain", type=click.Choice(get_args(Gain)), help="What the list's gain or scale does to a register."),
    click.option(
        "--decimal", type=click.Choice(get_args(DecimalMark)), help="The decimal mark, if the list does not show it."
    ),
    click.option("--raw-span", metavar="LOW..HIGH", help="The raw counts at the ends of a span, such as 0..27648."),
)


def parse_list_options(
    encoding: str,
    sheets: tuple[str, ...],
    heading_row: int | None,
    columns: Sequence[str],
    ignored: tuple[str, ...],
    skipped_lines: tuple[int, ...],
    means: Sequence[str],
    **conventions: Any,
) -> tuple[Layout, Conventions]:
    named = dict(_split("--column", text, text.partition("="), "address=Reg") for text in columns)
    for column in named:
        if column not in HEADINGS:
            raise InputError(f"--column names {column!r}; choose from {', '.join(HEADINGS)}.")
    meanings = dict(_split("--means", text, text.rpartition("="), "Long=int32") for text in means)
    said = Conventions(meanings=meanings, **conventions)
    if said.raw_span is not None:
        parse_span("--raw-span", said.raw_span)
    return Layout(encoding, sheets, heading_row, named, ignored, skipped_lines), said


def _split(option: str, text: str, parts: tuple[str, str, str], example: str) -> tuple[str, str]:
    left, _, right = map(str.strip, parts)
    if not left or not right:
        raise InputError(f"{option} is {text!r}; write it like {example}.")
    return left, right

"""`softsense inspect`"""

from pathlib import Path

import click

from softsense.cli.options import FILE, check_outputs, json_option, json_text
from softsense.text.table import format_cell, format_table
from softsense.times import SECOND, format_duration
from softsense_train.cli.options import data_argument, read_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.tools.inspect import Inspection, inspect

MAX_SPANS_SHOWN = 3  # for each tag; --json has more


@click.command()
@data_argument
@click.option("--out", type=FILE, help="Write what was understood as a tidy CSV file.")
@json_option
@read_options
def command(data: tuple[Path, ...], out: Path | None, json: bool, reading: ReadOptions) -> None:
    """Show what is understood of DATA, tag by tag, with its gaps, spikes and suspect spans."""
    check_outputs([out] if out else [], [*data, reading.tags])
    table = read(data, reading)
    if out:
        table.save(out)
    found = inspect(table)
    click.echo(json_text(found) if json else _as_text(found))


def _as_text(found: Inspection) -> str:
    every = f", one every {format_duration(round(found.period_s * SECOND))}" if found.period_s else ""
    heads = ["Tag", "Unit", "Samples", "Bad", "Min", "Mean", "Max", "Spikes", "Suspect", "No input, as it"]
    rows = [
        (
            t.tag,
            t.unit,
            t.samples,
            t.bad_cells + t.huge_values,
            t.min,
            t.mean,
            t.max,
            t.spikes,
            t.suspect_count,
            t.no_input or "",
        )
        for t in found.tags
    ]
    spans = [("(all)", gap.start, gap.end, gap.what) for gap in found.gaps]
    spans += [(t.tag, span.start, span.end, span.what) for t in found.tags for span in t.suspect[:MAX_SPANS_SHOWN]]
    parts = [
        f"{found.rows:,} rows of {len(found.tags):,} tags{every}, from {found.first} to {found.last}. Gaps: "
        f"{found.gap_count:,}.",
        format_table(heads, rows),
        format_table(["Gap or suspect span", "From", "To", ""], spans) if spans else "",
        "\n".join(f"Note: {format_cell(note)}" for note in found.notes),
    ]
    return "\n\n".join(filter(None, parts))

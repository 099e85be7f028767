"""`softsense inspect` shows what is understood of an export."""

from pathlib import Path

import click

from softsense.cli.options import FILE, json_option, json_text
from softsense.cli.outputs import HISTORY_REPORT, check_outputs, tag_table
from softsense.files import write_file
from softsense.text.table import Cell, format_cell, format_table
from softsense.times import SECOND, format_duration
from softsense_train.cli.options import data_argument, read_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.tools.inspect import Inspection, TagSummary, inspect

MAX_SPANS_SHOWN = 3  # for each tag; --json has more
TAG_HEADS = ("Tag", "Unit", "Samples", "Bad", "Min", "Mean", "Max", "Spikes", "Suspect", "No input, as it")


@click.command()
@data_argument
@click.option("--out", type=FILE, help="Write the data as a CSV file with a column for each tag.")
@click.option("--report", type=FILE, help="Write a page with every tag's trend, such as history.html.")
@json_option
@read_options
def command(data: tuple[Path, ...], out: Path | None, report: Path | None, json: bool, reading: ReadOptions) -> None:
    """Show how DATA is read, tag by tag, with its gaps, spikes and suspect spans."""
    table = read(data, reading)
    outputs = [(out, tag_table(table.tags, from_gateway=False)), (report, HISTORY_REPORT)]
    check_outputs([(path, kind) for path, kind in outputs if path], [*data, reading.tags])
    if out:
        table.save(out)
    inspection = inspect(table)
    if report:
        from softsense_train.tools.history_page import render_history  # Its libraries take a second to load.

        write_file(report, render_history(table, inspection, _headline(inspection), is_in_utc=bool(reading.timezone)))
    click.echo(json_text(inspection) if json else _as_text(inspection))


def _as_text(inspection: Inspection) -> str:
    paragraphs = [_headline(inspection), format_table(TAG_HEADS, [_tag_row(summary) for summary in inspection.tags])]
    spans = [("(all)", gap.start, gap.end, gap.what) for gap in inspection.gaps]
    for summary in inspection.tags:
        spans += [(summary.tag, span.start, span.end, span.what) for span in summary.suspect[:MAX_SPANS_SHOWN]]
        if summary.suspect_count > MAX_SPANS_SHOWN:
            spans.append((summary.tag, "", "", f"and {summary.suspect_count - MAX_SPANS_SHOWN:,} more"))
    if spans:
        paragraphs.append(format_table(["Gap or suspect span", "From", "To", ""], spans))
    if inspection.notes:
        paragraphs.append("\n".join(f"Note: {format_cell(note)}" for note in inspection.notes))
    return "\n\n".join(paragraphs)


def _headline(inspection: Inspection) -> str:
    size = f"{inspection.rows:,} rows of {len(inspection.tags):,} tags"
    if inspection.period_s:
        size += f", one every {format_duration(round(inspection.period_s * SECOND))}"
    return f"{size}, from {inspection.first} to {inspection.last}. Gaps: {inspection.gap_count:,}."


def _tag_row(summary: TagSummary) -> list[Cell]:
    return [
        summary.tag,
        summary.unit,
        summary.samples,
        summary.bad_cells + summary.huge_values,
        summary.min,
        summary.mean,
        summary.max,
        summary.spikes,
        summary.suspect_count,
        summary.no_input or "",
    ]

"""`softsense reconcile` proves a gateway's tags and clock against the historian's."""

from collections import Counter
from pathlib import Path

import click

from softsense.cli.options import FILE, json_option, json_text
from softsense.text.table import format_table
from softsense.times import SECOND, format_duration
from softsense_train.cli.options import data_argument, print_notes, read_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.tools.reconcile.matching import Reconciled, reconcile


@click.command()
@click.argument("recording", type=FILE)
@data_argument
@json_option
@read_options
def command(recording: Path, data: tuple[Path, ...], json: bool, reading: ReadOptions) -> None:
    """Compare a RECORDING, from `commission --record` or `export`, with the historian's DATA for the same time.

    The exit status is 1 if a tag is swapped, scaled or different, or if the clocks disagree.
    """
    history = read(data, reading)
    print_notes(history.notes)
    outcome = reconcile(read(recording), history)
    click.echo(json_text(outcome) if json else _as_text(outcome))
    raise SystemExit(0 if outcome.passed else 1)


def _as_text(outcome: Reconciled) -> str:
    table = format_table(
        ["Tag", "Result", "Found"], [[match.tag, match.result, match.detail] for match in outcome.tags]
    )
    counts = Counter(match.result for match in outcome.tags)
    listed = ", ".join(f"{count} {result}" for result, count in counts.items())
    verdict = "Passed" if outcome.passed else "Failed"
    return f"{table}\n\nCompared over {outcome.rows:,} rows. {_clock_text(outcome)}\n{verdict}: {listed}."


def _clock_text(outcome: Reconciled) -> str:
    if outcome.clock_agrees:
        return "The clocks agree."
    offset = format_duration(round(abs(outcome.clock_offset_s) * SECOND))
    direction = "ahead of" if outcome.clock_offset_s > 0 else "behind"
    return (
        f"The gateway's stamps are {offset} {direction} the historian's. "
        "Set the clock; or if the export has local times, give --timezone."
    )

"""`softsense reconcile`"""

from collections import Counter
from pathlib import Path

import click

from softsense.cli.options import FILE, json_option, json_text
from softsense.text.table import format_table
from softsense.times import SECOND, format_duration
from softsense_train.cli.options import data_argument, read_options, tell
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.tools.reconcile.matching import reconcile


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
    tell(history.notes)
    found = reconcile(read(recording), history)
    apart = format_duration(round(abs(found.clock_offset_s) * SECOND))
    clock = (
        f"The gateway's stamps are {apart} {'ahead of' if found.clock_offset_s > 0 else 'behind'} the historian's. Set "
        "the clock; or if the export has local times, give --timezone."
    )
    table = format_table(["Tag", "Result", "Found"], [[own.tag, own.result, own.detail] for own in found.tags])
    counts = ", ".join(f"{count} {word}" for word, count in Counter(own.result for own in found.tags).items())
    text = f"{table}\n\nCompared over {found.rows:,} rows. {'The clocks agree.' if found.clock_agrees else clock}"
    text += f"\n{'Passed' if found.passed else 'Failed'}: {counts}."
    click.echo(json_text(found) if json else text)
    raise SystemExit(0 if found.passed else 1)

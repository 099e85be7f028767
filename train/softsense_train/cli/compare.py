"""`softsense compare`"""

from itertools import groupby
from pathlib import Path
from typing import get_args

import click
import polars as pl

from softsense.bundle import load
from softsense.cli.options import FILE, check_outputs
from softsense.files import replacing, write_file
from softsense.text.table import format_table
from softsense_train.cli.options import cluster_option, data_argument, read_options, tell
from softsense_train.cli.recipe_options import recipe_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.parallel import cluster
from softsense_train.progress import progress_bars
from softsense_train.recipe import Comparison, Recipe
from softsense_train.report.page import render_report
from softsense_train.tools.compare import HEADS, compare


@click.command()
@data_argument
@click.option("--by", type=click.Choice(get_args(Comparison)), multiple=True, help="The tables.  [default: all]")
@click.option("--out", type=FILE, default="comparison.csv", show_default=True, help="Where to save them.")
@click.option("--against", type=FILE, help="Score this model beside one that is trained anew.")
@cluster_option
@read_options
@recipe_options
def command(
    data: tuple[Path, ...],
    by: tuple[Comparison, ...],
    out: Path,
    against: Path | None,
    address: str | None,
    reading: ReadOptions,
    recipe: Recipe,
) -> None:
    """Score variations of a recipe on the last fifth of DATA.

    Choosing the best line makes its score a little flattering; "fold RMSE" owes nothing to the last fifth.
    """
    report, journal = out.with_suffix(".html"), out.with_suffix(".journal")
    check_outputs([out, report, journal], [*data, recipe.reference, against, reading.tags])
    old = load(against) if against else None
    table = read(data, reading)
    tell(table.notes)
    with progress_bars(), cluster(address):
        base, results = compare(table, recipe, by, journal, old)
    for name, own in groupby(results, lambda result: result.table):
        click.echo(
            format_table([name.replace("-", " ").capitalize(), *HEADS], [result.cells() for result in own]) + "\n"
        )
    rows = [[result.table, *result.cells()] for result in results]
    with replacing(out) as file:
        pl.DataFrame(rows, ["table", "variant", *HEADS], orient="row", infer_schema_length=None).write_csv(
            file, include_bom=True
        )
    write_file(report, render_report(base, results))
    journal.unlink(missing_ok=True)
    click.echo(f"Wrote {out} and {report}.")

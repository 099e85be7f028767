"""`softsense compare` scores variations of a recipe side by side."""

from pathlib import Path
from typing import get_args

import click
import polars as pl

from softsense.bundle import load
from softsense.cli.options import FILE
from softsense.cli.outputs import COMPARISON, COMPARISON_REPORT, JOURNAL, check_outputs
from softsense.files import replacing, write_file
from softsense.text.table import format_table
from softsense_train.cli.options import cluster_option, data_argument, print_notes, read_options
from softsense_train.cli.recipe_options import recipe_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.parallel import cluster
from softsense_train.progress import progress_bars
from softsense_train.recipe import Comparison, Recipe
from softsense_train.report.comparison import COMPARISON_HEADS, ComparisonResult, comparison_tables
from softsense_train.report.page import render_report
from softsense_train.tools.compare import compare


@click.command()
@data_argument
@click.option(
    "--by",
    type=click.Choice(get_args(Comparison)),
    multiple=True,
    help="What to vary. Each choice gives a table.  [default: all]",
)
@click.option("--out", type=FILE, default="comparison.csv", show_default=True, help="The CSV file to write.")
@click.option("--against", type=FILE, help="Compare this model with a newly trained one.")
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
    recipe_file: Path | None,
) -> None:
    """Score variations of a recipe on the test data: the last 20% of DATA, or --test-period.

    If you pick the best line, its test score is a little too good.
    The column "fold RMSE" is the error in cross-validation, which uses no test data.
    """
    report = out.with_suffix(".html")
    journal = out.with_suffix(".journal")
    outputs = [(out, COMPARISON), (report, COMPARISON_REPORT), (journal, JOURNAL)]
    check_outputs(outputs, [*data, recipe_file, recipe.reference, against, reading.tags])
    old_model = load(against) if against else None
    table = read(data, reading)
    print_notes(table.notes)
    with progress_bars(), cluster(address):
        base, results = compare(table, recipe, by, journal, old_model)
    for name, rows in comparison_tables(results):
        click.echo(format_table([name.capitalize(), *COMPARISON_HEADS], rows) + "\n")
    _save_results(results, out)
    write_file(report, render_report(base, results))
    journal.unlink(missing_ok=True)
    click.echo(f"Wrote {out} and {report}.")


def _save_results(results: list[ComparisonResult], path: Path) -> None:
    rows = [[result.table, *result.cells()] for result in results]
    frame = pl.DataFrame(rows, ["table", "variant", *COMPARISON_HEADS], orient="row", infer_schema_length=None)
    with replacing(path) as file:
        frame.write_csv(file, include_bom=True)  # so that Excel reads the tags' names as UTF-8

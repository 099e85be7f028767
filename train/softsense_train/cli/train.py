"""`softsense train` trains a sensor on plant history."""

from pathlib import Path

import click

from softsense.bundle import Bundle
from softsense.bundle.summary import as_text
from softsense.cli.options import FILE, check_outputs
from softsense_train.cli.options import cluster_option, data_argument, print_notes, read_options
from softsense_train.cli.recipe_options import recipe_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.historian.table import Table
from softsense_train.parallel import cluster
from softsense_train.progress import progress_bars
from softsense_train.recipe import Recipe
from softsense_train.report.outputs import OutputPaths, output_paths, outputs_of
from softsense_train.training.pipeline import each_target, train


@click.command()
@data_argument
@click.option("--out", type=FILE, required=True, help="The model file to write, such as so2.model.")
@cluster_option
@read_options
@recipe_options
def command(data: tuple[Path, ...], out: Path, address: str | None, reading: ReadOptions, recipe: Recipe) -> None:
    """Train a sensor on DATA, and score it on the last fifth.

    It finds dead times and inputs by itself. Beside the model it writes a report, and the recipe that reproduces it.
    A second --target goes to a second file, such as so2-2.model. The exit status is 1 if a model has no skill.
    """
    recipes = each_target(recipe)
    models = [out, *(out.with_stem(f"{out.stem}-{number}") for number in range(2, len(recipes) + 1))]
    check_outputs([path for model in models for path in output_paths(model)], [*data, recipe.reference, reading.tags])
    table = read(data, reading)
    print_notes(table.notes)
    all_have_skill = True
    for target_recipe, model in zip(recipes, models, strict=True):
        bundle = _train_and_save(table, target_recipe, output_paths(model), address)
        all_have_skill &= bundle.spec.has_skill
    if not all_have_skill:
        raise SystemExit(1)


def _train_and_save(table: Table, recipe: Recipe, paths: OutputPaths, cluster_address: str | None) -> Bundle:
    with progress_bars(), cluster(cluster_address):
        trained = train(table, recipe, paths.journal)
    print_notes([f"left out {what}: {cause}." for what, cause in trained.dropped.items()])
    outputs_of(trained).save(paths)
    paths.journal.unlink(missing_ok=True)
    click.echo(f"{as_text(trained.bundle)}\n\nWrote {paths.model}, {paths.report} and {paths.recipe}.")
    return trained.bundle

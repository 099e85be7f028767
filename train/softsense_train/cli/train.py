"""`softsense train` trains a sensor on plant history. The verdict on its skill comes from training/verdict.py."""

from pathlib import Path

import click

from softsense.bundle import Bundle
from softsense.cli.options import FILE
from softsense.cli.outputs import check_outputs
from softsense_train.cli.destination import Destination
from softsense_train.cli.options import cluster_option, data_argument, print_notes, read_options
from softsense_train.cli.recipe_options import recipe_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.historian.table import Table
from softsense_train.parallel import cluster
from softsense_train.progress import progress_bars
from softsense_train.recipe import Recipe
from softsense_train.report.conclusion import conclusion, inputs_sentence, next_step
from softsense_train.report.outputs import outputs_of
from softsense_train.training.pipeline import each_target, train


@click.command()
@data_argument
@click.option("--out", type=FILE, required=True, help="The model file to write, such as so2.model.")
@cluster_option
@read_options
@recipe_options
def command(
    data: tuple[Path, ...],
    out: Path,
    address: str | None,
    reading: ReadOptions,
    recipe: Recipe,
    recipe_file: Path | None,
) -> None:
    """Train a sensor on DATA, and score it on the last 20% or on --test-period.

    It finds dead times and inputs by itself. Beside the model it writes a report, and the recipe that reproduces it.
    A second --target goes to a second file, such as so2-2.model. A model that is replaced is kept in *.replaced.

    The verdict sets the model against simple baselines on rows that it has not seen, both alone and with references.
    The exit status is 1 if a model has no skill in either case. Such a model never replaces one that has skill.
    """
    recipes = each_target(recipe)
    models = [out, *(out.with_stem(f"{out.stem}-{number}") for number in range(2, len(recipes) + 1))]
    inputs = [*data, recipe_file, recipe.reference, reading.tags]
    destinations = [Destination(model, inputs) for model in models]
    check_outputs([output for destination in destinations for output in destination.outputs], inputs)
    table = read(data, reading)
    print_notes(table.notes)
    all_have_skill = True
    for target_recipe, destination in zip(recipes, destinations, strict=True):
        bundle = _train_and_save(table, target_recipe, destination, address)
        all_have_skill &= bundle.spec.has_skill
    if not all_have_skill:
        raise SystemExit(1)


def _train_and_save(table: Table, recipe: Recipe, destination: Destination, cluster_address: str | None) -> Bundle:
    with progress_bars(), cluster(cluster_address):
        trained = train(table, recipe, destination.journal)
    print_notes([f"left out {what}: {cause}." for what, cause in trained.dropped.items()])
    bundle = trained.bundle
    saved = destination.save(outputs_of(trained))
    destination.journal.unlink(missing_ok=True)
    more = "`softsense show` gives the ranges, the members and every score."
    ending = [*conclusion(bundle), next_step(bundle, saved.model, saved.report)]
    click.echo("\n".join([inputs_sentence(bundle), *saved.sentences, more, "", *ending]))
    return bundle

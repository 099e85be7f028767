"""`softsense train`"""

from pathlib import Path

import click

from softsense.cli.options import FILE
from softsense.files import replacing
from softsense.summary import as_text
from softsense_train.cli.options import check_outputs, data_argument, read_options, tell
from softsense_train.cli.recipe_options import recipe_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.progress import progress_bars
from softsense_train.recipe import Recipe
from softsense_train.training import train


@click.command()
@data_argument
@click.option("--out", type=FILE, required=True, help="The model file to write, such as so2.model.")
@read_options
@recipe_options
def command(data: tuple[Path, ...], out: Path, reading: ReadOptions, recipe: Recipe) -> None:
    """Train a sensor on DATA, and score it on the last fifth.

    It finds dead times and selects inputs by itself. Beside the model it writes the recipe that reproduces it.
    The exit status is 1 if the model has no skill.
    """
    recipe_path = out.with_suffix(".recipe.toml")
    check_outputs([out, recipe_path], data)
    table = read(data, reading)
    tell(table.notes)
    with progress_bars():
        trained = train(table, recipe)
    tell([f"{tag!r} {cause}, so it is no input." for tag, cause in trained.choice.left_out.items()])
    trained.bundle.save(out)
    with replacing(recipe_path) as file:
        file.write(trained.recipe.as_toml())
    click.echo(f"{as_text(trained.bundle)}\n\nWrote {out} and {recipe_path}.")
    if trained.bundle.spec.verdict == "no_skill":
        raise SystemExit(1)

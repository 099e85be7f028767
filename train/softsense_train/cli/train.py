"""`softsense train`"""

from pathlib import Path

import click

from softsense.bundle.summary import as_text
from softsense.cli.options import FILE, check_outputs
from softsense_train.cli.options import cluster_option, data_argument, read_options, tell
from softsense_train.cli.recipe_options import recipe_options
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.parallel import cluster
from softsense_train.progress import progress_bars
from softsense_train.recipe import Recipe
from softsense_train.report.outputs import outputs_of, paths_beside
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
    paths = [out, *(out.with_stem(f"{out.stem}-{number}") for number in range(2, len(recipes) + 1))]
    check_outputs([own for path in paths for own in paths_beside(path)], [*data, recipe.reference, reading.tags])
    table = read(data, reading)
    tell(table.notes)
    verdicts = []
    for own, path in zip(recipes, paths, strict=True):
        _, report, recipe_path, journal = paths_beside(path)
        with progress_bars(), cluster(address):
            trained = train(table, own, journal)
        tell([f"left out {what}: {cause}." for what, cause in trained.dropped.items()])
        outputs_of(trained).save(path)
        journal.unlink(missing_ok=True)
        click.echo(f"{as_text(trained.bundle)}\n\nWrote {path}, {report} and {recipe_path}.")
        verdicts.append(trained.bundle.spec.verdict)
    if "no_skill" in verdicts:
        raise SystemExit(1)

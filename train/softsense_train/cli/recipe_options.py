"""The options that make up a recipe."""

from functools import wraps
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from softsense.cli.options import DURATION, FILE
from softsense.errors import InputError
from softsense_train.cli.options import Command, stacked
from softsense_train.historian.options import ReadOptions
from softsense_train.models import FAMILIES
from softsense_train.recipe import Recipe, load_recipe


def recipe_options(command: Command) -> Command:
    """Add the options, and pass on one `recipe`. Goes under `read_options`, whose period it shares."""

    @stacked(
        click.option("--target", metavar="TAG", help="The tag to estimate."),
        click.option("--recipe", "recipe_file", type=FILE, help="Start from a saved recipe; options override it."),
        click.option("--model", type=click.Choice(["auto", *FAMILIES]), help="The family of model.  [default: auto]"),
        click.option("--inputs", metavar="GLOB", multiple=True, help="Choose inputs among these tags only."),
        click.option("--exclude", metavar="GLOB", multiple=True, help="Never use these tags."),
        click.option("--derive", metavar="NAME=EXPRESSION", multiple=True, help="Offer a derived tag as an input."),
        click.option("--unit", help="The target's unit, as it is to be published."),
        click.option("--rows", type=click.Choice(["mean", "snapshot"]), help="What a row of DATA is.  [default: mean]"),
        click.option("--max-delay", type=DURATION, help="The longest dead time to look for."),
        click.option("--horizon", type=DURATION, help="Forecast this far ahead."),
        click.option("--refit/--no-refit", default=None, help="After scoring, refit on all rows.  [default: refit]"),
        click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="[default: 0]"),
    )
    @wraps(command)
    def with_recipe(reading: ReadOptions, recipe_file: Path | None, derive: tuple[str, ...], **rest: Any) -> Any:
        given = {name: rest.pop(name) for name in Recipe.__struct_fields__ if name in rest}
        given |= {"period": reading.period, "derived": dict(map(_name_and_expression, derive))}
        given = {name: value for name, value in given.items() if value not in (None, (), {})}
        recipe = replace(load_recipe(recipe_file) if recipe_file else Recipe(target=""), **given)
        if not recipe.target:
            raise click.UsageError("Missing option '--target': the tag to estimate.")
        return command(reading=replace(reading, period=recipe.period), recipe=recipe, **rest)

    return with_recipe


def _name_and_expression(text: str) -> tuple[str, str]:
    name, _, expression = text.partition("=")
    if not name.strip() or not expression:
        raise InputError(f"--derive is {text!r}; write it like ratio=slurry/gas.")
    return name.strip(), expression

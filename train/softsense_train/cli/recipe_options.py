"""The options that make up a recipe."""

from functools import wraps
from typing import Any, get_args

import click
from msgspec.structs import replace

from softsense.cli.options import DURATION
from softsense.errors import InputError
from softsense_train.cli.options import Command, stacked
from softsense_train.historian.options import ReadOptions
from softsense_train.models import FAMILIES
from softsense_train.recipe import BUILT_IN, Cleaning, Ranking, Recipe, Selection, load_recipe
from softsense_train.search import METHODS


def recipe_options(command: Command) -> Command:
    """Add the options, and pass on one `recipe`. Goes under `read_options`, whose period it shares."""

    @stacked(
        click.option("--target", "targets", metavar="TAG", multiple=True, help="The tag to estimate; may be repeated."),
        click.option("--recipe", "recipe_name", metavar="NAME|FILE", help=f"{', '.join(BUILT_IN)}, or a saved one."),
        click.option("--model", type=click.Choice(["auto", *FAMILIES]), help="The family of model.  [default: auto]"),
        click.option("--inputs", metavar="GLOB", multiple=True, help="Choose inputs among these tags only."),
        click.option("--exclude", metavar="GLOB", multiple=True, help="Never use these tags."),
        click.option("--derive", metavar="NAME=EXPRESSION", multiple=True, help="Offer a derived tag as an input."),
        click.option("--unit", help="The target's unit, as it is to be published."),
        click.option("--rows", type=click.Choice(["mean", "snapshot"]), help="What a row of DATA is.  [default: mean]"),
        click.option("--max-delay", type=DURATION, help="The longest dead time to look for."),
        click.option("--horizon", type=DURATION, help="Forecast this far ahead."),
        click.option(
            "--own-past/--no-own-past", default=None, help="Use the target's past as an input.  [default: no]"
        ),
        click.option("--clean", type=click.Choice(get_args(Cleaning)), help="What is an outlier.  [default: spikes]"),
        click.option("--ranking", type=click.Choice(get_args(Ranking)), help="How to rank tags.  [default: mrmr]"),
        click.option("--selection", type=click.Choice(get_args(Selection)), help="How many to keep.  [default: auto]"),
        click.option("--search", type=click.Choice(list(METHODS)), help="How to tune the model.  [default: grid]"),
        click.option("--refit/--no-refit", default=None, help="After scoring, refit on all rows.  [default: refit]"),
        click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="[default: 0]"),
    )
    @wraps(command)
    def with_recipe(
        reading: ReadOptions, recipe_name: str | None, targets: tuple[str, ...], derive: tuple[str, ...], **rest: Any
    ) -> Any:
        given = {name: rest.pop(name) for name in Recipe.__struct_fields__ if name in rest}
        given |= {"period": reading.period, "derived": dict(map(_name_and_expression, derive))}
        given = {name: value for name, value in given.items() if value not in (None, (), {})}
        recipe = load_recipe(recipe_name) if recipe_name else Recipe(target="")
        if targets:
            given |= {"target": targets[0], "other_targets": targets[1:]}
        if given.get("model", recipe.model) != recipe.model:  # the recipe's settings were for its own model
            given["settings"] = {}
        recipe = replace(recipe, **given)
        if not recipe.target:
            raise click.UsageError("Missing option '--target': the tag to estimate.")
        return command(reading=replace(reading, period=recipe.period), recipe=recipe, **rest)

    return with_recipe


def _name_and_expression(text: str) -> tuple[str, str]:
    name, _, expression = text.partition("=")
    if not name.strip() or not expression:
        raise InputError(f"--derive is {text!r}; write it like ratio=slurry/gas.")
    return name.strip(), expression

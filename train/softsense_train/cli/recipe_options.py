"""The command-line options that make up a recipe."""

from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import replace

from softsense.cli.options import DURATION, INTERVAL, Command, stacked
from softsense.errors import InputError
from softsense_train.cli.options import given_read_options
from softsense_train.historian.options import ReadOptions
from softsense_train.models import FAMILIES
from softsense_train.numerics.ranges import Cleaning
from softsense_train.recipe import BUILT_IN, Ranking, Recipe, SelectionMethod, load_recipe, with_settings_dropped
from softsense_train.search import METHODS

_click_options = stacked(
    click.option("--target", "targets", metavar="TAG", multiple=True, help="The tag to estimate. Repeat it for more."),
    click.option(
        "--recipe", "recipe_name", metavar="NAME|FILE", help=f"A recipe file, or one of {', '.join(BUILT_IN)}."
    ),
    click.option("--model", type=click.Choice(["auto", *FAMILIES]), help="The family of model.  [default: auto]"),
    click.option("--inputs", metavar="GLOB", multiple=True, help="Choose inputs among these tags only."),
    click.option("--exclude", metavar="GLOB", multiple=True, help="Never use these tags."),
    click.option(
        "--derive", metavar="NAME=EXPRESSION", multiple=True, help="Calculate an input or a target from other tags."
    ),
    click.option("--unit", help="The unit to publish with the estimate."),
    click.option("--reference", metavar="FILE", help="Learn from lab results (time,value), not from a column."),
    click.option(
        "--valid-when", metavar="CONDITION", help="Use the target only while this is true, such as 'blowback == 0'."
    ),
    click.option(
        "--running-when", metavar="CONDITION", help="The plant runs only while this is true, such as 'load > 200'."
    ),
    click.option("--skip", metavar="FROM..TO", multiple=True, help="Leave out this span of time."),
    click.option(
        "--hold-off",
        type=DURATION,
        help="Also leave out this much time after each span that is left out.  [default: 3 rows]",
    ),
    click.option(
        "--keep",
        metavar="TAG",
        multiple=True,
        help="Allow a tag that was left out, such as one that looks like a copy of the target.",
    ),
    click.option(
        "--keep-suspect/--no-keep-suspect", default=None, help="Keep the spans that look like analyser outages."
    ),
    click.option(
        "--manipulated",
        metavar="TAG:+|TAG:-",
        multiple=True,
        help="Declare a dosed input, and whether it raises (+) or lowers (-) the target.",
    ),
    click.option(
        "--sign",
        metavar="TAG:+|TAG:-",
        multiple=True,
        help="Declare whether any other input raises (+) or lowers (-) the target.",
    ),
    click.option(
        "--force", metavar="TAG", multiple=True, help="Make this tag an input, even if it seems to add nothing."
    ),
    click.option("--dead-time", metavar="TAG=TIME", multiple=True, help="An input's dead time: 2min, or 1min..5min."),
    click.option("--test-period", metavar="FROM..TO", help="Use this span as the test data.  [default: the last 20%]"),
    click.option("--limit", type=float, help="Report how often the model catches values over this limit."),
    click.option("--max-delay", type=DURATION, help="The longest dead time to look for."),
    click.option("--ahead", type=DURATION, help="Estimate the present, and also forecast up to this far ahead."),
    click.option("--horizon", type=DURATION, help="Give only one forecast, for this far ahead."),
    click.option("--own-past/--no-own-past", default=None, help="Use the target's past as an input.  [default: no]"),
    click.option("--clean", type=click.Choice(get_args(Cleaning)), help="The rule for outliers.  [default: spikes]"),
    click.option("--ranking", type=click.Choice(get_args(Ranking)), help="How to rank tags.  [default: mrmr]"),
    click.option(
        "--selection",
        type=click.Choice(get_args(SelectionMethod)),
        help="How to choose inputs from the ranked tags.  [default: auto]",
    ),
    click.option(
        "--budget", type=INTERVAL, help="About how long `auto` may take. More time gives a slightly better model."
    ),
    click.option("--search", type=click.Choice(list(METHODS)), help="How to tune the model.  [default: grid]"),
    click.option("--refit/--no-refit", default=None, help="After scoring, refit on all rows.  [default: refit]"),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="The seed of the random choices.  [default: 0]"),
)


def recipe_options(command: Command) -> Command:
    """Add the options for a recipe, and pass them on as `recipe`, with the `recipe_file` that it began from.

    Put this under `read_options`. A saved recipe also says how to read the data, so `reading` is passed on with
    whatever the command line left open filled in from the recipe.
    """

    @_click_options
    @wraps(command)
    def with_recipe(
        reading: ReadOptions,
        recipe_name: str | None,
        targets: tuple[str, ...],
        derive: tuple[str, ...],
        **arguments: Any,
    ) -> Any:
        options = {name: arguments.pop(name) for name in Recipe.__struct_fields__ if name in arguments}
        changes = _given_keys(options, targets, derive)
        base = load_recipe(recipe_name) if recipe_name else Recipe(target="")
        reading = replace(base.read_options, **given_read_options(click.get_current_context().params))
        recipe = _recipe_over(base, changes, reading)
        if not recipe.target:
            raise click.UsageError("Missing option '--target': the tag to estimate.")
        recipe_file = Path(recipe_name) if recipe_name and recipe_name not in BUILT_IN else None
        return command(reading=reading, recipe=recipe, recipe_file=recipe_file, **arguments)

    return with_recipe


def _given_keys(options: dict[str, Any], targets: tuple[str, ...], derive: tuple[str, ...]) -> dict[str, Any]:
    """Give the recipe keys that the user set. `options` holds those options that have the name of their key."""
    keys = options | {
        "derived": dict(map(_name_and_expression, derive)),
        "manipulated": dict(_tag_and_sign("--manipulated", text) for text in options["manipulated"]),
        "sign": dict(_tag_and_sign("--sign", text) for text in options["sign"]),
        "dead_time": dict(map(_tag_and_dead_time, options["dead_time"])),
    }
    given = {name: value for name, value in keys.items() if value not in (None, (), {})}
    if targets:
        given |= {"target": targets[0], "other_targets": targets[1:]}
    return given


def _recipe_over(base: Recipe, changes: dict[str, Any], reading: ReadOptions) -> Recipe:
    """Give the base recipe with the changes. A recipe keeps the period as a key of its own, and not in `reading`."""
    changes = with_settings_dropped(changes, base.model)
    return replace(base, **changes, period=reading.period, reading=replace(reading, period=None))


def _name_and_expression(text: str) -> tuple[str, str]:
    name, _, expression = text.partition("=")
    if not name.strip() or not expression:
        raise InputError(f"--derive is {text!r}; write it like ratio=slurry/gas.")
    return name.strip(), expression


def _tag_and_dead_time(text: str) -> tuple[str, str]:
    tag, _, dead_time = text.rpartition("=")
    if not tag:
        raise InputError(f"--dead-time is {text!r}; write it like load=2min, or like load=1min..5min.")
    return tag.strip(), dead_time


def _tag_and_sign(option: str, text: str) -> tuple[str, str]:
    tag, _, sign = text.rpartition(":")
    if not tag or sign not in ("+", "-"):
        raise InputError(
            f"{option} is {text!r}; write TAG:+ if more of it raises the target, or TAG:- if it lowers it."
        )
    return tag, sign

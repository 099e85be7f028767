"""The members of an ensemble: the matrix that they learn from, and how one is tuned and fitted."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from softsense.arrays import Arrays
from softsense.errors import InputError
from softsense.sensor.spec import Feature, Member
from softsense_train.dataset.dataset import Dataset
from softsense_train.dataset.design_matrix import DesignMatrix, store_sequences
from softsense_train.models import DEFAULT_FAMILY, family
from softsense_train.models.tuning import option
from softsense_train.numerics.detrend import TRAILING_ROWS
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning
from softsense_train.selection.choose import Selection
from softsense_train.threads import Result, side_by_side
from softsense_train.training.signed_inputs import SignConstrainedMember

MAX_FITTED_ROWS = 150_000  # spread evenly; more rows of the same history change nothing but the time taken


def member_matrix(dataset: Dataset, selection: Selection, signed: SignConstrainedMember | None = None) -> DesignMatrix:
    """Lay out the chosen inputs as the recipe's family takes them.

    With a `signed` member, the signed inputs are left out, and so is their effect on the target.
    """
    if signed is None:
        return _lay_out(dataset, selection)
    free_tags = tuple(tag for tag in selection.tags if tag not in dataset.recipe.signs)
    if not free_tags:
        raise InputError("every input has a declared sign, which leaves nothing to search; remove the grid.")
    remainder = replace(dataset, target=dataset.target - signed.effect)
    matrix = _lay_out(remainder, replace(selection, tags=free_tags))
    return replace(matrix, explained=signed.effect[matrix.rows] / matrix.y_scaling[1])


def tune_members(
    matrix: DesignMatrix, recipe: Recipe, drift_filters: Sequence[int] = TRAILING_ROWS
) -> tuple[tuple[Member, ...], Tuning]:
    """Tune one member for each high-pass filter, if the family can use them, and weight them equally.

    Also give how the first of them was tuned, for the report.
    """
    name = DEFAULT_FAMILY if recipe.model == "auto" else recipe.model
    filters = drift_filters if family(name).filters_drift else (0,)

    def tune(high_pass_rows: int) -> Tuning:
        return family(name).tune(replace(matrix, high_pass_rows=high_pass_rows), recipe)

    tunings = side_by_side(tune, filters, f"Tuning {name}")
    members = []
    for high_pass_rows, tuning in zip(filters, tunings, strict=True):
        settings = dict(tuning.settings)
        if high_pass_rows:
            settings["drift_rows"] = high_pass_rows
        members.append(Member(name, weight=1 / len(filters), features=matrix.features, settings=settings))
    return tuple(members), tunings[0]


def for_each_member(work: Callable[[Member], Result], members: Sequence[Member], what: str = "") -> list[Result]:
    """Work on the members side by side. The last ones take longest, so they begin first."""
    return side_by_side(work, members[::-1], what)[::-1]


def fit_member(matrix: DesignMatrix, member: Member, recipe: Recipe) -> Arrays:
    """Fit a member on all rows of the matrix, and give the arrays that its forward pass loads."""
    high_pass_rows = int(member.settings.get("drift_rows", 0))
    its_matrix = replace(matrix.of(member.features), high_pass_rows=high_pass_rows)
    arrays = family(member.family).fit(its_matrix, member.settings, recipe)
    return {**arrays, "x_scaling": its_matrix.x_scaling, "y_scaling": its_matrix.y_scaling}


def _lay_out(dataset: Dataset, selection: Selection) -> DesignMatrix:
    recipe = dataset.recipe
    chosen_family = family(recipe.model)
    other_outputs = dict(dataset.other_targets)
    if option(recipe, "forecast_inputs", False, True):
        other_outputs |= {tag: dataset.ahead(tag) for tag in selection.tags if tag != recipe.target}
    features = selection.features(dataset, sequential=chosen_family.sequential)
    if chosen_family.recurrent:
        return _lay_out_sequences(dataset, selection.tags, features)
    features = tuple(dict.fromkeys((*features, *selection.extra_features)))
    tags = list(dict.fromkeys(feature.tag for feature in features))
    return dataset.design_matrix(
        tags, features, other_outputs if chosen_family.several_outputs else {}, MAX_FITTED_ROWS
    )


def _lay_out_sequences(dataset: Dataset, tags: tuple[str, ...], features: tuple[Feature, ...]) -> DesignMatrix:
    """The features come tag by tag. A recurrent network takes them step by step, with every tag in each step."""
    steps = len(features) // len(tags)
    by_step = tuple(feature for step in range(steps) for feature in features[step::steps])
    store = store_sequences(dataset.feature_pieces(dataset.inputs(tags), by_step), len(tags))
    newest_step = by_step[: len(tags)]
    return dataset.design_matrix(tags, newest_step, {}).with_store(by_step, store)

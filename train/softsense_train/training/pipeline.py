"""Training: history in; a scored, self-testing model out."""

from dataclasses import dataclass
from dataclasses import replace as replace_fields
from importlib.metadata import version
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from softsense import __version__
from softsense.bundle import Bundle
from softsense.bundle.manifest import Training
from softsense.errors import InputError
from softsense_train.dataset.dataset import MIN_TARGET_ROWS, Dataset
from softsense_train.dataset.prepare import prepare
from softsense_train.evaluation import warnings as findings
from softsense_train.evaluation.holdout import Holdout, replay_holdout
from softsense_train.historian.table import Table
from softsense_train.models import DEFAULT_FAMILY, family
from softsense_train.numerics.splits import SCORED_SHARE
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning
from softsense_train.selection.choose import Selection, choose_inputs
from softsense_train.training.auto import tune_auto
from softsense_train.training.ensemble import Validation, check_settings, one_family
from softsense_train.training.export import build_bundle
from softsense_train.training.grid_search import GridResult, grid_search


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    recipe: Recipe  # complete: with the same data it gives the same model
    searched: GridResult
    tuning: Tuning
    holdout: Holdout
    validation: Validation
    dataset: Dataset  # every row

    @property
    def dropped(self) -> dict[str, str]:
        """The tags and rows that were set aside before selection, each with its cause."""
        return {**self.dataset.dropped, **self.selection.left_out}

    @property
    def selection(self) -> Selection:
        return self.searched.selection


def train(table: Table, recipe: Recipe, journal: Path | None = None) -> Trained:
    """Choose and fit on the first four fifths, score on the last fifth, then refit the same choices on all rows.

    With a `journal` file, an interrupted grid search resumes.
    """
    return _train(table, recipe, None, journal, validated=True)


def trial(table: Table, recipe: Recipe, selection: Selection | None = None, journal: Path | None = None) -> Trained:
    """Only as much as a score needs: the model has no interval or verdict, and is not for use.

    Give the `choice` of an earlier trial on the same table to try another model on the same inputs.
    """
    return _train(table, replace(recipe, refit=False), selection, journal, validated=False)


def _train(table: Table, recipe: Recipe, selection: Selection | None, journal: Path | None, validated: bool) -> Trained:
    check_settings(recipe)  # which also loads the family's libraries, so that the limit reaches them
    # The matrices are so small that threads mostly wait on each other, and their number would change last digits.
    with threadpool_limits(1):
        dataset = prepare(table, recipe)
        learned, first_scored = split(dataset)
        screened = dataset.without_suspect_spans()
        if 2 * np.isfinite(screened.target[first_scored:]).sum() < np.isfinite(dataset.target[first_scored:]).sum():
            learned, first_scored = split(screened)  # the last fifth would score next to nothing
        early, dataset = dataset[learned].without_suspect_spans().cleaned(), screened
        searched = GridResult(early, selection) if selection else grid_search(early, choose_inputs(early), journal)
        early, selection = searched.dataset, replace_fields(searched.selection, wider=())
        fitting = tune_auto(early, selection) if recipe.model == "auto" else one_family(early, selection, validated)
        selection, members, tuning, validation = fitting.selection, fitting.members, fitting.tuning, fitting.validation
        searched = replace_fields(searched, selection=selection)
        bundle = build_bundle(early, selection, members, validation)
        holdout = replay_holdout(bundle, table, dataset, early, first_scored, list(selection.dead_times))
        if recipe.refit:
            bundle = build_bundle(
                dataset[learned.start :].cleaned().with_recipe(early.recipe), selection, members, validation
            )
    with_twins = None
    if validated and (twins := findings.twins(selection)):
        quick = replace(
            recipe, keep=(*recipe.keep, *twins), model=DEFAULT_FAMILY, settings={}, grid=(), selection="auto"
        )
        with_twins = trial(table, quick).holdout
    bundle = bundle.with_training(_record(dataset, selection, bundle, holdout, with_twins, validation))
    return Trained(bundle, dataset.recipe, searched, tuning, holdout, validation, dataset)


def each_target(recipe: Recipe) -> list[Recipe]:
    """A recipe for each of a recipe's targets, as each is deployed as a sensor of its own."""
    targets = list(dict.fromkeys([recipe.target, *recipe.other_targets]))
    return [recipe] + [
        replace(recipe, target=target, other_targets=tuple(tag for tag in targets if tag != target), unit="")
        for target in targets[1:]
    ]


def split(dataset: Dataset) -> tuple[slice, int]:
    """The rows to learn from, and the place of the first row to score."""
    recipe, times, known = dataset.recipe, dataset.rows.time, np.flatnonzero(np.isfinite(dataset.target))
    if len(known) < (needed := int(np.ceil((MIN_TARGET_ROWS + 1) / (1 - SCORED_SHARE) / recipe.history_share))):
        raise InputError(f"{recipe.target!r} has a value in {len(known)} rows; training needs at least {needed}.")
    count = round(len(known) * (1 - SCORED_SHARE))
    first = int(known[int(count * (1 - recipe.history_share))]) if recipe.history_share < 1 else 0
    # A forecast's target lies ahead of its row, and must not lie among the scored rows either.
    learned = slice(first, int(times.searchsorted(times[known[count]] - dataset.horizon)))
    targets = dataset[learned].cleaned().target
    if len(np.unique(targets[np.isfinite(targets)])) < 2:
        raise InputError(f"{recipe.target!r} does not move in the first four fifths of the data; give more history.")
    return learned, int(known[count])


def _record(
    dataset: Dataset,
    selection: Selection,
    bundle: Bundle,
    holdout: Holdout,
    with_twins: Holdout | None,
    validation: Validation,
) -> Training:
    signs, acting = dataset.recipe.manipulated, set()
    if signs:
        weights = bundle.member_arrays()[-1]["weights"]
        acting = {
            feature.tag for feature, weight in zip(bundle.spec.members[-1].features, weights, strict=True) if weight
        }
    without_effect = {tag: sign for tag, sign in signs.items() if tag not in acting}
    libraries = ("numpy", "scipy", "scikit-learn", *family(dataset.recipe.model).libraries)
    return Training(
        first=int(dataset.rows.time[0]),
        last=int(dataset.rows.time[-1]),
        rows=len(dataset.rows),
        scored_rows=int(holdout.scored.sum()),
        refitted=dataset.recipe.refit,
        skill=validation.skill,
        scores=holdout.scores(),
        covered=holdout.covered(),
        good=holdout.good(),
        libraries={"softsense": __version__} | {name: version(name) for name in libraries},
        warnings=tuple(findings.warnings(dataset, selection, holdout, with_twins, without_effect)),
        closed_loop=findings.closed_loop(dataset, selection),
        manipulated=dict(signs),
        exceedances=findings.exceedances(holdout, dataset.recipe.limit),
    )

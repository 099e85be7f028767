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
from softsense.errors import InputError
from softsense.manifest import Training
from softsense_train.analysis.inputs import Choice, choose_inputs
from softsense_train.assembly import assemble
from softsense_train.auto import blend
from softsense_train.evaluation.holdout import Holdout, replay_holdout
from softsense_train.evaluation.splits import SCORED_SHARE
from softsense_train.guards import findings
from softsense_train.historian.table import Table
from softsense_train.members import (
    Validation,
    check_settings,
    one_family,
)
from softsense_train.models import DEFAULT_FAMILY, family
from softsense_train.preparation import prepare
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning
from softsense_train.settling import Settled, settle
from softsense_train.study import LEAST_ROWS, Study


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    recipe: Recipe  # complete: with the same data it gives the same model
    settled: Settled
    tuning: Tuning
    holdout: Holdout
    validation: Validation
    study: Study  # every row

    @property
    def dropped(self) -> dict[str, str]:
        """The tags and rows that were set aside before selection, each with its cause."""
        return {**self.study.dropped, **self.choice.left_out}

    @property
    def choice(self) -> Choice:
        return self.settled.choice


def train(table: Table, recipe: Recipe, journal: Path | None = None) -> Trained:
    """Choose and fit on the first four fifths, score on the last fifth, then refit the same choices on all rows.

    With a `journal` file, an interrupted grid search resumes.
    """
    return _train(table, recipe, None, journal, validated=True)


def trial(table: Table, recipe: Recipe, choice: Choice | None = None, journal: Path | None = None) -> Trained:
    """Only as much as a score needs: the model has no interval or verdict, and is not for use.

    Give the `choice` of an earlier trial on the same table to try another model on the same inputs.
    """
    return _train(table, replace(recipe, refit=False), choice, journal, validated=False)


def _train(table: Table, recipe: Recipe, choice: Choice | None, journal: Path | None, validated: bool) -> Trained:
    check_settings(recipe)  # which also loads the family's libraries, so that the limit reaches them
    # The matrices are so small that threads mostly wait on each other, and their number would change last digits.
    with threadpool_limits(1):
        study = prepare(table, recipe)
        learned, first_scored = split(study)
        screened = study.without_suspect_spans()
        if 2 * np.isfinite(screened.target[first_scored:]).sum() < np.isfinite(study.target[first_scored:]).sum():
            learned, first_scored = split(screened)  # the last fifth would score next to nothing
        early, study = study[learned].without_suspect_spans().cleaned(), screened
        settled = Settled(early, choice) if choice else settle(early, choose_inputs(early), journal)
        early, choice = settled.study, replace_fields(settled.choice, wider=())
        fitting = blend(early, choice) if recipe.model == "auto" else one_family(early, choice, validated)
        choice, members, tuning, validation = fitting.choice, fitting.members, fitting.tuning, fitting.validation
        settled = replace_fields(settled, choice=choice)
        bundle = assemble(early, choice, members, validation)
        holdout = replay_holdout(bundle, table, study, early, first_scored, list(choice.dead_times))
        if recipe.refit:
            bundle = assemble(study[learned.start :].cleaned().with_recipe(early.recipe), choice, members, validation)
    with_twins = None
    if validated and (twins := findings.twins(choice)):
        quick = replace(
            recipe, keep=(*recipe.keep, *twins), model=DEFAULT_FAMILY, settings={}, grid=(), selection="auto"
        )
        with_twins = trial(table, quick).holdout
    bundle = bundle.with_training(_record(study, choice, bundle, holdout, with_twins, validation))
    return Trained(bundle, study.recipe, settled, tuning, holdout, validation, study)


def each_target(recipe: Recipe) -> list[Recipe]:
    """A recipe for each of a recipe's targets, as each is deployed as a sensor of its own."""
    targets = list(dict.fromkeys([recipe.target, *recipe.other_targets]))
    return [recipe] + [
        replace(recipe, target=target, other_targets=tuple(tag for tag in targets if tag != target), unit="")
        for target in targets[1:]
    ]


def split(study: Study) -> tuple[slice, int]:
    """The rows to learn from, and the place of the first row to score."""
    recipe, times, known = study.recipe, study.rows.time, np.flatnonzero(np.isfinite(study.target))
    if len(known) < (needed := int(np.ceil((LEAST_ROWS + 1) / (1 - SCORED_SHARE) / recipe.history_share))):
        raise InputError(f"{recipe.target!r} has a value in {len(known)} rows; training needs at least {needed}.")
    count = round(len(known) * (1 - SCORED_SHARE))
    first = int(known[int(count * (1 - recipe.history_share))]) if recipe.history_share < 1 else 0
    # A forecast's target lies ahead of its row, and must not lie among the scored rows either.
    learned = slice(first, int(times.searchsorted(times[known[count]] - study.horizon)))
    targets = study[learned].cleaned().target
    if len(np.unique(targets[np.isfinite(targets)])) < 2:
        raise InputError(f"{recipe.target!r} does not move in the first four fifths of the data; give more history.")
    return learned, int(known[count])


def _record(
    study: Study, choice: Choice, bundle: Bundle, holdout: Holdout, with_twins: Holdout | None, validation: Validation
) -> Training:
    signs, acting = study.recipe.manipulated, set()
    if signs:
        weights = bundle.member_arrays()[-1]["weights"]
        acting = {
            feature.tag for feature, weight in zip(bundle.spec.members[-1].features, weights, strict=True) if weight
        }
    without_effect = {tag: sign for tag, sign in signs.items() if tag not in acting}
    libraries = ("numpy", "scipy", "scikit-learn", *family(study.recipe.model).libraries)
    return Training(
        first=int(study.rows.time[0]),
        last=int(study.rows.time[-1]),
        rows=len(study.rows),
        scored_rows=int(holdout.scored.sum()),
        refitted=study.recipe.refit,
        skill=validation.skill,
        scores=holdout.scores(),
        covered=holdout.covered(),
        good=holdout.good(),
        libraries={"softsense": __version__} | {name: version(name) for name in libraries},
        warnings=tuple(findings.warnings(study, choice, holdout, with_twins, without_effect)),
        closed_loop=findings.closed_loop(study, choice),
        manipulated=dict(signs),
        exceedances=findings.exceedances(holdout, study.recipe.limit),
    )

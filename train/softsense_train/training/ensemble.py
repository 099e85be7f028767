"""A model is an ensemble: a weighted sum of members. This tunes one whose members are all of the recipe's family."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from softsense.errors import InputError, choose_from
from softsense.sensor.spec import Member
from softsense_train.dataset.dataset import Dataset
from softsense_train.models import family
from softsense_train.numerics.metrics import rmse
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning
from softsense_train.selection.choose import Selection
from softsense_train.training.members import member_matrix, tune_members
from softsense_train.training.signed_inputs import SignConstrainedMember, signed_estimates
from softsense_train.training.validation import NOT_VALIDATED, MemberErrors, Validation, cross_validate, validation_of


@dataclass(frozen=True)
class TunedEnsemble:
    """All that was chosen, and how well it did. Its members are weighted, but `export.build_bundle` fits them."""

    selection: Selection
    members: tuple[Member, ...]
    tuning: Tuning
    validation: Validation


def tune_one_family(
    dataset: Dataset, selection: Selection, signed: SignConstrainedMember | None, *, validate: bool
) -> TunedEnsemble:
    matrix = member_matrix(dataset, selection, signed)
    members, tuning = tune_members(matrix, dataset.recipe)
    validation = NOT_VALIDATED
    if validate:
        validation = validation_of(dataset, matrix, members, cross_validate(matrix, members, dataset.recipe))
    return TunedEnsemble(selection, members, tuning, validation)


def signed_member_alone(dataset: Dataset, selection: Selection, signed: SignConstrainedMember) -> TunedEnsemble:
    """Where every input has a sign, the signed member is the whole model, and there is nothing to tune."""
    matrix = dataset.design_matrix(selection.tags, signed.member.features, {})
    errors = matrix.fold_errors(partial(signed_estimates, recipe=dataset.recipe))
    member_errors = MemberErrors(matrix.folds, [fold_errors[:, None] for fold_errors in errors])
    tuning = Tuning({}, float(np.mean([rmse(fold_errors) for fold_errors in errors])))
    return TunedEnsemble(selection, (), tuning, validation_of(dataset, matrix, [signed.member], member_errors))


def check_settings(recipe: Recipe) -> None:
    """Refuse a setting that the recipe's family does not have, before any time is spent."""
    known = family(recipe.model).settings
    searched = [key for stage in recipe.grid for key in stage if key not in ("inputs", "steps")]
    for key in (*recipe.settings, *searched):
        if key not in known:
            raise InputError(f"{recipe.model} has no setting {key!r}; {choose_from(known)}.")

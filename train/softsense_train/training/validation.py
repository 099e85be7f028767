"""Cross-validation of an ensemble, forward in time. Its errors set the interval, the verdict and the correction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Member, Verdict
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import family
from softsense_train.models.tuning import estimate
from softsense_train.numerics.ard import independent_rows
from softsense_train.numerics.metrics import rmse
from softsense_train.progress import track
from softsense_train.recipe import Recipe
from softsense_train.training.members import fit_member

COVERAGE = 0.95
MIN_INDEPENDENT_ERRORS = 4  # With fewer, Student's t grows so fast that the interval would say nothing.
# Skill is the share of the mean's RMSE that the model removes.
MIN_SKILL = 0.05  # Choosing among many tags yields this much by luck.
USABLE_SKILL = 0.25


@dataclass(frozen=True)
class Validation:
    interval: float  # half the width that holds 95% of new errors, in the target's units
    skill: float
    errors: tuple[tuple[Ints, Floats], ...] = ()  # each fold's rows of the dataset, and its errors in those units
    small_sample_factor: float = 1.0  # how much larger than those the real errors may be; `interval` includes it

    @property
    def verdict(self) -> Verdict:
        if self.skill >= USABLE_SKILL:
            return "usable"
        return "weak" if self.skill >= MIN_SKILL else "no_skill"


NOT_VALIDATED = Validation(interval=0.0, skill=0.0)


@dataclass(frozen=True)
class MemberErrors:
    """Every member's errors on the folds of a matrix."""

    folds: Sequence[slice]
    errors: Sequence[Floats]  # (rows, members) for each fold, scaled as the matrix's target is

    def of(self, members: Ints) -> "MemberErrors":
        return MemberErrors(self.folds, [errors[:, members] for errors in self.errors])


def cross_validate(matrix: DesignMatrix, members: Sequence[Member], recipe: Recipe) -> MemberErrors:
    folds = matrix.folds
    if any(family(member.family).recurrent for member in members):  # They are slow, so folds are joined in pairs.
        folds = [slice(first.start, second.stop) for first, second in zip(folds[::2], folds[1::2], strict=True)]

    def estimates(training: DesignMatrix, validation: DesignMatrix) -> Floats:
        columns = []
        for member in members:
            arrays = fit_member(training, member, recipe)
            columns.append(estimate(member.family, member.settings, arrays, validation.of(member.features)))
        return np.column_stack(columns)

    return MemberErrors(folds, matrix.fold_errors(estimates, track(folds, "Validating")))


def validation_of(matrix: DesignMatrix, members: Sequence[Member], member_errors: MemberErrors) -> Validation:
    """Weigh the members' errors together, and work out the interval and the skill."""
    weights = np.array([member.weight for member in members])
    y_scale = float(matrix.y_scaling[1])
    by_fold = []
    errors_of_mean = []
    for fold, fold_errors in zip(member_errors.folds, member_errors.errors, strict=True):
        by_fold.append((matrix.rows[fold], fold_errors @ weights * y_scale))
        errors_of_mean.append(matrix[: fold.start].whole_y.mean() - matrix[fold].whole_y)

    errors = np.concatenate([fold_errors for _, fold_errors in by_fold])
    factor = small_sample_factor(errors)
    rmse_of_mean = rmse(np.concatenate(errors_of_mean)) * y_scale
    return Validation(
        interval=float(np.quantile(np.abs(errors), COVERAGE, method="higher")) * factor,
        skill=1 - rmse(errors) / max(rmse_of_mean, 1e-12),
        errors=tuple(by_fold),
        small_sample_factor=factor,
    )


def small_sample_factor(errors: Floats) -> float:
    """Give the ratio of Student's t to the normal quantile, for as many errors as are independent of each other.

    Slow errors resemble their neighbours, and a few independent ones fix their own size poorly.
    """
    upper_share = (1 + COVERAGE) / 2
    degrees_of_freedom = max(independent_rows(errors), MIN_INDEPENDENT_ERRORS)
    return float(stdtrit(degrees_of_freedom, upper_share) / ndtri(upper_share))

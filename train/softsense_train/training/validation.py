"""Cross-validation of an ensemble, forward in time. Its errors set the interval, the verdict and the correction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Z_95, Member
from softsense_train.dataset.dataset import Dataset
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.evaluation.unseen import UnseenRows, unseen_rows
from softsense_train.models import family
from softsense_train.models.tuning import estimate
from softsense_train.numerics.ard import independent_rows
from softsense_train.numerics.metrics import rmse
from softsense_train.progress import track
from softsense_train.recipe import Recipe
from softsense_train.training.members import fit_member, for_each_member
from softsense_train.training.verdict import NO_VERDICTS, Verdicts, judge

COVERAGE = 0.95
NEW_ROWS_MARGIN = 1.1  # The members were chosen on the folds, so errors on new rows are somewhat larger.
MIN_TEST_ROWS = 20  # Fewer have no 95% quantile of their own.
MIN_INDEPENDENT_ERRORS = 4  # With fewer, Student's t grows so fast that the interval would say nothing.


@dataclass(frozen=True)
class Validation:
    """What a model's errors on unseen rows say of it."""

    folds: tuple[UnseenRows, ...]
    parts: tuple[UnseenRows, ...]  # the folds, and then the test rows once they have been scored
    interval: float  # half the width that holds 95% of new errors, in the target's units
    error_scale: float  # how large new errors are taken to be, beside all those seen; `interval` includes it
    verdicts: Verdicts


NOT_VALIDATED = Validation(folds=(), parts=(), interval=0.0, error_scale=1.0, verdicts=NO_VERDICTS)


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
        def fit_and_estimate(member: Member) -> Floats:
            arrays = fit_member(training, member, recipe)
            return estimate(member.family, member.settings, arrays, validation.of(member.features))

        return np.column_stack(for_each_member(fit_and_estimate, members))

    return MemberErrors(folds, matrix.fold_errors(estimates, track(folds, "Validating")))


def validation_of(
    dataset: Dataset, matrix: DesignMatrix, members: Sequence[Member], member_errors: MemberErrors
) -> Validation:
    """Weigh the members' errors together, and work out the interval and the verdicts."""
    weights = np.array([member.weight for member in members])
    y_scale = float(matrix.y_scaling[1])
    folds = []
    for fold, fold_errors in zip(member_errors.folds, member_errors.errors, strict=True):
        learned_targets = dataset.target[matrix.rows[: fold.start]]
        folds.append(unseen_rows(dataset, matrix.rows[fold], fold_errors @ weights * y_scale, learned_targets))
    return _from_unseen(folds, test=None)


def with_test_rows(validation: Validation, test: UnseenRows) -> Validation:
    """Add the test rows to the evidence. They are the newest, and the only ones that nothing was chosen by."""
    if not validation.folds or not len(test):
        return validation
    return _from_unseen(validation.folds, test)


def _from_unseen(folds: Sequence[UnseenRows], test: UnseenRows | None) -> Validation:
    parts = (*folds, test) if test else tuple(folds)
    errors = np.concatenate([part.errors for part in parts])
    interval = NEW_ROWS_MARGIN * _typical_half_interval(parts) * small_sample_factor(errors)
    if test and len(test) >= MIN_TEST_ROWS:
        # The size of a model's errors changes with the plant. If it has lately grown, the older errors flatter.
        interval = max(interval, _quantile(test.errors))
    error_scale = interval / max(_quantile(errors), 1e-300)
    return Validation(tuple(folds), parts, interval, error_scale, judge(list(folds), test))


def _typical_half_interval(parts: Sequence[UnseenRows]) -> float:
    """Average what each part says of the interval, so that one bad stretch of history does not set it alone.

    A later part counts for more, since its model had more rows to learn from. A quantile of few errors is noisy, so
    each part's is averaged with the half interval of normal errors of the same size.
    """
    half_intervals = [(_quantile(part.errors) + Z_95 * rmse(part.errors)) / 2 for part in parts]
    return float(np.average(half_intervals, weights=np.arange(1, len(parts) + 1)))


def _quantile(errors: Floats) -> float:
    return float(np.quantile(np.abs(errors), COVERAGE, method="higher"))


def small_sample_factor(errors: Floats) -> float:
    """Give the ratio of Student's t to the normal quantile, for as many errors as are independent of each other.

    Slow errors resemble their neighbours, and a few independent ones fix their own size poorly.
    """
    upper_share = (1 + COVERAGE) / 2
    degrees_of_freedom = max(independent_rows(errors), MIN_INDEPENDENT_ERRORS)
    return float(stdtrit(degrees_of_freedom, upper_share) / ndtri(upper_share))

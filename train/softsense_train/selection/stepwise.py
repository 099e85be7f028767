"""Stepwise selection of tags: by the error that they leave on forward folds, and by an F-test of their effect."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from softsense.arrays import Floats, Ints
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.numerics.detrend import TRAILING_ROWS, high_pass
from softsense_train.numerics.prewhitening import LONG_MEMORY, whitening_taps
from softsense_train.numerics.ridge import FoldedRidge, moments, solve

PENALTIES = np.logspace(-6, 1, 8)  # of the surrogate's ridge, per row
KNOTS = (-1.0, 0.0, 1.0)  # where a tag's effect may bend, in standard deviations
INTERACTING_TAGS = 3  # only the first few tags are multiplied with the others, as all pairs would be too many

# A few folds of slow data judge a small gain no better than a coin. So a tag whose effect is not plain luck stays
# if it gains clearly on the folds, or if it is far beyond chance, worth wiring, and does the folds no clear harm.
MAX_P_VALUE = 0.05  # above this, an effect is plain luck
CLEAR_GAIN = 0.02  # of the error on the folds
CERTAIN_P_VALUE = 1e-4  # below this, an effect is far beyond chance
MIN_EFFECT = 0.005  # of the variance left unexplained
MAX_HARM = 0.05  # of the error on the folds

F_TEST_PENALTY = 1e-9  # per row; just enough to solve for columns that repeat each other
TINY = 1e-12  # keeps the error of a perfect fit above zero, because it is a divisor
PREFIX_SIZES = tuple(round(1.5**power) for power in range(12))  # 1 to 86 tags, in steps that widen to save time


class _Fit(NamedTuple):
    error: float
    penalty: float  # the best one with the drift left in, per row


class Effect(NamedTuple):
    """What one more tag adds to a fit."""

    share: float  # of the variance that the other tags leave unexplained
    p_value: float  # the chance of explaining as much by luck


class SurrogateScorer:
    """Scores sets of tags with a ridge regression that is much quicker than the real model.

    It is linear in each window, and may bend in each tag's value at its dead time. It also has the products of every
    tag with the first few, which are taken to be the strongest.
    """

    def __init__(self, matrix: DesignMatrix) -> None:
        self._columns, self._tags_by_column = _surrogate_columns(matrix)
        self._y = matrix.y
        self._plain_ridge = FoldedRidge(self._columns, matrix.y, matrix.folds)
        trailing_rows = TRAILING_ROWS[1]
        self._high_passed_ridge = FoldedRidge(
            high_pass(self._columns, trailing_rows), high_pass(matrix.y, trailing_rows), matrix.folds
        )
        self._fits: dict[frozenset[str], _Fit] = {}

    def error(self, tags: Sequence[str]) -> float:
        """Give the scaled RMSE on forward folds: the geometric mean of that with drift left in and that without."""
        return self._best_fit(tags).error

    def effects(self, tags: Sequence[str]) -> tuple[Mapping[str, Floats], Floats]:
        """Fit on all rows. Give the (rows,) part of the estimate that depends on each tag, and the (rows,) residual."""
        columns = self._columns_of(tags)
        penalty = self._best_fit(tags).penalty * len(self._y)
        weights = np.zeros(self._columns.shape[1])
        weights[columns] = solve(moments(self._columns[:, columns], self._y), penalty)[:-1]
        effects = {}
        for tag in tags:
            depends_on_tag = [tag in column_tags for column_tags in self._tags_by_column]
            effects[tag] = self._columns @ (weights * depends_on_tag)
        return effects, self._y - self._columns @ weights

    def f_test(self, tags: Sequence[str]) -> "FTest":
        """Prepare a test of effects that is valid for noise like the residual of these tags."""
        _, residual = self.effects(tags)
        taps = whitening_taps(residual, LONG_MEMORY)
        whitened = np.array([np.convolve(series, taps, "valid") for series in (*self._columns.T, self._y)])
        return FTest(moments(whitened[:-1].T, whitened[-1]), self._columns_of)

    def _columns_of(self, tags: Sequence[str]) -> Ints:
        """Give the numbers of the columns that need no other tags than these."""
        available = set(tags)
        return np.flatnonzero([column_tags <= available for column_tags in self._tags_by_column])

    def _best_fit(self, tags: Sequence[str]) -> _Fit:
        key = frozenset(tags)
        if key not in self._fits:
            columns = self._columns_of(tags)
            plain = self._plain_ridge.path(columns).errors(PENALTIES).mean(axis=0)
            high_passed = self._high_passed_ridge.path(columns).errors(PENALTIES).mean(axis=0)
            error = float(np.sqrt(plain.min() * high_passed.min()))
            self._fits[key] = _Fit(error=error, penalty=float(PENALTIES[plain.argmin()]))
        return self._fits[key]


def _surrogate_columns(matrix: DesignMatrix) -> tuple[Floats, list[set[str]]]:
    """Give the (rows, columns) windows, bends and products, and the tags that each column is made from."""
    columns = [matrix.x]
    tags_by_column = [{feature.tag} for feature in matrix.features]
    # A tag's first window lies at its dead time. It is halved below, so that tanh is not saturated by usual values.
    at_dead_time = {tag: matrix.x[:, tags_by_column.index({tag})] for tag in matrix.tags}
    for tag, values in at_dead_time.items():
        for knot in KNOTS:
            columns.append(np.abs(values - knot) / 2)
            tags_by_column.append({tag})
    for i, first in enumerate(matrix.tags[:INTERACTING_TAGS]):
        for second in matrix.tags[i + 1 :]:
            columns.append(np.tanh(at_dead_time[first] / 2) * np.tanh(at_dead_time[second] / 2))
            tags_by_column.append({first, second})
    return np.column_stack(columns), tags_by_column


class FTest:
    """The F-test of one tag's columns, on rows that are filtered so that their noise is white and each counts once."""

    def __init__(self, gram: Floats, columns_of: Callable[[Sequence[str]], Ints]) -> None:
        self._gram = gram
        self._columns_of = columns_of

    def effect(self, tag: str, others: Sequence[str]) -> Effect:
        """Compare the fit of the `others` with the fit that also has `tag`."""
        rss_without, parameters_without = self._fit(others)
        rss_with, parameters_with = self._fit([*others, tag])
        added_parameters = parameters_with - parameters_without
        degrees_of_freedom = max(self._gram[-1, -1] - parameters_with, 1)
        explained = max(rss_without - rss_with, 0)
        f = explained / added_parameters / (rss_with / degrees_of_freedom)
        return Effect(share=explained / rss_without, p_value=float(fdtrc(added_parameters, degrees_of_freedom, f)))

    def _fit(self, tags: Sequence[str]) -> tuple[float, int]:
        """Give the residual sum of squares (RSS) with these tags, and the number of parameters with the intercept."""
        columns = self._columns_of(tags)
        with_target_and_ones = np.append(columns, [-2, -1])
        gram = self._gram[np.ix_(with_target_and_ones, with_target_and_ones)]
        rows = gram[-1, -1]
        # These coefficients turn a row of [columns, y, 1] into its error.
        coefficients = np.insert(solve(gram, F_TEST_PENALTY * rows), -1, -1.0)
        return max(float(coefficients @ gram @ coefficients), TINY * rows), len(columns) + 1


def best_prefix(ranked: Sequence[str], scorer: SurrogateScorer) -> list[str]:
    """Give the start of the ranking that has the least error."""
    sizes = sorted({min(size, len(ranked)) for size in PREFIX_SIZES})
    best_size = min(sizes, key=lambda size: scorer.error(ranked[:size]))
    return list(ranked[:best_size])


def select_stepwise(
    ranked: Sequence[str], start: Sequence[str], scorer: SurrogateScorer, required: Sequence[str]
) -> list[str]:
    """From `start`, add the tags that earn a place, in ranked order. Then drop those that do not, weakest first."""
    chosen = list(start)
    f_test = scorer.f_test(start)

    def chosen_without(tag: str) -> list[str]:
        return [other for other in chosen if other != tag]

    def earns_a_place(tag: str) -> bool:
        others = chosen_without(tag)
        if tag in required or not others:
            return True
        effect = f_test.effect(tag, others)
        if effect.p_value > MAX_P_VALUE:
            return False
        gain = 1 - scorer.error([*others, tag]) / (scorer.error(others) + TINY)
        is_certain_and_useful = effect.p_value < CERTAIN_P_VALUE and effect.share > MIN_EFFECT
        return gain > CLEAR_GAIN or (is_certain_and_useful and gain > -MAX_HARM)

    for tag in ranked:
        if tag not in chosen and earns_a_place(tag):
            chosen.append(tag)
    for tag in sorted(chosen, key=lambda tag: f_test.effect(tag, chosen_without(tag)).share):
        if not earns_a_place(tag):
            chosen.remove(tag)
    return sorted(chosen, key=ranked.index)

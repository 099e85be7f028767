"""Each tag is checked against the others: which one is out of step, and what a lost one would have read.

The tags are taken to be jointly normal. With R their correlation matrix and P its inverse, the others predict
standardised tag i with a standard error of 1 / sqrt(P_ii), and it lies (P x)_i / sqrt(P_ii) such errors from that
prediction. This is its score. Where one tag alone is wrong, its own score is the largest: it is the
reconstruction-based contribution of Alcala and Qin (2009).
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from softsense.arrays import Bools, Floats, Ints, as_row
from softsense.sensor.spec import Relation

CLEAR_LEAD = 0.5  # standard errors; two smoothed scores differ by less than this through chance
BLAMED_SHARE = 0.9  # of the largest score; so of two tags that only vouch for each other, both are blamed
MAX_ERROR = 0.5  # of a tag's own spread: reconstructed any worse than this, it is better called lost
DRIFT_LIMIT_SHARE = 0.75  # of one row's limit, for a model file that has learned none for slow drift
CACHED_REGRESSIONS = 64  # Each costs a matrix inversion, and a plant shows few patterns of lost tags.


class Regressions(NamedTuple):
    """Each tag regressed on those that are known. Values are standardised, with zero for an unknown one."""

    scoring: Floats  # (tags, tags): from values to scores
    reconstructing: Floats  # (tags, tags): from values to estimates of the unknown ones
    error: Floats  # (tags,) the standard error of each tag, given the others that are known


class CrossCheck:
    """The relations among a sensor's tags. It keeps no state, and every array has a column for each relation."""

    def __init__(self, relations: Sequence[Relation], spares: Sequence[str]) -> None:
        self.mean = np.array([relation.mean for relation in relations], np.float64)
        self.spread = np.array([relation.spread for relation in relations], np.float64)
        self.limit = np.array([relation.limit or np.inf for relation in relations], np.float64)
        self.is_checked = self.limit < np.inf
        self.drift_limit = np.array([_drift_limit(relation) for relation in relations], np.float64)
        self._inflation = np.array([relation.inflation or np.nan for relation in relations], np.float64)
        self._correlations = np.array([relation.correlations for relation in relations])
        self._is_spare = np.array([relation.tag in spares for relation in relations])
        self._all_known = np.ones(len(relations), bool).tobytes()
        self._regressions = lru_cache(CACHED_REGRESSIONS)(self._regress)
        self._is_witnessed_by_all: Bools = as_row(self.is_checked & (self.with_all_known().error <= MAX_ERROR))
        self._mean_row = as_row(self.mean)
        self._spread_row = as_row(self.spread)

    def with_all_known(self) -> Regressions:
        return self._regressions(self._all_known)

    def scores(self, values: Floats, known: Bools) -> Floats:
        """Give each (rows, tags) cell's score against the other known tags, with its sign. An unknown one's is 0."""
        if np.count_nonzero(known) == known.size:
            scores: Floats = ((values - self._mean_row) / self._spread_row).dot(self.with_all_known().scoring)
            return scores
        scores = np.empty(values.shape)
        standardised = self._standardised(values - self.mean, known)
        for rows, regressions in self._by_pattern(known):
            scores[rows] = standardised[rows] @ regressions.scoring
        return scores

    def is_witnessed(self, known: Bools) -> Bools:
        """Tell which (rows, tags) cells the other known tags tell well enough to vouch for them."""
        if np.count_nonzero(known) == known.size:
            return known & self._is_witnessed_by_all
        is_witnessed = known & self.is_checked
        for rows, regressions in self._by_pattern(known):
            is_witnessed[rows] &= regressions.error <= MAX_ERROR
        return is_witnessed

    def blame_drift(self, smoothed_scores: Floats) -> tuple[Floats, Bools]:
        """Give the slow drift in each row, as a share of its limit, and the (rows, tags) inputs to blame for it.

        A spare that drifts by itself also shifts the inputs' scores. Where a spare's is the largest, its part is
        therefore taken out of the others, and what is left is judged. But a small lead may be chance. The inputs'
        own drift then still counts up to its limit, so that it widens the interval without naming a tag.
        """
        scores = smoothed_scores.copy()
        scoring = self.with_all_known().scoring
        rows = np.arange(len(scores))
        largest = (np.abs(scores) * self.is_checked).argmax(axis=1)
        largest_of_inputs = (np.abs(scores) * (self.is_checked & ~self._is_spare)).max(axis=1)
        spare_is_alone = largest_of_inputs < BLAMED_SHARE * np.abs(scores[rows, largest])
        # A shift of tag j moves every score in proportion to row j of the scoring matrix.
        shift = spare_is_alone * scores[rows, largest] / scoring[largest, largest]
        scores -= shift[:, None] * scoring[largest]
        shares = np.abs(scores) / self.drift_limit * ~self._is_spare
        drift = shares.max(axis=1)
        blamed = (shares >= BLAMED_SHARE * drift[:, None]) & (shares > 0)

        lead = np.abs(smoothed_scores[rows, largest]) - largest_of_inputs
        unexcused = (np.abs(smoothed_scores) / self.drift_limit * ~self._is_spare).max(axis=1)
        doubt = np.where(lead < CLEAR_LEAD, np.minimum(unexcused, 1), 0)
        return np.maximum(drift, doubt), blamed

    def residuals(self, values: Floats, known: Bools) -> tuple[Floats, Bools]:
        """Give how far each blamed tag is from what the others say, and the (rows,) in which any tag is blamed.

        The distances are (rows, tags), in each tag's own units, and 0 for a tag that is not blamed.
        """
        distances = np.zeros(values.shape)
        standardised = self._standardised(values - self.mean, known)
        for rows, regressions in self._by_pattern(known):
            scores = np.abs(standardised[rows] @ regressions.scoring)
            beyond_limit = (scores > self.limit).any(axis=1)
            if beyond_limit.any():
                scores = scores[beyond_limit] * self.is_checked
                blamed = scores >= BLAMED_SHARE * scores.max(axis=1, keepdims=True)
                distances[rows[beyond_limit]] = blamed * scores * regressions.error * self.spread
        any_blamed: Bools = np.asarray(distances.any(axis=1))

        # A spare that is wrong by itself is nothing to the estimate, but must not hide a fault in an input.
        only_spares = any_blamed & ~distances[:, ~self._is_spare].any(axis=1)
        if only_spares.any():
            without_them = known[only_spares] & (distances[only_spares] == 0)
            distances[only_spares], _ = self.residuals(values[only_spares], without_them)
        return distances, any_blamed

    def reconstruct(self, changes: Floats, known: Bools) -> tuple[Floats, Floats]:
        """From the (rows, tags) changes in the known tags, give the changes in the others and their standard errors.

        A change that the known tags cannot tell well enough is NaN.
        """
        reconstructed = np.empty(changes.shape)
        errors = np.empty(changes.shape)
        standardised = self._standardised(changes, known)
        for rows, regressions in self._by_pattern(known):
            error = regressions.error * self._inflation
            errors[rows] = error
            reconstructed[rows] = np.where(error <= MAX_ERROR, standardised[rows] @ regressions.reconstructing, np.nan)
        return reconstructed * self.spread, errors * self.spread

    def _standardised(self, changes: Floats, known: Bools) -> Floats:
        standardised: Floats = np.where(known, changes, 0) / self.spread
        return standardised

    def _by_pattern(self, known: Bools) -> Iterator[tuple[Ints, Regressions]]:
        """Group the rows by which tags are known in them, and give each group with its regressions."""
        all_known = known.all(axis=1)
        if all_known.any():
            yield np.flatnonzero(all_known), self.with_all_known()
        other_rows = np.flatnonzero(~all_known)
        if len(other_rows):
            patterns = np.ascontiguousarray(known[other_rows]).view(f"V{known.shape[1]}")[:, 0]  # a row's bytes as one
            order = patterns.argsort()
            group_starts = np.flatnonzero(patterns[order[1:]] != patterns[order[:-1]]) + 1
            for rows in np.split(other_rows[order], group_starts):
                yield rows, self._regressions(known[rows[0]].tobytes())

    def _regress(self, pattern: bytes) -> Regressions:
        """Solve for one pattern of known tags, which comes as bytes so that it can be a cache's key."""
        known = np.frombuffer(pattern, bool)
        correlations = self._correlations
        precision = np.zeros(correlations.shape)
        precision[np.ix_(known, known)] = np.linalg.inv(correlations[np.ix_(known, known)])
        reconstructing = precision @ correlations
        diagonal = np.where(known, precision.diagonal(), 1)
        unexplained_variance = np.where(known, 1 / diagonal, 1 - (reconstructing * correlations).sum(axis=0))
        return Regressions(
            scoring=precision / np.sqrt(diagonal),
            reconstructing=reconstructing,
            error=np.sqrt(np.maximum(unexplained_variance, 0)),
        )


def _drift_limit(relation: Relation) -> float:
    if relation.limit is None:
        return np.inf
    return relation.drift_limit or DRIFT_LIMIT_SHARE * relation.limit

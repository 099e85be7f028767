"""Each tag against the others: which one is out of step, and what a lost one would have read.

The tags are taken to be jointly normal. A tag's score is its distance from what the others say, in standard errors;
where one tag alone is wrong, its own score is the largest (Alcala and Qin's reconstruction-based contribution).
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from softsense.arrays import Bools, Floats, Ints
from softsense.sensor.spec import Relation

AS_SUSPECT = 0.9  # of the largest score; of two tags that only vouch for each other, both are blamed
MAX_ERROR = 0.5  # of a tag's own spread: worked out any worse than this, it is better called lost
PATTERNS_KEPT = 64


class Pattern(NamedTuple):
    """What follows from which tags are known. Values are standardised, with zero for those that are not."""

    scoring: Floats  # (tags, tags): values to scores
    guessing: Floats  # (tags, tags): values to guesses at the unknown ones
    error: Floats  # (tags,) the standard error of each tag, given the others that are known


class CrossCheck:
    def __init__(self, relations: Sequence[Relation], spares: Sequence[str]) -> None:
        self.mean, self.spread, self._inflation, self.limit = np.array(
            [(own.mean, own.spread, own.inflation or np.nan, own.limit or np.inf) for own in relations]
        ).T
        self._correlations = np.array([own.correlations for own in relations])
        self._spare = np.array([own.tag in spares for own in relations])
        self.pattern = lru_cache(PATTERNS_KEPT)(self._solve)

    def out_of_step(self, values: Floats, known: Bools) -> tuple[Floats, Bools]:
        """How far each blamed tag is from what the others say, 0 for the rest; and the rows in which any is."""
        distance, scaled = np.zeros(values.shape), self._scaled(values - self.mean, known)
        for rows, pattern in self._by_pattern(known):
            scores = np.abs(scaled[rows] @ pattern.scoring)
            if (beyond := (scores > self.limit).any(axis=1)).any():
                scores = scores[beyond] * (self.limit < np.inf)
                blamed = scores >= AS_SUSPECT * scores.max(axis=1, keepdims=True)
                distance[rows[beyond]] = blamed * scores * pattern.error * self.spread
        odd: Bools = np.asarray(distance.any(axis=1))
        # A spare that is wrong by itself is nothing to the estimate, but must not hide a fault in an input.
        if (again := odd & ~distance[:, ~self._spare].any(axis=1)).any():
            distance[again] = self.out_of_step(values[again], known[again] & (distance[again] == 0))[0]
        return distance, odd

    def guess(self, changes: Floats, known: Bools) -> tuple[Floats, Floats]:
        """From changes in the known tags: those in the others, NaN where they cannot be told; and standard errors."""
        guesses, errors, scaled = np.empty(changes.shape), np.empty(changes.shape), self._scaled(changes, known)
        for rows, pattern in self._by_pattern(known):
            errors[rows] = error = pattern.error * self._inflation
            guesses[rows] = np.where(error <= MAX_ERROR, scaled[rows] @ pattern.guessing, np.nan)
        return guesses * self.spread, errors * self.spread

    def _scaled(self, changes: Floats, known: Bools) -> Floats:
        scaled: Floats = np.where(known, changes, 0) / self.spread
        return scaled

    def _by_pattern(self, known: Bools) -> Iterator[tuple[Ints, Pattern]]:
        whole = known.all(axis=1)
        if whole.any():
            yield np.flatnonzero(whole), self.pattern(np.ones(known.shape[1], bool).tobytes())
        if len(rest := np.flatnonzero(~whole)):
            keys = np.ascontiguousarray(known[rest]).view(f"V{known.shape[1]}")[:, 0]
            order = keys.argsort()
            for rows in np.split(rest[order], np.flatnonzero(keys[order[1:]] != keys[order[:-1]]) + 1):
                yield rows, self.pattern(known[rows[0]].tobytes())

    def _solve(self, key: bytes) -> Pattern:
        known, correlations = np.frombuffer(key, bool), self._correlations
        precision = np.zeros(correlations.shape)
        precision[np.ix_(known, known)] = np.linalg.inv(correlations[np.ix_(known, known)])
        guessing, own = precision @ correlations, np.where(known, precision.diagonal(), 1)
        unexplained = np.where(known, 1 / own, 1 - (guessing * correlations).sum(axis=0))
        return Pattern(precision / np.sqrt(own), guessing, np.sqrt(np.maximum(unexplained, 0)))

"""Choosing tags: by the error that they leave on forward folds, and by whether their effect is beyond chance."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import fdtrc

from softsense.arrays import Floats, Ints
from softsense_train.analysis.drift import TRAILING_ROWS, without_drift
from softsense_train.analysis.whitening import ORDER, filtered, whitener
from softsense_train.problem import Problem
from softsense_train.ridge import FoldedRidge, moments, solve

PENALTIES = np.logspace(-6, 1, 8)
KNOTS = (-1.0, 0.0, 1.0)  # where a tag's effect may bend, in standard deviations

# A few folds of slow data judge a small gain no better than a coin. So a tag whose effect is not plain luck stays
# if it gains clearly on the folds, or if it is far beyond chance, worth wiring, and does the folds no clear harm.
PLAIN_LUCK = 0.05
CLEAR_GAIN = 0.02
CHANCE = 1e-4
LEAST_EFFECT = 0.005  # of the variance left unexplained
MOST_HARM = 0.05


class Judge:
    """Scores sets of tags with a quick stand-in for the model: linear in each window, bent at the dead time."""

    def __init__(self, problem: Problem) -> None:
        tags = [feature.tag for feature in problem.features]
        first = {tag: tags.index(tag) for tag in tags}
        bends = [np.abs(problem.x[:, column] - knot) / 2 for column in first.values() for knot in KNOTS]
        self._columns, self._y = np.column_stack((problem.x, *bends)), problem.y
        owners = np.array(tags + [tag for tag in first for _ in KNOTS], dtype=object)
        self._owned = {tag: np.flatnonzero(owners == tag) for tag in first}
        self._ridges = [
            FoldedRidge(without_drift(self._columns, rows), without_drift(problem.y, rows), problem.folds)
            for rows in TRAILING_ROWS[:2]
        ]
        self._known: dict[frozenset[str], tuple[float, float]] = {}

    def error(self, tags: Sequence[str]) -> float:
        """The RMSE on forward folds: the geometric mean of that with drift left in and that with it taken out."""
        return self._tuned(tags)[0]

    def effects(self, tags: Sequence[str]) -> Mapping[str, Floats]:
        """Each tag's part in the estimate of every row."""
        columns, weights = self._of(tags), np.zeros(self._columns.shape[1])
        penalty = np.array([self._tuned(tags)[1] * len(self._y)])
        weights[columns] = solve(moments(self._columns[:, columns], self._y), penalty)[:-1, 0]
        return {tag: self._columns[:, self._owned[tag]] @ weights[self._owned[tag]] for tag in tags}

    def whitened(self, tags: Sequence[str]) -> "EffectTest":
        """A test of effects, valid for noise like that which these tags leave."""
        taps = whitener(self._y - np.sum(list(self.effects(tags).values()), axis=0))
        return EffectTest(moments(filtered(self._columns, taps)[ORDER:], filtered(self._y, taps)[ORDER:]), self._owned)

    def _of(self, tags: Sequence[str]) -> Ints:
        return np.concatenate([self._owned[tag] for tag in tags])

    def _tuned(self, tags: Sequence[str]) -> tuple[float, float]:
        if (key := frozenset(tags)) not in self._known:
            plain, steady = (ridge.errors(self._of(tags), PENALTIES).mean(axis=0) for ridge in self._ridges)
            self._known[key] = float(np.sqrt(plain.min() * steady.min())), float(PENALTIES[plain.argmin()])
        return self._known[key]


class EffectTest:
    """The F-test of one tag's columns, on rows filtered so that their noise is white and each row counts once."""

    def __init__(self, gram: Floats, owned: Mapping[str, Ints]) -> None:
        self._gram, self._owned = gram, owned

    def __call__(self, tag: str, others: Sequence[str]) -> tuple[float, float]:
        """Give the share of the unexplained variance that the tag explains, and the chance of as much by luck."""
        without, (left, used) = self._left(others)[0], self._left([*others, tag])
        added, free = len(self._owned[tag]), max(self._gram[-1, -1] - used, 1)
        gained = max(without - left, 0)
        return gained / without, float(fdtrc(added, free, gained / added / (left / free)))

    def _left(self, tags: Sequence[str]) -> tuple[float, int]:
        kept = np.concatenate([*(self._owned[tag] for tag in tags), [-2, -1]])
        gram = self._gram[np.ix_(kept, kept)]
        residual = np.insert(solve(gram, np.array([1e-9 * gram[-1, -1]]))[:, 0], -1, -1.0)
        return max(float(residual @ gram @ residual), 1e-12 * gram[-1, -1]), len(kept) - 1


def best_prefix(ranked: Sequence[str], judge: Judge) -> list[str]:
    sizes = sorted({min(round(1.5**step), len(ranked)) for step in range(12)})
    return list(ranked[: min(sizes, key=lambda size: judge.error(ranked[:size]))])


def select(ranked: Sequence[str], start: Sequence[str], judge: Judge) -> list[str]:
    """From `start`, add the tags that earn a place in the order of the ranking, then drop those that no longer do."""
    chosen, test = list(start), judge.whitened(start)

    def earns_a_place(tag: str) -> bool:
        if not (others := [other for other in chosen if other != tag]):
            return True
        effect, chance = test(tag, others)
        if chance > PLAIN_LUCK:
            return False
        gain = 1 - judge.error([*others, tag]) / (judge.error(others) + 1e-12)
        return gain > CLEAR_GAIN or (chance < CHANCE and effect > LEAST_EFFECT and gain > -MOST_HARM)

    for tag in ranked:
        if tag not in chosen and earns_a_place(tag):
            chosen.append(tag)
    for tag in sorted(chosen, key=lambda tag: test(tag, [other for other in chosen if other != tag] or chosen)[0]):
        if not earns_a_place(tag):
            chosen.remove(tag)
    return sorted(chosen, key=ranked.index)

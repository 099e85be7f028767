"""Choosing tags: by the error that they leave on forward folds, and by whether their effect is beyond chance."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.special import fdtrc

from softsense.arrays import Floats, Ints
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.numerics.detrend import TRAILING_ROWS, high_pass
from softsense_train.numerics.prewhitening import LONG_MEMORY, whitener
from softsense_train.numerics.ridge import FoldedRidge, moments, solve

PENALTIES = np.logspace(-6, 1, 8)
KNOTS = (-1.0, 0.0, 1.0)  # where a tag's effect may bend, in standard deviations
PAIRED = 3

# A few folds of slow data judge a small gain no better than a coin. So a tag whose effect is not plain luck stays
# if it gains clearly on the folds, or if it is far beyond chance, worth wiring, and does the folds no clear harm.
PLAIN_LUCK = 0.05
CLEAR_GAIN = 0.02
CHANCE = 1e-4
MIN_EFFECT = 0.005  # of the variance left unexplained
MAX_HARM = 0.05


class SurrogateScorer:
    """Scores sets of tags with a quick stand-in for the model: linear in each window, bent at each dead time, and
    with the products of every tag and the first few, which are taken to be the strongest.
    """

    def __init__(self, matrix: DesignMatrix) -> None:
        owners = [{feature.tag} for feature in matrix.features]
        aligned = {tag: matrix.x[:, owners.index({tag})] for tag in matrix.tags}
        pairs = [(first, other) for i, first in enumerate(matrix.tags[:PAIRED]) for other in matrix.tags[i + 1 :]]
        bends = [np.abs(column - knot) / 2 for column in aligned.values() for knot in KNOTS]
        products = [np.tanh(aligned[first] / 2) * np.tanh(aligned[other] / 2) for first, other in pairs]
        self._owners = owners + [{tag} for tag in aligned for _ in KNOTS] + [set(pair) for pair in pairs]
        self._columns, self._y = np.column_stack((matrix.x, *bends, *products)), matrix.y
        self._ridges = [
            FoldedRidge(high_pass(self._columns, rows), high_pass(matrix.y, rows), matrix.folds)
            for rows in TRAILING_ROWS[:2]
        ]
        self._known: dict[frozenset[str], tuple[float, float]] = {}

    def error(self, tags: Sequence[str]) -> float:
        """The RMSE on forward folds: the geometric mean of that with drift left in and that with it taken out."""
        return self._tuned(tags)[0]

    def effects(self, tags: Sequence[str]) -> tuple[Mapping[str, Floats], Floats]:
        """For every row: the part of the estimate that each tag has a hand in, and the residual."""
        columns, weights = self._of(tags), np.zeros(self._columns.shape[1])
        weights[columns] = solve(moments(self._columns[:, columns], self._y), self._tuned(tags)[1] * len(self._y))[:-1]
        effects = {tag: self._columns @ (weights * [tag in owners for owners in self._owners]) for tag in tags}
        return effects, self._y - self._columns @ weights

    def whitened(self, tags: Sequence[str]) -> "EffectTest":
        """A test of effects, valid for noise like that which these tags leave."""
        taps = whitener(self.effects(tags)[1], LONG_MEMORY)
        white = np.array([np.convolve(own, taps, "valid") for own in (*self._columns.T, self._y)])
        return EffectTest(moments(white[:-1].T, white[-1]), self._of)

    def _of(self, tags: Sequence[str]) -> Ints:
        return np.flatnonzero(list(map(set(tags).issuperset, self._owners)))

    def _tuned(self, tags: Sequence[str]) -> tuple[float, float]:
        if (key := frozenset(tags)) not in self._known:
            plain, steady = (ridge.path(self._of(tags)).errors(PENALTIES).mean(axis=0) for ridge in self._ridges)
            self._known[key] = float(np.sqrt(plain.min() * steady.min())), float(PENALTIES[plain.argmin()])
        return self._known[key]


class EffectTest:
    """The F-test of one tag's columns, on rows filtered so that their noise is white and each row counts once."""

    def __init__(self, gram: Floats, columns_of: Callable[[Sequence[str]], Ints]) -> None:
        self._gram, self._columns_of = gram, columns_of

    def __call__(self, tag: str, others: Sequence[str]) -> tuple[float, float]:
        """Give the share of the unexplained variance that the tag explains, and the chance of as much by luck."""
        (without, used_without), (left, used) = self._left(others), self._left([*others, tag])
        added, free = used - used_without, max(self._gram[-1, -1] - used, 1)
        gained = max(without - left, 0)
        return gained / without, float(fdtrc(added, free, gained / added / (left / free)))

    def _left(self, tags: Sequence[str]) -> tuple[float, int]:
        kept = np.append(self._columns_of(tags), [-2, -1])
        gram = self._gram[np.ix_(kept, kept)]
        residual = np.insert(solve(gram, 1e-9 * gram[-1, -1]), -1, -1.0)
        return max(float(residual @ gram @ residual), 1e-12 * gram[-1, -1]), len(kept) - 1


def best_prefix(ranked: Sequence[str], judge: SurrogateScorer) -> list[str]:
    sizes = sorted({min(round(1.5**step), len(ranked)) for step in range(12)})
    return list(ranked[: min(sizes, key=lambda size: judge.error(ranked[:size]))])


def select(ranked: Sequence[str], start: Sequence[str], judge: SurrogateScorer, required: Sequence[str]) -> list[str]:
    """From `start`, add the tags that earn a place in the order of the ranking, then drop those that no longer do."""
    chosen, test = list(start), judge.whitened(start)

    def earns_a_place(tag: str) -> bool:
        others = [other for other in chosen if other != tag]
        if tag in required or not others:
            return True
        effect, chance = test(tag, others)
        if chance > PLAIN_LUCK:
            return False
        gain = 1 - judge.error([*others, tag]) / (judge.error(others) + 1e-12)
        return gain > CLEAR_GAIN or (chance < CHANCE and effect > MIN_EFFECT and gain > -MAX_HARM)

    for tag in ranked:
        if tag not in chosen and earns_a_place(tag):
            chosen.append(tag)
    for tag in sorted(chosen, key=lambda tag: test(tag, [other for other in chosen if other != tag])[0]):
        if not earns_a_place(tag):
            chosen.remove(tag)
    return sorted(chosen, key=ranked.index)

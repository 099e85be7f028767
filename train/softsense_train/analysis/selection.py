"""Choosing tags and their windows by the error that they leave on forward folds."""

from collections.abc import Mapping, Sequence

import numpy as np

from softsense.arrays import Floats
from softsense_train.problem import Problem
from softsense_train.ridge import FoldedRidge, moments, solve

PENALTIES = np.logspace(-6, 1, 8)
# A tag must be wired and can fail, so it has to cut the error by this share to stay.
LEAST_GAIN = 0.01
KNOTS = (-1.0, 0.0, 1.0)


class Judge:
    """Scores sets of tags with a quick stand-in for the model: linear in each window, bent at the dead time."""

    def __init__(self, problem: Problem) -> None:
        tags = [feature.tag for feature in problem.features]
        first = {tag: tags.index(tag) for tag in tags}
        bends = [np.abs(problem.x[:, column] - knot) / 2 for column in first.values() for knot in KNOTS]
        self._columns, self._y = np.column_stack((problem.x, *bends)), problem.y
        owners = np.array(tags + [tag for tag in first for _ in KNOTS], dtype=object)
        self._owned = {tag: np.flatnonzero(owners == tag) for tag in first}
        self._ridge = FoldedRidge(self._columns, problem.y, problem.folds)
        self._known: dict[frozenset[str], tuple[Floats, float]] = {}

    def errors(self, tags: Sequence[str]) -> Floats:
        """Each fold's RMSE, at the penalty that suits these tags best."""
        return self._tuned(tags)[0]

    def effects(self, tags: Sequence[str]) -> Mapping[str, Floats]:
        """Each tag's part in the estimate of every row."""
        columns = np.concatenate([self._owned[tag] for tag in tags])
        weights = np.zeros(self._columns.shape[1])
        penalty = np.array([self._tuned(tags)[1] * len(self._y)])
        weights[columns] = solve(moments(self._columns[:, columns], self._y), penalty)[:-1, 0]
        return {tag: self._columns[:, self._owned[tag]] @ weights[self._owned[tag]] for tag in tags}

    def _tuned(self, tags: Sequence[str]) -> tuple[Floats, float]:
        if (key := frozenset(tags)) not in self._known:
            errors = self._ridge.errors(np.concatenate([self._owned[tag] for tag in tags]), PENALTIES)
            best = int(errors.mean(axis=0).argmin())
            self._known[key] = errors[:, best], float(PENALTIES[best])
        return self._known[key]


def earns_its_place(errors: Floats, without: Floats) -> bool:
    """Lower by enough on average, and not by the luck of one fold."""
    return bool(
        errors.mean() < (1 - LEAST_GAIN) * without.mean() and np.median(errors / (without + 1e-12)) < 1 - LEAST_GAIN / 2
    )


def select(ranked: Sequence[str], judge: Judge) -> list[str]:
    """Take the best prefix of the ranking, add later tags that help, then drop each one that is not missed."""
    sizes = sorted({min(round(1.3**step), len(ranked)) for step in range(20)})
    chosen = list(ranked[: min(sizes, key=lambda size: judge.errors(ranked[:size]).mean())])
    for _ in range(2):
        for tag in ranked:
            if tag not in chosen and earns_its_place(judge.errors([*chosen, tag]), judge.errors(chosen)):
                chosen.append(tag)
        for tag in sorted(
            chosen, key=lambda tag: judge.errors([other for other in chosen if other != tag] or chosen).mean()
        ):
            others = [other for other in chosen if other != tag]
            if others and not earns_its_place(judge.errors(chosen), judge.errors(others)):
                chosen = others
    return sorted(chosen, key=ranked.index)

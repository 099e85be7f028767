"""`--model auto`: several kinds of model that go wrong in different ways, blended.

Picking the one with the best validation score often picks a loser, since a few folds of slow data judge poorly. So
each kind starts with a fair share, and the folds only lean on it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from softsense.arrays import Floats
from softsense.sensor.spec import Feature, Member, Settings
from softsense.times import SECOND
from softsense_train.dataset.dataset import Dataset
from softsense_train.models.ard import HIDDEN
from softsense_train.selection.choose import Selection
from softsense_train.selection.extra_inputs import DRIFT_ROWS, extra_features
from softsense_train.training.ensemble import (
    MAX_FITTED_ROWS,
    TunedEnsemble,
    fold_errors,
    member_matrix,
    one_family,
    tune_members,
    validation_of,
)

RELM_SHARE, ARD_SHARE, TREES_SHARE = 0.3, 0.6, 0.1
TREES: Settings = {"trees": 150, "depth": 5, "summarised": True, "drift_rows": DRIFT_ROWS}
ARD_DRIFT_ROWS = (0, 100, 30, 1_000, 0, 300)  # the first two, unless the budget allows more
ROOTED = 4  # of those, the last two learn the target as it is, in case its root does not suit it
LEANING = 4.0
MIN_SHARE = 0.04  # with less, a member is not worth its time on the gateway

# A budget is set against this guess at the usual time on one desktop core, and not against a clock: the same data
# and recipe must give the same model.
SECONDS, SECONDS_A_ROW, SECONDS_A_TAG = 2.0, 0.0005, 0.06


def tune_auto(dataset: Dataset, selection: Selection) -> TunedEnsemble:
    if not (networks := _networks_afforded(dataset)):
        return one_family(dataset, selection, validated=True)
    recipe, wider = dataset.recipe, extra_features(dataset, selection)
    relms, tuning = tune_members(member_matrix(dataset, selection), recipe)
    members = [*(structs.replace(own, weight=own.weight * RELM_SHARE) for own in relms), *_others(wider, networks)]
    matrix = member_matrix(dataset, selection := replace(selection, wider=wider))
    errors = fold_errors(matrix, members, recipe)
    weights = _leaned(members, [own for _, own in errors])
    kept = np.flatnonzero(weights)
    members = [structs.replace(members[i], weight=float(weights[i])) for i in kept]
    validation = validation_of(matrix, members, [(fold, own[:, kept]) for fold, own in errors])
    return TunedEnsemble(selection, tuple(members), tuning, validation)


def _networks_afforded(dataset: Dataset) -> int:
    usual = SECONDS + SECONDS_A_ROW * min(len(dataset.rows), MAX_FITTED_ROWS) + SECONDS_A_TAG * len(dataset.eligible)
    times = 1.0 if dataset.recipe.budget is None else dataset.recipe.budget / SECOND / usual
    return min(2 * int(times), len(ARD_DRIFT_ROWS))


def _others(features: tuple[Feature, ...], networks: int) -> list[Member]:
    shared: Settings = {"activation": "sigmoid", "hidden": HIDDEN}
    return [
        *(
            Member("ard", ARD_SHARE / networks, features, shared | {"root": i < ROOTED, "drift_rows": rows, "draw": i})
            for i, rows in enumerate(ARD_DRIFT_ROWS[:networks])
        ),
        Member("trees", TREES_SHARE, features, dict(TREES)),
    ]


def _leaned(members: Sequence[Member], errors: Sequence[Floats]) -> Floats:
    """A member loses share only as far as it is behind the best in every fold: where folds differ, they tell little."""
    squares = np.maximum([np.mean(own**2, axis=0) for own in errors], 1e-24)
    behind = (squares / squares[:, [np.log(squares).sum(axis=0).argmin()]]).min(axis=0)
    weights = np.array([member.weight for member in members]) / np.maximum(behind, 1) ** LEANING
    weights[weights < MIN_SHARE * weights.sum()] = 0
    leaned: Floats = weights / weights.sum()
    return leaned

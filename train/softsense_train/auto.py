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
from softsense_train.analysis.inputs import Choice
from softsense_train.analysis.wider import DRIFT_ROWS, wider_features
from softsense_train.members import (
    MOST_ROWS,
    Fitting,
    fold_errors,
    member_problem,
    one_family,
    tune_members,
    validation_of,
)
from softsense_train.models.ard import HIDDEN
from softsense_train.study import Study

RELM_SHARE, ARD_SHARE, TREES_SHARE = 0.3, 0.6, 0.1
TREES: Settings = {"trees": 150, "depth": 5, "summarised": True, "drift_rows": DRIFT_ROWS}
ARD_DRIFT_ROWS = (0, 100, 30, 1_000, 0, 300)  # the first two, unless the budget allows more
ROOTED = 4  # of those, the last two learn the target as it is, in case its root does not suit it
LEANING = 4.0
LEAST_SHARE = 0.04  # with less, a member is not worth its time on the gateway

# A budget is set against this guess at the usual time on one desktop core, and not against a clock: the same data
# and recipe must give the same model.
SECONDS, SECONDS_A_ROW, SECONDS_A_TAG = 2.0, 0.0005, 0.06


def blend(study: Study, choice: Choice) -> Fitting:
    if not (networks := _networks_afforded(study)):
        return one_family(study, choice, validated=True)
    recipe, wider = study.recipe, wider_features(study, choice)
    relms, tuning = tune_members(member_problem(study, choice), recipe)
    members = [*(structs.replace(own, weight=own.weight * RELM_SHARE) for own in relms), *_others(wider, networks)]
    problem = member_problem(study, choice := replace(choice, wider=wider))
    errors = fold_errors(problem, members, recipe)
    weights = _leaned(members, [own for _, own in errors])
    kept = np.flatnonzero(weights)
    members = [structs.replace(members[i], weight=float(weights[i])) for i in kept]
    validation = validation_of(problem, members, [(fold, own[:, kept]) for fold, own in errors])
    return Fitting(choice, tuple(members), tuning, validation)


def _networks_afforded(study: Study) -> int:
    usual = SECONDS + SECONDS_A_ROW * min(len(study.rows), MOST_ROWS) + SECONDS_A_TAG * len(study.eligible)
    times = 1.0 if study.recipe.budget is None else study.recipe.budget / SECOND / usual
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
    weights[weights < LEAST_SHARE * weights.sum()] = 0
    leaned: Floats = weights / weights.sum()
    return leaned

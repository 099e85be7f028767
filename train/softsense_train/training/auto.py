"""`--model auto`: an ensemble of several kinds of model that go wrong in different ways.

Picking the one with the best validation score often picks a loser, since a few folds of slow data judge poorly. So
each kind starts with a fair share, and cross-validation only takes share away from a member that is clearly behind.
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
from softsense_train.training.ensemble import TunedEnsemble, tune_one_family
from softsense_train.training.members import MAX_FITTED_ROWS, member_matrix, tune_members
from softsense_train.training.signed_inputs import SignConstrainedMember
from softsense_train.training.validation import cross_validate, validation_of

# The share that each kind starts with. Trees have little, since they cannot follow the plant beyond the trained range.
RELM_SHARE = 0.3
ARD_SHARE = 0.6
TREES_SHARE = 0.1
TREES_SETTINGS: Settings = {"trees": 150, "depth": 5, "summarised": True, "drift_rows": DRIFT_ROWS}
ARD_DRIFT_ROWS = (0, 100, 30, 1_000, 0, 300)  # each network's high-pass filter; two, unless the budget allows more
ROOTED_NETWORKS = 4  # These learn the target's square root. The rest learn it as it is, in case that suits it better.
REWEIGHTING_POWER = 4.0  # A member whose squared error is a fifth larger in every fold loses half its share.
MIN_SHARE = 0.04  # With less, a member is not worth its time on the gateway.

# A budget is set against this guess at the usual time on one desktop core, and not against a clock: the same data
# and recipe must give the same model.
FIXED_SECONDS = 2.0
SECONDS_A_ROW = 0.0005
SECONDS_A_TAG = 0.06


def tune_auto(dataset: Dataset, selection: Selection, signed: SignConstrainedMember | None) -> TunedEnsemble:
    """Tune RELMs on the selected inputs, add ARD networks and trees on a wider set, and weigh them all."""
    networks = _networks_afforded(dataset)
    if not networks:
        return tune_one_family(dataset, selection, signed, validate=True)
    widened = replace(selection, extra_features=extra_features(dataset, selection))
    relms, tuning = tune_members(member_matrix(dataset, selection, signed), dataset.recipe)
    candidates = [structs.replace(relm, weight=relm.weight * RELM_SHARE) for relm in relms]
    candidates += _untuned_members(widened.extra_features, networks)

    matrix = member_matrix(dataset, widened, signed)
    member_errors = cross_validate(matrix, candidates, dataset.recipe)
    weights = _reweight(candidates, member_errors.errors)
    survivors = np.flatnonzero(weights)
    members = tuple(structs.replace(candidates[i], weight=float(weights[i])) for i in survivors)
    validation = validation_of(dataset, matrix, members, member_errors.of(survivors))
    return TunedEnsemble(widened, members, tuning, validation)


def _networks_afforded(dataset: Dataset) -> int:
    """Give two ARD networks for each usual training time that the budget holds."""
    rows = min(len(dataset.rows), MAX_FITTED_ROWS)
    usual_seconds = FIXED_SECONDS + SECONDS_A_ROW * rows + SECONDS_A_TAG * len(dataset.eligible)
    budget = dataset.recipe.budget
    multiples = 1 if budget is None else int(budget / SECOND / usual_seconds)
    return min(2 * multiples, len(ARD_DRIFT_ROWS))


def _untuned_members(features: tuple[Feature, ...], networks: int) -> list[Member]:
    """The ARD networks learn their own penalties, and the trees have settings that suit most plants."""
    members = []
    for draw, drift_rows in enumerate(ARD_DRIFT_ROWS[:networks]):
        settings: Settings = {
            "activation": "sigmoid",
            "hidden": HIDDEN,
            "root": draw < ROOTED_NETWORKS,
            "drift_rows": drift_rows,
            "draw": draw,
        }
        members.append(Member("ard", ARD_SHARE / networks, features, settings))
    return [*members, Member("trees", TREES_SHARE, features, dict(TREES_SETTINGS))]


def _reweight(members: Sequence[Member], errors_by_fold: Sequence[Floats]) -> Floats:
    """A member loses share only as far as it is behind the best in every fold: where folds differ, they tell little."""
    mean_squares = np.maximum([np.mean(errors**2, axis=0) for errors in errors_by_fold], 1e-24)  # (folds, members)
    best = np.log(mean_squares).sum(axis=0).argmin()
    behind = (mean_squares / mean_squares[:, [best]]).min(axis=0)
    weights = np.array([member.weight for member in members]) / np.maximum(behind, 1) ** REWEIGHTING_POWER
    weights[weights < MIN_SHARE * weights.sum()] = 0
    shares: Floats = weights / weights.sum()
    return shares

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
from softsense_train.selection.own_past import own_past_features
from softsense_train.training.ensemble import TunedEnsemble, tune_one_family
from softsense_train.training.members import MAX_FITTED_ROWS, member_matrix, tune_members
from softsense_train.training.signed_inputs import SignConstrainedMember
from softsense_train.training.validation import cross_validate, validation_of

# The share that each kind starts with. Trees have little, since they cannot follow the plant beyond the trained range.
RELM_SHARE = 0.3
ARD_SHARE = 0.6
TREES_SHARE = 0.1
# With so small a share, a few trees that learn quickly do as well as many, and cost a gateway far less.
TREES_SETTINGS: Settings = {"trees": 60, "rate": 0.15, "depth": 5, "summarised": True, "drift_rows": DRIFT_ROWS}
ARD_DRIFT_ROWS = (0, 100, 30, 1_000, 0, 300)  # each network's high-pass filter; two, unless the budget allows more
ROOTED_NETWORKS = 4  # These learn the target's square root. The rest learn it as it is, in case that suits it better.
REWEIGHTING_POWER = 4.0  # A member whose squared error is a fifth larger in every fold loses half its share.
MIN_SHARE = 0.04  # With less, a member is not worth its time on the gateway.

# Where the target's own past is an input, these stand beside the RELM.
CHANGE_NETWORKS_SHARE = 0.3
CHANGE_TREES_SHARE = 0.3  # The change seldom leaves its trained range, even where the level does.
LAST_VALUE_SHARE = 0.1
CHANGE_HIDDEN = 128
CHANGE_TREES_DEPTH = 7
OWN_PAST_REWEIGHTING_POWER = 2.0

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
    features = extra_features(dataset, selection)
    relm_matrix = member_matrix(dataset, selection, signed)
    has_own_past = dataset.recipe.target in dataset.own_past
    if has_own_past:  # The last value carries the level, so drift needs no filter.
        features = tuple(dict.fromkeys((*features, *own_past_features(dataset))))
        relms, tuning = tune_members(relm_matrix, dataset.recipe, drift_filters=(0,))
        others = _members_of_change(features)
    else:
        relms, tuning = tune_members(relm_matrix, dataset.recipe)
        others = _untuned_members(features, networks)
    candidates = [*(structs.replace(relm, weight=relm.weight * RELM_SHARE) for relm in relms), *others]

    widened = replace(selection, extra_features=features)
    matrix = member_matrix(dataset, widened, signed)
    member_errors = cross_validate(matrix, candidates, dataset.recipe)
    weights = _reweight(candidates, member_errors.errors, has_own_past=has_own_past)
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


def _members_of_change(features: tuple[Feature, ...]) -> list[Member]:
    """Give the members for a target whose own past is an input. `models.change` says why they learn its change."""
    network: Settings = {"activation": "sigmoid", "hidden": CHANGE_HIDDEN, "root": False, "change": True}
    trees: Settings = {"depth": CHANGE_TREES_DEPTH, "change": True, "levels": False}
    return [
        Member("ard", CHANGE_NETWORKS_SHARE / 2, features, network | {"levels": True}),
        Member("ard", CHANGE_NETWORKS_SHARE / 2, features, network | {"levels": False, "draw": 1}),
        Member("extra-trees", CHANGE_TREES_SHARE, features, trees),
        Member("linear", LAST_VALUE_SHARE, features, {"kind": "last value"}),
    ]


def _reweight(members: Sequence[Member], errors_by_fold: Sequence[Floats], *, has_own_past: bool) -> Floats:
    """A member loses share only as far as it is behind the best in every fold: where folds differ, they tell little.

    With the target's own past, drift no longer rules the errors, so the folds are believed more.
    """
    mean_squares = np.maximum([np.mean(errors**2, axis=0) for errors in errors_by_fold], 1e-24)  # (folds, members)
    best = np.log(mean_squares).sum(axis=0).argmin()
    log_ratios = np.log(mean_squares / mean_squares[:, [best]])
    if has_own_past:
        standard_error = log_ratios.std(axis=0) / np.sqrt(len(log_ratios))
        log_loss = OWN_PAST_REWEIGHTING_POWER * (log_ratios.mean(axis=0) - standard_error)
    else:
        log_loss = REWEIGHTING_POWER * log_ratios.min(axis=0)
    weights = np.array([member.weight for member in members]) * np.exp(-np.maximum(log_loss, 0))
    weights[weights < MIN_SHARE * weights.sum()] = 0
    shares: Floats = weights / weights.sum()
    return shares

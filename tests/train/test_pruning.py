"""A pruned network against the whole one, also on states that the history never showed."""

import numpy as np
import pytest

from made_up import planted
from softsense_train import Recipe
from softsense_train.dataset.prepare import prepare
from softsense_train.models import family
from softsense_train.models.tuning import estimate
from softsense_train.selection.choose import choose_inputs
from softsense_train.training.members import member_matrix

SETTINGS = {
    "ard": {"activation": "sigmoid", "hidden": 256, "root": True},
    "relm": {"activation": "sigmoid", "hidden": 128, "gain": 1.2, "C": 10.0},
}


@pytest.mark.parametrize("name", SETTINGS)
def test_far_fewer_units_give_nearly_the_same_estimates(name):
    dataset = prepare(planted(), Recipe(target="y"))
    matrix = member_matrix(dataset, choose_inputs(dataset))
    whole = family(name).fit(matrix[:1500], SETTINGS[name], dataset.recipe)
    pruned = family(name).slimmed(whole, matrix[:1500])
    assert len(pruned["biases"]) < 2 / 3 * len(whole["biases"])

    def estimates(arrays, x):
        return estimate(name, SETTINGS[name], arrays, x)

    later = matrix[1500:]
    error = np.std(estimates(whole, later.x) - later.y)
    stepped = later.x + np.array([feature.tag == "a" and feature.delay <= 40_000 for feature in matrix.features])
    for x in (later.x, stepped):
        assert np.sqrt(np.mean((estimates(pruned, x) - estimates(whole, x)) ** 2)) < 0.15 * error

"""The search methods, and the fast objectives that they are given."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from softsense_train import Recipe
from softsense_train.dataset.design_matrix import scaled_matrix
from softsense_train.models.textbook_relm.hidden_weights import LayerErrors, tune_weights
from softsense_train.models.tuning import SizeAndCErrors
from softsense_train.numerics.splits import forward_folds
from softsense_train.search import METHODS, minimise

SWARMS = ["mayfly", "pso", "gwo"]


def sphere(x):
    return (x**2).sum(axis=1)


def rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def rastrigin(x):
    return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(axis=1))) - np.exp(np.cos(2 * np.pi * x).mean(axis=1))


def off_centre(function):
    """The minimum is 0, and lies away from the middle of the box, which the grey wolf favours."""
    return lambda points: function(points * 8 - 3.1)


@pytest.mark.parametrize("method", SWARMS)
@pytest.mark.parametrize(("function", "dimensions"), [(sphere, 10), (ackley, 4), (rosenbrock, 2), (rastrigin, 2)])
def test_standard_functions_are_solved(method, function, dimensions):
    costs = [minimise(method, off_centre(function), dimensions, 15_000, seed).cost for seed in range(5)]
    assert np.median(costs) < 0.01


def test_the_grid_finds_its_best_point():
    minimum = minimise("grid", lambda points: sphere(points - [0.3, 0.8]), 2, 121)
    np.testing.assert_allclose(minimum.point, [0.3, 0.8])


@pytest.mark.parametrize("method", METHODS)
def test_budget_box_and_seed_are_kept(method):
    def run(seed):
        seen = []

        def objective(points):
            seen.append(points.copy())
            return off_centre(sphere)(points)

        minimum = minimise(method, objective, 3, 343, seed)
        return np.concatenate(seen), minimum

    points, minimum = run(1)
    again, _ = run(1)
    assert len(points) == minimum.progress[-1][0] == 343
    assert 0 <= points.min() <= points.max() <= 1
    assert minimum.cost == off_centre(sphere)(points).min() == off_centre(sphere)(minimum.point[None])[0]
    np.testing.assert_array_equal(points, again)
    assert method == "grid" or not np.array_equal(points, run(2)[0])


@pytest.mark.parametrize("method", SWARMS)
def test_a_search_without_progress_stops_early_and_shrugs_off_nan(method):
    minimum = minimise(method, lambda points: np.where(points[:, 0] > 0.5, np.nan, 1.0), 2, 10**6, patience=200)
    assert minimum.progress[-1][0] < 400
    assert minimum.cost == 1


def ridge_errors(hidden, y, folds, penalty):
    """Give scikit-learn's RMSE on each fold, for a penalty per row."""
    errors = []
    for fold in folds:
        ridge = Ridge(penalty * fold.start).fit(hidden[: fold.start], y[: fold.start])
        errors.append(np.sqrt(np.mean((ridge.predict(hidden[fold]) - y[fold]) ** 2)))
    return errors


def test_the_fast_objectives_are_scikit_learns_ridge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3))
    layers = rng.normal(size=(2, 8, 4))
    folds = forward_folds(400)
    y = np.sin(x[:, 0]) + x[:, 1]
    hidden = [np.tanh(x @ layer[:, :-1].T + layer[:, -1]) for layer in layers]
    expected = [ridge_errors(outputs, y, folds, 1e-3) for outputs in hidden]
    np.testing.assert_allclose(LayerErrors(x, y, folds, "sigmoid", 1e-3)(layers).T, expected, rtol=1e-4)
    trials = [{"hidden": 3, "C": 2.0}, {"hidden": 8, "C": 0.1}, {"hidden": 3, "C": 50.0}]
    expected = [
        np.mean(ridge_errors(hidden[0][:, : trial["hidden"]], y, folds, 1 / (400 * trial["C"]))) for trial in trials
    ]
    np.testing.assert_allclose(SizeAndCErrors(hidden[0], y, folds, 400)(trials), expected)


@pytest.mark.parametrize(("noise", "max_share_of_untuned"), [(0.05, 0.6), (100, 1.03)])
def test_tuning_hidden_weights_gains_where_it_can_and_does_not_fit_noise(noise, max_share_of_untuned):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5300, 6))
    layer = rng.uniform(-0.5, 0.5, (6, 7))
    y = np.tanh(x[:, 0] - x[:, 1]) + np.tanh(x[:, 2] + 1) + noise * rng.normal(size=5300)
    matrix = scaled_matrix((), x, y, np.arange(5300))
    tuned = tune_weights(matrix[:300], layer, 1.0, "sigmoid", 1e-4, Recipe(target="", weight_evaluations=20_000))
    before, after = LayerErrors(matrix.x, matrix.y, [slice(300, None)], "sigmoid", 1e-4)(np.array([layer, tuned]))[0]
    assert after < max_share_of_untuned * before

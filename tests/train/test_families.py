"""The contract that every family keeps, and each one's agreement with an independent computation."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from made_up import planted
from peers.programs import library
from softsense import InputError, load
from softsense.models import FAMILIES as FORWARD_PASSES
from softsense_train import Recipe, predict, train
from softsense_train.dataset.prepare import prepare
from softsense_train.models import FAMILIES, RECURRENT, bp, extra_trees, svr, trees
from softsense_train.models.tuning import estimate
from softsense_train.numerics.detrend import RECENCY
from softsense_train.training.members import fit_member, member_matrix

HISTORY = planted(rows=600, lags=(1, 4, 9), useless=1)
every_family = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if name in RECURRENT else name for name in FAMILIES]
)


def recipe(name, **changes):
    """Give a recipe for the family, cut short where its tuning is slow."""
    quick = {}
    if name in RECURRENT:
        library("tensorflow")
        quick["settings"] = {"iterations": 500}
    elif name in ("bp", "trees", "atnn"):
        quick["evaluations"] = 2
    return Recipe(target="y", model=name, **quick | changes)


@cache
def trained(name):
    return train(HISTORY, recipe(name))


def test_both_sides_list_the_same_families():
    assert FAMILIES.keys() == FORWARD_PASSES.keys()


@every_family
def test_it_learns_and_survives_saving(name, tmp_path):
    bundle = trained(name).bundle
    assert bundle.manifest.training.scores["model"].r2 > 0.8
    bundle.save(tmp_path / "y.model")
    np.testing.assert_array_equal(predict(load(tmp_path / "y.model"), HISTORY).value, predict(bundle, HISTORY).value)


@every_family
def test_the_same_seed_gives_the_same_file(name):
    assert train(HISTORY, trained(name).recipe).bundle.entries == trained(name).bundle.entries


@every_family
def test_row_by_row_is_the_same_as_all_at_once(name):
    bundle = trained(name).bundle
    sensor = bundle.sensor()
    estimates = []
    for time, values in zip(HISTORY.times[:80], HISTORY.columns(sensor.tags), strict=False):
        sensor.add_samples([time], [values])
        estimates += sensor.advance(time).value.tolist()
    np.testing.assert_allclose(estimates, predict(bundle, HISTORY).value[:80], rtol=0, atol=1e-9)


@every_family
def test_a_setting_that_it_lacks_is_refused(name):
    with pytest.raises(InputError, match="has no setting 'colour'"):
        train(HISTORY, recipe(name, settings={"colour": 1}))


def ridge_on_hidden_layer(x, y, settings, arrays):
    hidden = 2 / (1 + np.exp(-2 * (x @ arrays["weights"] + arrays["biases"]))) - 1
    return Ridge(1 / settings["C"], solver="svd").fit(hidden, y).predict(hidden)


def relm(x, y, settings, arrays):
    columns = np.hstack((x, 0.3 * np.tanh(x @ arrays["weights"] + arrays["biases"])))
    fitted = Ridge(1 / settings["C"], solver="svd").fit(columns, y).predict(columns)
    return fitted + np.average(y - fitted, weights=np.exp(np.linspace(-RECENCY, 0, len(y))))


def lssvm(x, y, settings, arrays):
    kernel = rbf_kernel(x, gamma=float(arrays["gamma"]))
    ones = np.ones((len(y), 1))
    system = np.block([[0, ones.T], [ones, kernel + np.eye(len(y)) / settings["C"]]])
    solved = np.linalg.solve(system, np.append(0, y))
    return kernel @ solved[1:] + solved[0]


def atnn(x, y, settings, arrays):
    """The paper's two sums, with each delayed signal read off the window by interpolation."""
    hidden, inputs = arrays["delays"].shape
    windows = x.reshape(len(x), inputs, -1)
    lags = np.arange(windows.shape[2])
    weights = arrays["weights"].reshape(inputs, -1, hidden, 2)[..., 0].sum(axis=1).T

    def unit(j, ago):
        seen = np.empty((len(x), inputs))
        for row, i in np.ndindex(seen.shape):
            seen[row, i] = np.interp(ago + arrays["delays"][j, i], lags, windows[row, i])
        return np.tanh(seen @ weights[j] + arrays["biases"][2 * j])

    total = arrays["intercept"]
    for j, delay in enumerate(arrays["output_delays"]):
        delayed = (1 - delay % 1) * unit(j, int(delay)) + delay % 1 * unit(j, int(delay) + 1)
        total = total + arrays["output"][2 * j : 2 * j + 2].sum() * delayed
    return total


def pls(x, y, settings, arrays):
    return PLSRegression(settings["components"], scale=False).fit(x, y).predict(x)


def support_vectors(x, y, settings, arrays):
    return SVR(C=settings["C"], gamma=float(arrays["gamma"]), epsilon=svr.TUBE * y.std()).fit(x, y).predict(x)


def linear(x, y, settings, arrays):
    penalty = settings["penalty"]
    model = Lasso(penalty, precompute=True) if settings["kind"] == "lasso" else Ridge(penalty * len(y))
    return model.fit(x, y).predict(x)


def perceptron(x, y, settings, arrays):
    model = MLPRegressor(
        hidden_layer_sizes=[settings["hidden"]],
        activation="tanh",
        solver="lbfgs",
        alpha=settings["alpha"],
        max_iter=bp.ITERATIONS,
        random_state=0,
    )
    return model.fit(x, y).predict(x)


def boosted_trees(x, y, settings, arrays):
    model = HistGradientBoostingRegressor(
        learning_rate=trees.LEARNING_RATE,
        max_iter=settings["trees"],
        max_depth=settings["depth"],
        max_features=trees.FEATURE_SHARE,
        random_state=0,
    )
    return model.fit(x, y).predict(x)


def randomised_trees(x, y, settings, arrays):
    model = ExtraTreesRegressor(
        extra_trees.TREES,
        max_depth=settings["depth"],
        min_samples_leaf=extra_trees.MIN_LEAF_ROWS,
        max_features=extra_trees.FEATURE_SHARE,
        random_state=0,
    )
    summaries = x @ arrays["summary"]
    return model.fit(summaries, y).predict(summaries)


def ard(x, y, settings, arrays):
    """Its penalties are checked in test_auto.py."""
    units = zip(arrays["weights"].T, arrays["biases"], arrays["output"], strict=True)
    hidden_part = sum(np.tanh(x @ weights + bias) * output for weights, bias, output in units)
    estimates = (hidden_part + x @ arrays["direct"] + arrays["intercept"]).clip(0) ** 2 + arrays["floor"]
    assert np.average(y - estimates, weights=np.exp(RECENCY * np.linspace(-1, 0, len(y)))) == pytest.approx(0, abs=1e-9)
    return estimates


# Each gives the estimates for `x` without the code under test. The recurrent families are in test_recurrent.py.
INDEPENDENT = {
    "ard": ard,
    "relm": relm,
    "textbook-relm": ridge_on_hidden_layer,
    "elm": ridge_on_hidden_layer,
    "lssvm": lssvm,
    "atnn": atnn,
    "pls": pls,
    "svr": support_vectors,
    "linear": linear,
    "bp": perceptron,
    "trees": boosted_trees,
    "extra-trees": randomised_trees,
    "sklearn": lambda x, y, settings, arrays: Ridge().fit(x, y).predict(x),
}


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in RECURRENT])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_forward_pass_gives_what_its_library_or_closed_form_does(name):
    member = trained(name).bundle.spec.members[0]
    matrix = member_matrix(prepare(HISTORY, recipe(name)), trained(name).selection)
    arrays = fit_member(matrix, member, recipe(name))
    expected = INDEPENDENT[name](matrix.x, matrix.y, member.settings, arrays)
    np.testing.assert_allclose(estimate(name, member.settings, arrays, matrix.x), expected, rtol=0, atol=1e-6)


def test_pls_is_not_upset_by_two_copies_of_a_tag():
    values = HISTORY.columns(["a", "a", "y"])
    history = replace(HISTORY, tags=("a", "copy", "y"), values=values)
    bundle = train(history, recipe("pls", settings={"components": 5}, selection="all", steps=1, align=False)).bundle
    expected = LinearRegression().fit(values[:, :1], values[:, 2]).predict(values[:, :1])
    np.testing.assert_allclose(predict(bundle, history).value, expected)


@pytest.mark.parametrize("name", ["svr", "lssvm"])
def test_a_kernel_model_caps_its_rows(name):
    bundle = train(planted(rows=7000, useless=0), recipe(name, settings={"C": 10, "narrowness": 0.1}, steps=1)).bundle
    assert len(bundle.member_arrays()[0]["centres"]) <= 3000

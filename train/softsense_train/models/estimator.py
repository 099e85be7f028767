"""A user's own scikit-learn estimator. It is fitted as it is, and then written down as plain arrays.

A recipe holds only the name of its class and its parameters, so the recipe stays data and reproduces the model.
"""

from functools import cache
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.kernel_ridge import KernelRidge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, NuSVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import all_estimators

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.interface import Family
from softsense_train.models.trees import MAX_DEPTH, complete_trees, nodes_of, read_boosted_trees
from softsense_train.models.tuning import estimate
from softsense_train.numerics.metrics import rmse
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning

DEFAULT_CLASS = "Ridge"
MAX_CHECKED_ROWS = 200  # on which the arrays must agree with the estimator
CHECK_TOLERANCE = 1e-6  # in scaled units
_EXPORTABLE = (
    "give a linear model or PLSRegression; SVR, NuSVR or KernelRidge with the rbf kernel; MLPRegressor with one tanh "
    f"or logistic layer; or a decision tree, a forest or gradient boosting with a max_depth up to {MAX_DEPTH}"
)


def described(estimator: Any) -> dict[str, Any]:
    """Give an estimator as a recipe holds it. A `StandardScaler` before it is dropped, since training scales too."""
    if isinstance(estimator, Pipeline) and all(isinstance(step, StandardScaler) for _, step in estimator.steps[:-1]):
        estimator = estimator.steps[-1][1]
    name = type(estimator).__name__
    if _regressors().get(name) is not type(estimator):
        raise _not_exportable(name)
    defaults = _instance(name, {}).get_params(deep=False)
    description = {"class": name}
    for key, given in estimator.get_params(deep=False).items():
        value = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
        if repr(value) == repr(defaults[key]):
            continue
        parts = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(part, bool | int | float | str) for part in parts):
            raise InputError(f"a recipe cannot hold {key}={given!r} of {name}; give a number, a word or a list.")
        description[key] = value
    return description


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """Only score it. Its parameters are the user's."""

    def fit_and_estimate(training: DesignMatrix, validation: DesignMatrix) -> Floats:
        return estimate("sklearn", {}, fit(training, {}, recipe), validation.x)

    error = np.mean([rmse(errors) for errors in matrix.fold_errors(fit_and_estimate)])
    return Tuning({"class": recipe.estimator.get("class", DEFAULT_CLASS)}, float(error))


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    parameters = dict(recipe.estimator)
    name = str(parameters.pop("class", DEFAULT_CLASS))
    model = _instance(name, parameters)
    if model.get_params().get("random_state", 0) is None:
        model.set_params(random_state=recipe.seed)
    try:
        model.fit(matrix.x, matrix.y)
    except ValueError as error:
        raise InputError(f"{name} could not be fitted: {error}") from None

    # An estimator may look like a form that it is not, as a linear model with a link function does.
    arrays = _as_arrays(model)
    checked = matrix.thinned(MAX_CHECKED_ROWS).x
    if arrays is None or not np.allclose(
        estimate("sklearn", {}, arrays, checked), np.ravel(model.predict(checked)), rtol=0, atol=CHECK_TOLERANCE
    ):
        raise _not_exportable(repr(model))
    return arrays


@cache
def _regressors() -> dict[str, Any]:
    return dict(all_estimators("regressor"))


def _instance(name: str, parameters: dict[str, Any]) -> Any:
    if name not in _regressors():
        raise _not_exportable(name)
    try:
        return _regressors()[name](**parameters)
    except TypeError as error:
        raise InputError(f"the estimator {name} cannot be made ({error}); {_EXPORTABLE}.") from None


def _not_exportable(name: str) -> InputError:
    return InputError(f"a gateway cannot run {name}; {_EXPORTABLE}.")


def _as_arrays(model: Any) -> Arrays | None:
    """Give the arrays of the forward pass that computes what the fitted model does, if there is one."""
    if isinstance(model, SVR | NuSVR) and model.kernel == "rbf":
        return _kernel(model.support_vectors_, model.dual_coef_[0], model._gamma, model.intercept_[0])
    if isinstance(model, KernelRidge) and model.kernel == "rbf":
        gamma = 1 / model.n_features_in_ if model.gamma is None else model.gamma
        return _kernel(model.X_fit_, model.dual_coef_, gamma, 0.0)
    if isinstance(model, MLPRegressor) and len(model.coefs_) == 2 and model.activation in ("tanh", "logistic"):
        return _network(model)
    if isinstance(model, DecisionTreeRegressor):
        return _trees([model], weight=1.0, start=0.0)
    if isinstance(model, RandomForestRegressor | ExtraTreesRegressor):
        return _trees(model.estimators_, weight=1 / len(model.estimators_), start=0.0)
    if isinstance(model, HistGradientBoostingRegressor) and 0 < (model.max_depth or 0) <= MAX_DEPTH:
        return read_boosted_trees(model)
    at_zero = np.zeros((1, model.n_features_in_))
    if isinstance(model, GradientBoostingRegressor):
        start = 0.0 if model.init == "zero" else model.init_.predict(at_zero).item()
        return _trees(list(model.estimators_[:, 0]), weight=model.learning_rate, start=start)
    if hasattr(model, "coef_"):
        return {"weights": np.ravel(model.coef_), "intercept": np.array(model.predict(at_zero).item())}
    return None


def _kernel(centres: Floats, weights: Floats, gamma: float, intercept: float) -> Arrays:
    return {"centres": centres, "weights": weights, "gamma": np.array(gamma), "intercept": np.array(intercept)}


def _network(model: Any) -> Arrays:
    weights = model.coefs_[0]
    biases = model.intercepts_[0]
    output = model.coefs_[1][:, 0]
    intercept = model.intercepts_[1][0]
    if model.activation == "logistic":  # The forward pass has tanh, and logistic(z) = (1 + tanh(z / 2)) / 2.
        intercept = intercept + output.sum() / 2
        weights = weights / 2
        biases = biases / 2
        output = output / 2
    direct = np.zeros(len(weights))
    return {"weights": weights, "biases": biases, "direct": direct, "output": output, "intercept": np.array(intercept)}


def _trees(trees: list[Any], weight: float, start: float) -> Arrays | None:
    depth = max(max(tree.get_depth() for tree in trees), 1)
    if depth > MAX_DEPTH:
        return None
    arrays = complete_trees([nodes_of(tree, weight) for tree in trees], depth)
    arrays["leaves"][0] += start
    # These trees compare in single precision, and the forward pass rounds a summary of the features to just that.
    summary = np.eye(trees[0].n_features_in_)
    return {**arrays, "summary": summary}


FAMILY = Family(tune=tune, fit=fit, settings=())

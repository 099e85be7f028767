"""Data frames and a user's own estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import HuberRegressor, Ridge, TweedieRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVR

from made_up import planted
from softsense import InputError, Reference, load
from softsense_train import ReadOptions, Recipe, load_recipe, predict, read, to_frame, train
from softsense_train.tools.batch import read_list

HISTORY = planted(rows=300, lags=(0, 0, 0), useless=0)
RECIPE = Recipe(target="y", model="pls")
STAMPS = pd.to_datetime(HISTORY.times, unit="ms", utc=True)
PANDAS = pd.DataFrame(HISTORY.values, STAMPS, HISTORY.tags)
FRAMES = {
    "pandas": PANDAS,
    "pandas in a zone": PANDAS.tz_convert("Asia/Kolkata"),
    "pandas with a column": PANDAS.rename_axis("when").reset_index(),
    "polars": pl.DataFrame(
        {"t": STAMPS.tz_localize(None).to_numpy(), **dict(zip(HISTORY.tags, HISTORY.values.T, strict=True))}
    ),
    "polars in UTC": to_frame(HISTORY),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_gives_the_same_model_and_a_frame_of_its_own_kind(frame):
    bundle = train(frame, RECIPE).bundle
    assert bundle.id == train(HISTORY, RECIPE).bundle.id
    estimates = predict(bundle, frame)
    assert type(estimates) is type(frame)
    np.testing.assert_array_equal(estimates["value"], predict(bundle, HISTORY).value)
    assert estimates["quality"].to_list()[-1] == "good"


def test_a_pandas_result_lines_up_with_its_frame_and_references_may_be_a_frame():
    bundle = train(HISTORY, RECIPE).bundle
    lab = pd.DataFrame({"time": STAMPS[[200]], "value": PANDAS.y.iloc[200] + 0.3, "reported": STAMPS[[210]]})
    estimates = predict(bundle, PANDAS, lab)
    assert (estimates.index == PANDAS.index).all()
    reference = Reference(int(HISTORY.times[200]), lab.value[0], int(HISTORY.times[210]))
    np.testing.assert_array_equal(estimates.value, predict(bundle, HISTORY, [reference]).value)
    assert (estimates.value != estimates.raw).iloc[211:].all()


def test_a_frame_with_gaps_and_no_stamps_is_read_by_its_period():
    frame = PANDAS.reset_index(drop=True).mask(lambda frame: frame > 54)
    table = read(frame, ReadOptions(period=10_000))
    np.testing.assert_array_equal(table.values, frame)
    with pytest.raises(InputError, match="^the frame"):
        read(frame)
    with pytest.raises(InputError, match="pandas or polars DataFrame"):
        train(frame.to_numpy(), RECIPE)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        HuberRegressor(epsilon=1.5),
        PLSRegression(2),
        make_pipeline(StandardScaler(), SVR(C=3, tol=1e-8)),
        KernelRidge(kernel="rbf"),
        MLPRegressor(hidden_layer_sizes=(4,), activation="logistic", solver="lbfgs", max_iter=20, random_state=1),
        RandomForestRegressor(5, max_depth=4, random_state=1),
        GradientBoostingRegressor(n_estimators=10, random_state=1),
        HistGradientBoostingRegressor(max_iter=10, max_depth=3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_model_file_gives_what_the_users_estimator_does(estimator, tmp_path):
    result = train(HISTORY, Recipe(target="y", steps=1, align=False, selection="all"), estimator=estimator)
    result.bundle.save(tmp_path / "m.model")
    scaled = StandardScaler().fit_transform(HISTORY.values)
    fitted = clone(estimator).fit(scaled[:, :-1], scaled[:, -1])
    expected = PANDAS.y.mean() + PANDAS.y.std(ddof=0) * fitted.predict(scaled[:, :-1])
    np.testing.assert_allclose(predict(load(tmp_path / "m.model"), HISTORY).value, expected, atol=1e-3)
    (tmp_path / "recipe.toml").write_bytes(result.recipe.as_toml())
    assert train(HISTORY, load_recipe(tmp_path / "recipe.toml")).bundle.id == result.bundle.id


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsRegressor(),
        TweedieRegressor(link="log"),
        SVR(kernel="poly"),
        RandomForestRegressor(3),
        make_pipeline(PolynomialFeatures(), Ridge()),
        "Ridge",
    ],
    ids=str,
)
def test_an_estimator_that_a_gateway_cannot_run_is_refused(estimator):
    with pytest.raises(InputError, match="a gateway cannot run"):
        train(HISTORY, Recipe(target="y"), estimator=estimator)


def test_another_model_drops_a_recipes_settings_wherever_it_is_named(tmp_path):
    (tmp_path / "base.toml").write_text('target = "y"\nmodel = "lstm"\n[settings]\nhidden = 8\n')
    entry = '[{0}]\ndata = "history.csv"\nrecipe = "base.toml"\nmodel = "{0}"\n'
    (tmp_path / "list.toml").write_text(entry.format("lstm") + entry.format("linear"))
    entries = read_list(tmp_path / "list.toml")
    for model, has_settings in (("lstm", True), ("linear", False)):
        assert bool(load_recipe(tmp_path / "base.toml", model=model).settings) == has_settings
        assert bool(entries[model].recipe.settings) == has_settings

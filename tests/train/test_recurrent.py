"""Keras to TFLite, and the cache that makes it one call a row."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from made_up import planted, table, wander
from peers.programs import library, softsense, wait_for
from softsense import InputError
from softsense.models import recurrent
from softsense.models.recurrent import GRAPH, Recurrent
from softsense_train import Recipe, load_recipe, predict, train
from softsense_train.dataset.prepare import prepare
from softsense_train.selection.choose import Selection
from softsense_train.selection.dead_times import DeadTime
from softsense_train.training.members import member_matrix

library("tensorflow")

from softsense_train.models.recurrent.export import export, step_graph  # noqa: E402
from softsense_train.models.recurrent.network import Network, Shape  # noqa: E402

HISTORY = planted(rows=900, lags=(1, 4, 9), useless=0)


def random_network(cell, layers=1, steps=5, hidden=32):
    """Give a network's weights, 60 overlapping windows as the gateway lays them out, and Keras's estimates."""
    shape = Shape(cell=cell, hidden=hidden, layers=layers, inputs=3, steps=steps)
    network = Network(shape, learning_rate=1e-3, weight_decay=0.0, seed=0)
    rng = np.random.default_rng(0)
    network.parameters = [values + rng.normal(0, 0.1, values.shape) for values in network.parameters]
    windows = rng.normal(size=(60 + steps, 3))[np.arange(60)[:, None] + np.arange(steps)]
    return network.weights(), windows[:, ::-1].reshape(60, -1), network.predict(windows)


def forward(weights, steps, level):
    return Recurrent({}, {GRAPH: np.frombuffer(step_graph(weights, steps, level), np.uint8)})


@pytest.mark.parametrize(
    ("cell", "layers", "steps"), [("lstm", 1, 5), ("lstm", 1, 1), ("peephole", 2, 5), ("rnn", 2, 3)]
)
def test_each_export_gives_what_keras_does_in_any_order_of_rows(cell, layers, steps):
    weights, x, expected = random_network(cell, layers, steps)
    order = np.r_[:30, 45:60, 7, 7, 3]
    for level, tolerance in (("float", 1e-4), ("int8", 0.05), ("dynamic", 0.08)):
        estimates = forward(weights, steps, level)(x[order])
        np.testing.assert_allclose(estimates, expected[order], atol=tolerance * expected.std())


def test_the_peephole_cell_is_the_papers():
    weights, x, expected = random_network("peephole")
    (layer,) = weights.layers
    hidden = np.zeros((60, 32))
    cell = np.zeros((60, 32))
    for row in x.reshape(60, 5, 3).swapaxes(0, 1)[::-1]:
        i, f, g, o = np.split(row @ layer.kernel + hidden @ layer.recurrent + layer.bias, 4, axis=1)
        cell = expit(f + layer.peepholes[1] * cell) * cell + expit(i + layer.peepholes[0] * cell) * np.tanh(g)
        hidden = expit(o + layer.peepholes[2] * cell) * np.tanh(cell)
    np.testing.assert_allclose((hidden @ weights.output + weights.intercept)[:, 0], expected, atol=1e-5)


def test_export_steps_back_past_its_budget_and_then_refuses():
    weights, x, expected = random_network("lstm")
    levels = [export(weights, "dynamic", x, expected, expected.std(), budget)["export"][0] for budget in (0.1, 1e-4)]
    assert levels == [0, 2]
    with pytest.raises(InputError, match="even unquantised"):
        export(weights, "int8", x, expected + 1, expected.std(), 0.01)


@cache
def default_lstm():
    return train(HISTORY, Recipe(target="y", model="lstm", settings={"iterations": 600})).bundle


@pytest.mark.slow
def test_the_default_moves_estimates_by_under_a_hundredth_in_a_much_smaller_file():
    recipe = Recipe(target="y", model="lstm", settings={"iterations": 600, "quantisation": "float"})
    in_float = train(HISTORY, recipe).bundle
    shift = predict(default_lstm(), HISTORY).value - predict(in_float, HISTORY).value
    assert 0 < np.abs(shift).max() < 0.01 * HISTORY.values[:, -1].std()
    assert 0 < default_lstm().spec.members[0].settings["export_loss"] < 0.01
    assert len(in_float.entries[f"members/0/{GRAPH}"]) > 2.5 * len(default_lstm().entries[f"members/0/{GRAPH}"])


class Watched:
    """The real interpreter, counting calls and refusing NaN."""

    def __init__(self, interpreter):
        self._interpreter = interpreter
        self.calls = 0

    def __getattr__(self, name):
        return getattr(self._interpreter, name)

    def set_tensor(self, index, value):
        assert np.isfinite(value).all()
        self._interpreter.set_tensor(index, value)

    def invoke(self):
        self.calls += 1
        self._interpreter.invoke()


@pytest.fixture
def watched(monkeypatch):
    """Give a list to which every interpreter is added as it is opened."""
    default_lstm()  # trained first, so that the export's interpreters are not among them
    opened = []
    open_interpreter = recurrent.open_interpreter

    def open_watched(content):
        opened.append(Watched(open_interpreter(content)))
        return opened[-1]

    monkeypatch.setattr(recurrent, "open_interpreter", open_watched)
    return opened


@pytest.mark.parametrize("updates_per_row", [1, 5])
@pytest.mark.slow
def test_it_takes_one_interpreter_call_a_row(watched, updates_per_row):
    sensor = default_lstm().sensor(update_every=10_000 // updates_per_row)
    times = HISTORY.times[0] + np.arange(400) * sensor.step
    values = HISTORY.columns(sensor.tags)[:400]
    sensor.replay(times[:200], values[:200])
    before = watched[-1].calls
    for row in range(200, 400):
        sensor.replay(times[row : row + 1], values[row : row + 1])
    assert watched[-1].calls - before == 200


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_cache_changes_nothing_across_gaps_and_nan_never_reaches_the_interpreter(watched, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    bundle = default_lstm()
    times = HISTORY.times[0] + rng.choice([5_000, 10_000, 30_000, 10**7], 300, p=[0.6, 0.35, 0.04, 0.01]).cumsum()
    values = HISTORY.columns(bundle.spec.tags)[:300].copy()
    values[rng.random(values.shape) < 0.02] = np.nan
    values[100:120, 0] = np.nan
    values[200, 1] = np.inf
    cached = bundle.sensor(5_000).replay(times, values)
    with_cache = Recurrent._estimate

    def without_cache(self, window):
        self._fed = None
        return with_cache(self, window)

    monkeypatch.setattr(Recurrent, "_estimate", without_cache)
    np.testing.assert_array_equal(cached.value, bundle.sensor(5_000).replay(times, values).value)
    assert set(cached.quality) == {0, 1, 2}
    features = len(bundle.spec.features)
    assert np.isnan(Recurrent({}, bundle.member_arrays()[0])(np.full((1, features), np.nan))).all()


def test_windows_are_stored_once_and_are_the_sensors_own():
    rng = np.random.default_rng(0)
    history = table({name: wander(rng, 40_000) for name in "abcy"})
    history = replace(history, times=history.times + 10**6 * (np.arange(40_000) // 7_000))
    dataset = prepare(history, Recipe(target="y", model="lstm", steps=100))
    dead_times = {"a": DeadTime(0), "b": DeadTime(40), "c": DeadTime(3)}
    selection = Selection(tags=("a", "b", "c"), ranked=(), reach=1, dead_times=dead_times, left_out={})
    tracemalloc.start()
    matrix = member_matrix(dataset, selection)
    assert tracemalloc.get_traced_memory()[1] < 40_000 * 300 * 8 / 4
    tracemalloc.stop()
    expected = dataset[:8_000].feature_values(dataset.inputs("abc"), matrix.features)
    np.testing.assert_allclose(
        matrix[:8_000].windows() * matrix.x_scaling[1] + matrix.x_scaling[0], expected, atol=1e-12
    )


@pytest.mark.parametrize("name", ["mi-lstm", "gra-lstm"])
@pytest.mark.slow
def test_each_recipe_trains_with_its_own_selection_and_grid(name):
    recipe = load_recipe(name, target="y")
    small = {
        "settings": recipe.settings | {"hidden": 16, "iterations": 300, "learning_rate": 0.01},
        "grid": ({"steps": (2, 8)},),
    }
    trained = train(planted(rows=900, lags=(1, 2, 5), useless=0), load_recipe(name, target="y", **small))
    assert len(trained.bundle.spec.features) == 8 * len(trained.selection.tags)
    assert trained.holdout.scores()["model"].rmse < trained.holdout.scores()["pls"].rmse


@pytest.mark.slow
def test_an_interrupted_grid_resumes_and_tensorflow_keeps_quiet(tmp_path):
    HISTORY.save(tmp_path / "history.csv")
    (tmp_path / "grid.toml").write_text(
        'model = "rnn"\nsettings = {hidden = 8, iterations = 1000}\n'
        "[[grid]]\nlearning_rate = [0.03, 0.01, 0.003, 1e-3, 3e-4, 1e-4]"
    )
    words = ["train", "history.csv", "--target", "y", "--recipe", "grid.toml", "--out", "y.model"]
    journal = tmp_path / "y.journal"
    with subprocess.Popen([sys.executable, "-m", "softsense", *words], cwd=tmp_path) as first:
        wait_for(lambda: journal.exists() and ";" in journal.read_text(), timeout=120)
        first.terminate()
    assert not (tmp_path / "y.model").exists()
    key = journal.read_text().split()[0]
    journal.write_text(f"{key} 1.25e-07;\n{key[::-1]} 0.")  # a score that only the journal can have given
    assert all("XNNPACK" in line for line in softsense(*words, cwd=tmp_path).stderr.splitlines())  # LiteRT's one line
    assert "1.25e-07" in (tmp_path / "y.html").read_text(encoding="utf-8")
    assert not journal.exists()


@pytest.mark.slow
def test_tensorflow_is_loaded_only_for_a_recurrent_model():
    code = "import sys, softsense_train as s; s.train(s.simulate('boiler', 300).table, s.Recipe(target='nox'))"
    code += "; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "softsense_train.training.pipeline" in loaded
    assert not {"tensorflow", "keras", "ai_edge_litert"} & set(loaded)

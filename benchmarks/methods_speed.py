"""The dead-time scan and RELM's two searches beside plain scikit-learn, on one thread.

python benchmarks/methods_speed.py
"""

import time

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import mutual_info_score
from threadpoolctl import threadpool_limits
from timing import fastest

from softsense.arrays import Floats
from softsense.sensor.spec import Settings
from softsense.text.table import format_table
from softsense_train import Recipe, Table, load_recipe, simulate, train
from softsense_train.models.hidden_weights import LayerErrors
from softsense_train.models.sizes import SizeAndC
from softsense_train.models.textbook_relm import EVALUATIONS, SPACE
from softsense_train.numerics.information import binned, information, lagged_counts
from softsense_train.numerics.splits import forward_folds
from softsense_train.search import minimise
from softsense_train.search.space import search_settings

INPUTS, HIDDEN, BINS, MAX_LAG = 10, 16, 5, 60
PEER_EVALUATIONS = 90


def plant(rows: int) -> Table:
    """The simulated scrubber's nine tags and a tenth, the liquid-to-gas ratio."""
    table = simulate("scrubber", rows, seed=7).table
    ratio = np.divide(*table.columns(["spray_flow", "gas_flow"]).T)
    return Table(table.times, ("ratio", *table.tags), np.column_stack((ratio, table.values)))


def ridge_error(x: Floats, y: Floats, layer: Floats, penalty: float) -> float:
    """The objective as one would write it by hand, though with the hidden layer computed once for all folds."""
    hidden, errors = np.tanh(x @ layer[:, :-1].T + layer[:, -1]), []
    for fold in forward_folds(len(y)):
        fitted = Ridge(penalty * fold.start).fit(hidden[: fold.start], y[: fold.start])
        errors.append(np.sqrt(np.mean((fitted.predict(hidden[fold]) - y[fold]) ** 2)))
    return float(np.mean(errors))


def scan_rates(x: Floats, y: Floats) -> tuple[float, float]:
    lags, rows = np.arange(MAX_LAG + 1), np.arange(len(y))

    def ours() -> list[Floats]:
        target, regime = binned(y, BINS), np.zeros(len(y), np.int64)
        return [information(lagged_counts(binned(tag, BINS), target, BINS, lags, rows, regime))[:, 0] for tag in x.T]

    def peer() -> list[list[float]]:
        target, tags = binned(y, BINS), [binned(tag, BINS) for tag in x.T]
        return [[mutual_info_score(tag[: len(y) - lag], target[lag:]) for lag in lags] for tag in tags]

    np.testing.assert_allclose(ours(), peer(), atol=1e-9)
    own, other = fastest(ours, peer)
    return INPUTS * len(lags) / own, INPUTS * len(lags) / other


def size_rates(x: Floats, y: Floats) -> tuple[float, float]:
    """A whole mayfly search of the default length, set-up included; the peer evaluates a sample of its trials."""
    layer, trials = (
        np.random.default_rng(0).uniform(-0.5, 0.5, (int(SPACE["hidden"].high), INPUTS + 1)),
        list[Settings](),
    )

    def ours() -> None:
        errors = SizeAndC(np.tanh(x @ layer[:, :-1].T + layer[:, -1]), y, forward_folds(len(y)), len(y))
        trials.clear()
        recipe = Recipe(target="", search="mayfly", patience=EVALUATIONS)
        search_settings(SPACE, lambda batch: trials.extend(batch) or errors(batch), recipe, EVALUATIONS)

    def peer() -> None:
        for trial in trials[:: len(trials) // PEER_EVALUATIONS][:PEER_EVALUATIONS]:
            ridge_error(x, y, layer[: int(trial["hidden"])], 1 / (len(y) * float(trial["C"])))

    own, other = fastest(ours, peer)
    return EVALUATIONS / own, PEER_EVALUATIONS / other


def weight_rates(x: Floats, y: Floats) -> tuple[float, float]:
    """Both under the same mayfly search."""
    errors, dimensions = LayerErrors(x, y, forward_folds(len(y)), "sigmoid", 1e-4), HIDDEN * (INPUTS + 1)

    def layers(points: Floats) -> Floats:
        return 2 * points.reshape(len(points), HIDDEN, -1) - 1

    own, other = fastest(
        lambda: minimise("mayfly", lambda points: errors(layers(points)).mean(axis=0), dimensions, 240),
        lambda: minimise(
            "mayfly", lambda p: np.array([ridge_error(x, y, w, 1e-4) for w in layers(p)]), dimensions, 240
        ),
    )
    return 240 / own, 240 / other


def main() -> None:
    lines = []
    for rows in (2_500, 10_000):
        values = plant(rows).values
        scaled = (values - values.mean(axis=0)) / values.std(axis=0)
        for name, rates in (
            ("dead-time scan", scan_rates),
            ("size and C", size_rates),
            ("hidden weights", weight_rates),
        ):
            own, other = rates(scaled[:, :-1], scaled[:, -1])
            lines.append([name, rows, round(own), round(other), round(own / other, 1)])
    print(format_table(["Evaluations a second", "Rows", "softsense", "scikit-learn", "Ratio"], lines))
    began = time.perf_counter()
    train(plant(2_500), load_recipe("ma-relm", target="outlet_so2"))
    print(f"The ma-relm recipe on 2,500 rows of {INPUTS} inputs: {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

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
from softsense_train.models.textbook_relm.family import EVALUATIONS, SPACE
from softsense_train.models.textbook_relm.hidden_weights import LayerErrors
from softsense_train.models.tuning import SizeAndCErrors, search_settings
from softsense_train.numerics.information import binned, information, lagged_counts
from softsense_train.numerics.splits import forward_folds
from softsense_train.search import Objective, minimise
from softsense_train.selection.dead_times import BINS

# These three are the MA-RELM paper's: ten inputs, 16 units, and 600 s of rows that are 10 s apart.
INPUTS = 10
HIDDEN = 16
MAX_LAG = 60
PEER_EVALUATIONS = 90  # of size and C; scikit-learn would take too long over the whole search
WEIGHT_EVALUATIONS = 240  # the least budget at which the population has its full size
WEIGHT_PENALTY = 1e-4  # per row; it does not change the time


def plant(rows: int) -> Table:
    """Give the simulated scrubber's nine tags and a tenth, the liquid-to-gas ratio."""
    table = simulate("scrubber", rows, seed=7).table
    ratio = np.divide(*table.columns(["spray_flow", "gas_flow"]).T)
    return Table(table.times, ("ratio", *table.tags), np.column_stack((ratio, table.values)))


def ridge_error(x: Floats, y: Floats, layer: Floats, penalty: float) -> float:
    """Compute the objective as one would write it by hand, though with the hidden layer computed once for all folds."""
    hidden = np.tanh(x @ layer[:, :-1].T + layer[:, -1])
    errors = []
    for fold in forward_folds(len(y)):
        fitted = Ridge(penalty * fold.start).fit(hidden[: fold.start], y[: fold.start])
        errors.append(np.sqrt(np.mean((fitted.predict(hidden[fold]) - y[fold]) ** 2)))
    return float(np.mean(errors))


def scan_rates(x: Floats, y: Floats) -> tuple[float, float]:
    """Give the lags a second for which we, and then scikit-learn, find the mutual information."""
    lags = np.arange(MAX_LAG + 1)
    rows = np.arange(len(y))

    def ours() -> list[Floats]:
        target = binned(y, BINS)
        regime = np.zeros(len(y), np.int64)
        return [information(lagged_counts(binned(tag, BINS), target, BINS, lags, rows, regime))[:, 0] for tag in x.T]

    def peer() -> list[list[float]]:
        target = binned(y, BINS)
        curves = []
        for tag in x.T:
            codes = binned(tag, BINS)
            curves.append([mutual_info_score(codes[: len(y) - lag], target[lag:]) for lag in lags])
        return curves

    np.testing.assert_allclose(ours(), peer(), atol=1e-9)
    our_seconds, peer_seconds = fastest(ours, peer)
    return INPUTS * len(lags) / our_seconds, INPUTS * len(lags) / peer_seconds


def size_rates(x: Floats, y: Floats) -> tuple[float, float]:
    """Give the trials of size and C a second, ours and then scikit-learn's.

    Ours is a whole mayfly search of the default length, with its set-up. The peer evaluates a sample of its trials.
    """
    layer = np.random.default_rng(0).uniform(-0.5, 0.5, (int(SPACE["hidden"].high), INPUTS + 1))
    trials: list[Settings] = []

    def ours() -> None:
        errors = SizeAndCErrors(np.tanh(x @ layer[:, :-1].T + layer[:, -1]), y, forward_folds(len(y)), len(y))

        def recorded_errors(batch: list[Settings]) -> Floats:
            trials.extend(batch)
            return errors(batch)

        trials.clear()
        search_settings(SPACE, recorded_errors, Recipe(target="", search="mayfly", patience=EVALUATIONS), EVALUATIONS)

    def peer() -> None:
        for trial in trials[:: len(trials) // PEER_EVALUATIONS][:PEER_EVALUATIONS]:
            ridge_error(x, y, layer[: int(trial["hidden"])], 1 / (len(y) * float(trial["C"])))

    our_seconds, peer_seconds = fastest(ours, peer)
    return EVALUATIONS / our_seconds, PEER_EVALUATIONS / peer_seconds


def weight_rates(x: Floats, y: Floats) -> tuple[float, float]:
    """Give the hidden layers that we, and then scikit-learn, evaluate in a second under the same mayfly search."""
    errors = LayerErrors(x, y, forward_folds(len(y)), "sigmoid", WEIGHT_PENALTY)

    def layers_at(points: Floats) -> Floats:
        return 2 * points.reshape(len(points), HIDDEN, -1) - 1

    def ours(points: Floats) -> Floats:
        return errors(layers_at(points)).mean(axis=0)

    def peer(points: Floats) -> Floats:
        return np.array([ridge_error(x, y, layer, WEIGHT_PENALTY) for layer in layers_at(points)])

    def search(objective: Objective) -> None:
        minimise("mayfly", objective, HIDDEN * (INPUTS + 1), WEIGHT_EVALUATIONS)

    our_seconds, peer_seconds = fastest(lambda: search(ours), lambda: search(peer))
    return WEIGHT_EVALUATIONS / our_seconds, WEIGHT_EVALUATIONS / peer_seconds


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
            our_rate, peer_rate = rates(scaled[:, :-1], scaled[:, -1])
            lines.append([name, rows, round(our_rate), round(peer_rate), round(our_rate / peer_rate, 1)])
    print(format_table(["Evaluations a second", "Rows", "softsense", "scikit-learn", "Ratio"], lines))
    began = time.perf_counter()
    train(plant(2_500), load_recipe("ma-relm", target="outlet_so2"))
    print(f"The ma-relm recipe on 2,500 rows of {INPUTS} inputs: {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

"""Training the adaptive time-delay network: weights and delays by gradient descent, each at its own rate."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models import Family
from softsense_train.models.atnn.network import Network, Unfolded
from softsense_train.numerics.metrics import rmse
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning, search_settings

SPACE = {"hidden": Range(4, 12)}
EVALUATIONS = 2
MIN_STEPS = 4
MAX_ITERATIONS, CHECK_EVERY = 2_000, 50
ERROR_BOUND = 1e-5  # mean squared, of the scaled outputs
BATCH_ROWS = 256
# Adam's rates, which then adapt to each parameter's own gradients and fade as training goes on.
WEIGHT_RATE, DELAY_RATE = 0.02, 0.1
HALF_RATE_AFTER = 300
OUTPUT_DELAY_SHARE = 0.25  # of the window; the rest is for the delays into the hidden layer


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """Choose the size, and how long to train, on the last two folds."""
    start, output = matrix.folds[-2].start, _outputs(matrix, recipe)[1]
    known, new = matrix[:start], matrix[start:].thinned(5_000)
    best: dict[object, tuple[float, int]] = {}

    def error(settings: Settings) -> float:
        if (hidden := settings["hidden"]) not in best:
            stages = islice(descend(known, int(hidden), recipe), CHECK_EVERY - 1, None, CHECK_EVERY)
            errors = [rmse(Unfolded(own, _steps(new))(new.x) - _outputs(new, recipe)[0]) for own in stages]
            best[hidden] = min(errors), (int(np.argmin(errors)) + 1) * CHECK_EVERY
        return best[hidden][0]

    found = search_settings(SPACE, lambda trials: [error(own) for own in trials], recipe, EVALUATIONS)
    outputs = 1 + len(matrix.other_outputs)
    return found.with_settings(
        activation="sigmoid", iterations=best[found.settings["hidden"]][1], outputs=outputs, output=output
    )


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    *_, network = islice(descend(matrix, int(settings["hidden"]), recipe), int(settings["iterations"]))
    unfolded, output = Unfolded(network, _steps(matrix)), int(settings["output"])
    own = slice(output * unfolded.output[0].size, (output + 1) * unfolded.output[0].size)
    return {
        "weights": unfolded.weights[:, own],
        "biases": unfolded.biases[own],
        "direct": np.zeros(len(matrix.features)),
        "output": unfolded.output[output].ravel(),
        "intercept": network.output_biases[output],
        "delays": network.delays,  # these two only record what was learned
        "output_delays": network.output_delays[output],
    }


def descend(matrix: DesignMatrix, hidden: int, recipe: Recipe) -> Iterator[Network]:
    """Yield the network after each iteration. Once its error is under the bound, it stays as it is."""
    rng, steps, y = np.random.default_rng(recipe.seed), _steps(matrix), _outputs(matrix, recipe)[0]
    # Each delay also reads the row after it, and the two layers' delays add up.
    output_span = max(int(OUTPUT_DELAY_SHARE * (steps - 1)), 1)
    longest, longest_out = steps - 1 - output_span - 1e-9, output_span - 1e-9
    inputs, outputs = len(matrix.tags), y.shape[1]
    network = Network(
        weights=rng.normal(0, 0.3 / np.sqrt(inputs), (hidden, inputs)),
        delays=rng.permuted(np.tile(np.linspace(0, longest, hidden + 1)[:-1, None], inputs), axis=0),
        biases=rng.normal(0, 0.3, hidden),
        output_weights=rng.normal(0, 0.3 / np.sqrt(hidden), (outputs, hidden)),
        output_delays=np.zeros((outputs, hidden)),
        output_biases=np.zeros(outputs),
    )
    rates = [DELAY_RATE if "delays" in name else WEIGHT_RATE for name in Network._fields]
    means, squares = ([np.zeros_like(own) for own in network] for _ in range(2))
    loss = np.inf
    for iteration in range(1, MAX_ITERATIONS + 1):
        if loss > ERROR_BOUND:
            rows = rng.integers(len(y), size=BATCH_ROWS) if len(y) > BATCH_ROWS else slice(None)
            loss, gradient = Unfolded(network, steps).loss_and_gradient(matrix.x[rows], y[rows])
            pace = np.sqrt(1 - 0.999**iteration) / (1 - 0.9**iteration) / (1 + iteration / HALF_RATE_AFTER)
            for mean, square, slope in zip(means, squares, gradient, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.001 * (slope**2 - square)
            moves = zip(network, rates, means, squares, strict=True)
            network = Network(
                *(own - pace * rate * mean / (np.sqrt(square) + 1e-12) for own, rate, mean, square in moves)
            )
            network.delays.clip(0, longest, out=network.delays)
            network.output_delays.clip(0, longest_out, out=network.output_delays)
        yield network


def _steps(matrix: DesignMatrix) -> int:
    if (steps := len(matrix.features) // len(matrix.tags)) < MIN_STEPS:
        raise InputError(f"steps is {steps}; atnn needs at least {MIN_STEPS} rows to place its delays in.")
    return steps


def _outputs(matrix: DesignMatrix, recipe: Recipe) -> tuple[Floats, int]:
    """Every output and the target's place among them, in an order that is the same whichever is the target."""
    outputs = dict(sorted({recipe.target: matrix.y, **matrix.other_outputs}.items()))
    return np.column_stack(list(outputs.values())), list(outputs).index(recipe.target)


FAMILY = Family(tune, fit, ("hidden", "forecast_inputs"), sequential=True, several_outputs=True)

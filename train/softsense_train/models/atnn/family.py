"""The `atnn` family. One network learns every output, and the part that gives the target is exported."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.models.atnn.descent import descend
from softsense_train.models.atnn.network import Network, Unfolded
from softsense_train.models.interface import Family
from softsense_train.models.tuning import early_stopping_split, search_settings
from softsense_train.numerics.metrics import rmse
from softsense_train.recipe import Recipe
from softsense_train.search.space import Range, Tuning

SPACE = {"hidden": Range(4, 12)}
EVALUATIONS = 2  # the two ends of that range
MIN_STEPS = 4  # rows in the window; fewer leave the two layers' delays no room
CHECK_ITERATIONS = 50  # between looks at the validation rows
MAX_VALIDATION_ROWS = 5_000  # spread evenly; this bounds the time for each look


def tune(matrix: DesignMatrix, recipe: Recipe) -> Tuning:
    """Choose the size, and how long to train, on the last two folds."""
    training, validation = early_stopping_split(matrix, MAX_VALIDATION_ROWS)
    validation_y = _outputs(validation, recipe)

    @cache
    def learning_curve(hidden: int) -> list[float]:
        """Give the validation RMSE of all outputs together at each look."""
        steps = _steps(matrix)
        networks = islice(_train(training, hidden, recipe), CHECK_ITERATIONS - 1, None, CHECK_ITERATIONS)
        return [rmse(Unfolded(network, steps)(validation.x) - validation_y) for network in networks]

    def trial_errors(trials: list[Settings]) -> list[float]:
        return [min(learning_curve(int(trial["hidden"]))) for trial in trials]

    tuning = search_settings(SPACE, trial_errors, recipe, EVALUATIONS)
    best_look = int(np.argmin(learning_curve(int(tuning.settings["hidden"]))))
    return tuning.with_settings(
        activation="sigmoid",
        iterations=(best_look + 1) * CHECK_ITERATIONS,
        outputs=1 + len(matrix.other_outputs),
        output=_output_tags(matrix, recipe).index(recipe.target),
    )


def fit(matrix: DesignMatrix, settings: Settings, recipe: Recipe) -> Arrays:
    """Train for as long as tuning chose, and export the target's part as an ordinary network over the window."""
    *_, network = islice(_train(matrix, int(settings["hidden"]), recipe), int(settings["iterations"]))
    unfolded = Unfolded(network, _steps(matrix))
    output = int(settings["output"])
    units_per_output = unfolded.output[0].size
    units = slice(output * units_per_output, (output + 1) * units_per_output)
    return {
        "weights": unfolded.weights[:, units],
        "biases": unfolded.biases[units],
        "direct": np.zeros(len(matrix.features)),
        "output": unfolded.output[output].ravel(),
        "intercept": network.output_biases[output],
        "delays": network.delays,  # these two only record what was learned
        "output_delays": network.output_delays[output],
    }


def _train(matrix: DesignMatrix, hidden: int, recipe: Recipe) -> Iterator[Network]:
    return descend(matrix.x, _outputs(matrix, recipe), steps=_steps(matrix), hidden=hidden, seed=recipe.seed)


def _steps(matrix: DesignMatrix) -> int:
    steps = len(matrix.features) // len(matrix.tags)
    if steps < MIN_STEPS:
        raise InputError(f"steps is {steps}; atnn needs at least {MIN_STEPS} rows to place its delays in.")
    return steps


def _output_tags(matrix: DesignMatrix, recipe: Recipe) -> list[str]:
    """Sort the outputs by name, so that the network is the same whichever of them is the target."""
    return sorted({recipe.target, *matrix.other_outputs})


def _outputs(matrix: DesignMatrix, recipe: Recipe) -> Floats:
    """Give the (rows, outputs) scaled values to learn."""
    by_tag = {recipe.target: matrix.y, **matrix.other_outputs}
    return np.column_stack([by_tag[tag] for tag in _output_tags(matrix, recipe)])


FAMILY = Family(tune=tune, fit=fit, settings=("hidden", "forecast_inputs"), sequential=True, several_outputs=True)

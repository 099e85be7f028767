"""Whether the history really shows a manipulated input's gain, and what step test would if it does not.

A controller's moves say what the controller does. Only moves that neither the target's past nor the other inputs
explain say what the plant does. There must be enough of them, and they must fix the gain well.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from softsense.arrays import Bools, Floats
from softsense.models.ensemble import Ensemble
from softsense.sensor.advice.response import dose_step_response
from softsense.sensor.rows import carry_forward
from softsense.sensor.spec import DoseGain, Feature, Input, Spec
from softsense.times import MINUTE, format_duration
from softsense_train.dataset.dataset import Dataset
from softsense_train.numerics.prediction_error import fit_prediction_error, whitened_weights
from softsense_train.selection.dose_windows import sign_numbers
from softsense_train.selection.windows import widening

MIN_MOVES = 10  # With fewer, a disturbance that came with one or two of them could pass for the gain.
MOVE_SIZE = 2.0  # times the target's noise: a move that does less than this to the target is not counted
MAX_RELATIVE_ERROR = 0.15  # The gain is then known to within 30%, which the next rows' advice easily makes up for.
BLOCKS = 10  # of the history; the gain's error is found by leaving out each in turn
MIN_MOVE_ROWS = 2
MAX_MOVE_ROWS = 16
MEMORY_ROWS = 24  # A controller or an operator answers about this much of the past.
MAX_TESTED_ROWS = 20_000  # spread evenly; this bounds the time for each dose
MIN_ROWS_A_WEIGHT = 3  # With fewer, any move could be explained.
FOLLOWING_SCORE = 5.0  # standard errors; beyond this, an input moves with the dose by more than chance
MAX_INDIRECT_SHARE = 0.2  # of the gain, that may act through an input which follows the dose
STEP_EFFECT = 2.0  # times the model's half interval, so that each step of a test stands clear of the disturbances
TEST_STEPS = 2 * MIN_MOVES


def judge_doses(spec: Spec, model: Ensemble, dataset: Dataset) -> tuple[DoseGain, ...]:
    return tuple(
        _judge(spec, model, dataset, entry) for entry in spec.selected if entry.tag in dataset.recipe.manipulated
    )


def _judge(spec: Spec, model: Ensemble, dataset: Dataset, dose: Input) -> DoseGain:
    gain = float(dose_step_response(model, dose.tag, [spec.look_back])[0])
    free_gain, error, noise = _unconstrained_gain(spec, dataset, dose.tag)
    error = math.hypot(error, free_gain - gain)  # A gain that needs its declared sign is not fixed by the history.
    others = [entry for entry in spec.selected if entry is not dose and entry.tag not in dataset.own_past]
    unexplained, answers = _unexplained_moves(dataset, dose, others)
    moves = _count(np.abs(unexplained * gain) > MOVE_SIZE * noise)
    followers = [entry.tag for entry in others if abs(answers[entry.tag] * entry.gain) > MAX_INDIRECT_SHARE * abs(gain)]

    step_test = _step_test(spec, dose, gain if error < abs(gain) else 0.0)
    refusal = ""
    if moves < MIN_MOVES:
        cause = f"the target and the other inputs explain all but {moves} of its moves, and it takes {MIN_MOVES}"
        refusal = f"The history does not show the gain of {dose.tag!r}: {cause}. {step_test}"
    elif followers:
        refusal = (
            f"The model does not show the whole gain of {dose.tag!r}, since its input {followers[0]!r} follows the "
            "dose and takes some of the credit. Train again with --exclude for that input."
        )
    elif not error < MAX_RELATIVE_ERROR * abs(gain):
        cause = f"it is {gain:.3g}, with a standard error of {error:.2g}"
        refusal = f"The history does not show the gain of {dose.tag!r} well enough: {cause}. {step_test}"
    return DoseGain(dose.tag, gain, error, moves, refusal)


def _unconstrained_gain(spec: Spec, dataset: Dataset, tag: str) -> tuple[float, float, float]:
    """Give the gain without its declared sign, its standard error by the block jackknife, and the target's noise."""
    features = tuple(dict.fromkeys((*spec.members[0].features, *spec.members[-1].features)))
    matrix = dataset.design_matrix(list(dict.fromkeys(feature.tag for feature in features)), features, {})
    is_dose = np.array([feature.tag == tag for feature in features])
    signs = sign_numbers(features, dataset.recipe.signs) * ~is_dose
    fit = fit_prediction_error(matrix.x, matrix.y, signs)
    to_gain = is_dose * matrix.y_scaling[1] / matrix.x_scaling[1]
    grams = np.array([block.T @ block for block in np.array_split(fit.whitened, BLOCKS)])
    gains = [whitened_weights(np.delete(grams, block, axis=0).sum(axis=0), signs) @ to_gain for block in range(BLOCKS)]
    error = np.std(gains) * math.sqrt(BLOCKS - 1)
    return float(fit.weights @ to_gain), float(error), float(fit.innovations.std() * matrix.y_scaling[1])


def _unexplained_moves(dataset: Dataset, dose: Input, others: list[Input]) -> tuple[Floats, dict[str, float]]:
    """Give the dose's moves, one after another, less what the target and the other inputs explain of them.

    A move is the change from one window's mean to the next. A window is no longer than the dead time, so the target
    cannot have answered yet. Also give how far each other input then follows a move of one unit, if it clearly does.
    """
    period = dataset.grid.period
    width = int(np.clip(dose.delay // period, MIN_MOVE_ROWS, MAX_MOVE_ROWS))
    reach = 2 * width + MEMORY_ROWS
    tags = [dose.tag, *(entry.tag for entry in others)]
    means = [Feature(tag, 0, width * period) for tag in tags]
    before = [Feature(dose.tag, lag * width * period, width * period) for lag in (1, 2)]
    past = [Feature(tag, lag * period, rows * period) for tag in tags[1:] for lag, rows in widening(0, reach)]
    values = dataset.feature_values(dataset.inputs(tags), [*means, *before, *past])
    values[dataset.stopped] = np.nan
    target = dataset.present_target[:, None]
    held_target = carry_forward(np.full(1, np.nan), target, np.isfinite(target))[1:, 0]
    target_past = sliding_window_view(np.append(np.full(reach - 1, np.nan), held_target), reach)

    rows = np.arange(0, len(values) - 2 * width, max(width, len(values) // MAX_TESTED_ROWS))
    later = (values[rows + width, : len(tags)] + values[rows + 2 * width, : len(tags)]) / 2
    table = np.column_stack((values[rows, 0], later, values[rows, len(tags) :], target_past[rows]))
    table = table[np.isfinite(table).all(axis=1)]
    answers = dict.fromkeys(tags[1:], 0.0)
    if len(table) < MIN_ROWS_A_WEIGHT * table.shape[1]:
        return np.zeros(0), answers

    table = (table - table.mean(axis=0)).T
    explained = table[: 1 + len(tags)].T
    causes = table[1 + len(tags) :].T
    moves, later_dose, *later_others = (explained - causes @ np.linalg.lstsq(causes, explained, rcond=None)[0]).T
    for tag, later_other in zip(tags[1:], later_others, strict=True):
        product = moves @ later_other
        left_over = later_other - moves * product / (moves @ moves or 1.0)
        if abs(product) > FOLLOWING_SCORE * np.linalg.norm(moves * left_over):  # White's standard error
            answers[tag] = float(product / max(moves @ later_dose, moves @ moves))
    return moves, answers


def _count(is_large: Bools) -> int:
    """One move may show in several windows in a row."""
    return int(np.count_nonzero(np.diff(is_large.astype(int), prepend=0) > 0))


def _step_test(spec: Spec, dose: Input, gain: float) -> str:
    """Describe a test whose steps settle and stand clear of the disturbances. A `gain` of 0 is not known at all."""
    span = dose.high - dose.low
    size = float(np.clip(STEP_EFFECT * spec.output.interval / abs(gain), span / 20, span / 2)) if gain else span / 4
    settling = max(window.delay + window.width for window in spec.features if window.tag == dose.tag)
    length = 2 * settling
    if length > MINUTE:
        length += -length % MINUTE
    amount = f"{float(f'{size:.2g}'):g} {dose.unit}".strip()
    return (
        f"A step test would show it: with its controller in manual, move it up and down by about {amount}, "
        f"{TEST_STEPS} times, and hold each step for at least {format_duration(length)}. "
        "Then train again on a history that includes the test."
    )

"""Which of the tags that trail the target may be dosed in answer to it.

Most trail it only because both answer the same cause, and the tag is the slower. That teaches a model nothing false
about dosing. A dosed tag also answers those moves of the target that the causes do not explain (Granger, 1969).
"""

import re
from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from softsense.arrays import Floats
from softsense.sensor.spec import Feature
from softsense_train.dataset.dataset import Dataset
from softsense_train.selection.choose import Selection
from softsense_train.selection.windows import widening

MAX_P_VALUE = 0.01  # It is lenient, since a loop that is missed costs more than a needless warning.
MIN_SHARE = 0.005  # of what the causes leave unexplained; in a long history, even less than this is beyond chance
EXTRA_ROWS = 8  # The causes' windows reach this much further back than their dead time and the tag's trailing.
TARGET_ROWS = 2  # on either side of the lag that the scan found, which may be a little off
MAX_TESTED_ROWS = 10_000  # spread evenly; this bounds the time for each tag
MIN_ROWS_A_WEIGHT = 3  # With fewer, the test could not clear a tag.

# Nobody doses a temperature or a generator's power. The Chinese is "temperature", "power" and "load".
_NOT_DOSED_UNIT = re.compile(r"(?i)°\s*[CF]|℃|℉|deg\.?\s*[CF]|[kM]We?")
_NOT_DOSED_NAME = re.compile(
    r"(?i)(?<![a-z])(temp(erature)?|thermocouple|t[ceit](?=[ _-]?\d)|generator|mwe?)(?![a-z])|温度|发电功率|机组负荷"
)
# But one may be set in answer to the target. The Chinese is "setpoint", "valve" and "flow".
_DOSED_NAME = re.compile(r"(?i)(?<![a-z])(sp|set.?point|demand|valve|flow|heater)(?![a-z])|设定|阀|流量")


def dosed_by_target(dataset: Dataset, selection: Selection) -> list[str]:
    """Give the candidates that seem to be in a closed loop with the target, and whose sign is not declared."""
    trailing = [tag for tag, dead_time in selection.dead_times.items() if dead_time.follows]
    causes = [tag for tag in selection.tags if tag not in trailing and tag not in dataset.own_past]
    return [
        tag
        for tag in trailing
        if tag not in dataset.recipe.signs
        and _can_be_dosed(tag, dataset.units.get(tag, ""))
        and _answers_target(dataset, selection, tag, causes)
    ]


def _can_be_dosed(name: str, unit: str) -> bool:
    return bool(_DOSED_NAME.search(name)) or not (_NOT_DOSED_UNIT.fullmatch(unit) or _NOT_DOSED_NAME.search(name))


def _answers_target(dataset: Dataset, selection: Selection, tag: str, causes: Sequence[str]) -> bool:
    """Test whether the target's rows around the time that the tag trails it by add to the causes and its own past."""
    period = dataset.grid.period
    trails_by = selection.dead_times[tag].follows
    windows = {tag: [(0, 1), *widening(1, EXTRA_ROWS, 1)]}
    for cause in causes:
        lag = selection.dead_times[cause].lag + trails_by
        windows[cause] = widening(lag, max(lag + 1, EXTRA_ROWS))
    features = [Feature(name, delay * period, width * period) for name in windows for delay, width in windows[name]]
    target_lags = np.arange(max(trails_by - TARGET_ROWS, 1), trails_by + TARGET_ROWS + 1)

    rows = np.arange(target_lags[-1], len(dataset.rows))
    rows = rows[:: len(rows) // MAX_TESTED_ROWS + 1]
    values = dataset.feature_values(dataset.inputs(list(windows)), features, rows)
    columns = np.column_stack((values, dataset.present_target[rows[:, None] - target_lags]))
    columns = columns[np.isfinite(columns).all(axis=1)]
    if len(columns) < MIN_ROWS_A_WEIGHT * columns.shape[1]:
        return True

    columns -= columns.mean(axis=0)
    without_target = _unexplained(columns[:, 0], columns[:, 1 : len(features)])
    with_target = _unexplained(columns[:, 0], columns[:, 1:])
    degrees_of_freedom = len(columns) - columns.shape[1]
    f = max(without_target / with_target - 1, 0) * degrees_of_freedom / len(target_lags)
    p_value = fdtrc(len(target_lags), degrees_of_freedom, f)
    return bool(1 - with_target / without_target >= MIN_SHARE and p_value <= MAX_P_VALUE)


def _unexplained(values: Floats, columns: Floats) -> float:
    """Give the residual sum of squares of a regression. It is above zero, since it is a divisor."""
    residuals = values - columns @ np.linalg.lstsq(columns, values, rcond=None)[0]
    return max(float(residuals @ residuals), 1e-300)

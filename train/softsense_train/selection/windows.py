"""The windows of a tag. They are narrow at its dead time and widen away from it, or are one row after another."""

from collections.abc import Mapping, Sequence

from softsense.sensor.spec import Feature
from softsense_train.dataset.dataset import Dataset
from softsense_train.selection.dead_times import DeadTime

REACHES = (1, 2, 4, 8, 16, 32, 64)  # the numbers of rows, from the dead time on, that a tag's windows may span
MAX_REACH_DIVISOR = 10  # windows reach over at most a tenth of the data
GROWTH = 2  # a window is about this many times narrower than its distance from the dead time


def window_features(
    dataset: Dataset, tags: Sequence[str], dead_times: Mapping[str, DeadTime], reach: int, steps: int | None = None
) -> tuple[Feature, ...]:
    """Give the features of these tags: `steps` consecutive rows of each if that is given, or else widening windows."""
    period = dataset.grid.period
    features = []
    for tag in tags:
        lag = dead_times[tag].lag
        earliest = dataset.earliest_lag(tag)
        windows = consecutive(lag, steps, earliest) if steps else widening(lag, reach, earliest)
        if dose_reach := dead_times[tag].reach:
            windows = widening(lag, dose_reach, earliest=lag)
        for delay, width in windows:
            # A trailing moving average is a wider window, so the gateway smooths just as training did.
            smoothed_width = width + dataset.recipe.smooth_rows - 1
            features.append(Feature(tag, delay * period, smoothed_width * period))
    return tuple(features)


def widening(lag: int, reach: int, earliest: int = 0) -> list[tuple[int, int]]:
    """Give (delay, width) pairs in rows, the first of them at the dead time `lag`.

    They cover `reach` rows from the dead time on. They also cover the shorter delays, as far the other way or down to
    `earliest`.
    """
    longer = [(lag + distance, width) for distance, width in _cover(0, reach)]
    shorter = [(lag - distance - width + 1, width) for distance, width in _cover(1, min(reach, lag - earliest + 1))]
    return longer + shorter


def consecutive(lag: int, steps: int, earliest: int = 0) -> list[tuple[int, int]]:
    """Give (delay, width) pairs for single rows, newest first.

    A quarter of them lie short of the dead time `lag`, in case it was found too long.
    """
    first = max(lag - steps // 4, earliest)
    return [(first + step, 1) for step in range(steps)]


def _cover(start: int, stop: int) -> list[tuple[int, int]]:
    """Cover the distances from `start` up to `stop` with (distance, width) windows that widen by powers of two."""
    windows = []
    distance = start
    while distance < stop:
        exponent = max((distance // GROWTH).bit_length() - 1, 0)
        width = min(2**exponent, stop - distance)
        windows.append((distance, width))
        distance += width
    return windows

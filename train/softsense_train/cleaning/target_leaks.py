"""Twins of the target: the same measurement under another name, which will fail when the analyser does."""

import re

import numpy as np

from softsense.arrays import Floats
from softsense_train.cleaning.analyser_faults import suspect_spans
from softsense_train.numerics.prewhitening import filtered, whitening_taps
from softsense_train.numerics.ranges import trained_range

MIN_LEVEL_CORRELATION = 0.92  # two readings of one quantity agree at least this well
MIN_INNOVATION_CORRELATION = 0.6  # of what is new in each row; a twin shares the target's noise
MIN_RELATED_CORRELATION = 0.1  # below this, a tag is not worth the search for its outages
MAX_COMPARED_ROWS = 50_000  # the newest; this bounds the time for each tag
MIN_COMPARED_ROWS = 10  # a correlation over fewer says nothing
MIN_NAME_LENGTH = 3  # a shorter name of the target occurs in other names by chance

# A tag such as "inlet SO2" holds the target's name, but measures at another place. The Chinese is "inlet", "raw gas".
_OTHER_PLACE = re.compile(r"(?i)inlet|upstream|raw.?gas|入口|原烟气")


def is_twin(name: str, values: Floats, target_name: str, target: Floats) -> bool:
    """Say whether a tag's (rows,) values follow the target closely, and it shares the target's name or its noise."""
    values = values[-MAX_COMPARED_ROWS:].copy()
    target = target[-MAX_COMPARED_ROWS:]
    if abs(_correlation(values, target)) > MIN_RELATED_CORRELATION:
        for span in suspect_spans(values):  # a second analyser has outages of its own
            values[span.start : span.stop] = np.nan
    values = values.clip(*trained_range(values))
    target = target.clip(*trained_range(target))
    if abs(_correlation(values, target)) < MIN_LEVEL_CORRELATION:
        return False
    return shares_name(name, target_name) or _shares_noise(values, target)


def shares_name(name: str, target_name: str) -> bool:
    """Say whether a tag's name holds the target's, and does not place it elsewhere in the plant."""
    if len(target_name) < MIN_NAME_LENGTH or _OTHER_PLACE.search(name):
        return False
    return target_name.casefold() in name.casefold()


def _shares_noise(values: Floats, target: Floats) -> bool:
    """A twin moves with the target in the very same row, noise and all. A cause moves ahead of it."""
    taps = whitening_taps(target)
    innovations = filtered(values, taps)
    target_innovations = filtered(target, taps)
    same_row = abs(_correlation(innovations, target_innovations))
    if same_row >= MIN_INNOVATION_CORRELATION:
        one_row_ahead = abs(_correlation(innovations[:-1], target_innovations[1:]))
        return same_row > one_row_ahead
    return False


def _correlation(first: Floats, second: Floats) -> float:
    """Give Pearson's correlation over the rows that have both, or 0 where it cannot be told."""
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < MIN_COMPARED_ROWS or not np.ptp(first[both]) or not np.ptp(second[both]):
        return 0.0
    return float(np.corrcoef(first[both], second[both])[0, 1])

"""Twins of the target: the same measurement under another name, which will fail when the analyser does."""

import re

import numpy as np

from softsense.arrays import Floats
from softsense_train.cleaning.analyser_faults import suspect_spans
from softsense_train.numerics.prewhitening import filtered, whitener
from softsense_train.numerics.ranges import trained_range

MIN_ALIKE = 0.92  # correlation of the levels
MIN_SHARED_NEWS = 0.6  # correlation of what is new in each row
MIN_RELATED = 0.1
MAX_ROWS = 50_000
_OTHER_PLACE = re.compile(r"(?i)inlet|upstream|raw.?gas|入口|原烟气")


def is_twin(name: str, values: Floats, target_name: str, target: Floats) -> bool:
    """A twin runs with the target in the very same row, noise and all; a cause runs ahead of it."""
    values, target = values[-MAX_ROWS:].copy(), target[-MAX_ROWS:]
    for start, stop, _ in suspect_spans(values) if abs(_correlation(values, target)) > MIN_RELATED else ():
        values[start:stop] = np.nan  # a second analyser has outages of its own
    values, target = (own.clip(*trained_range(own)) for own in (values, target))
    if abs(_correlation(values, target)) < MIN_ALIKE:
        return False
    if len(target_name) > 2 and target_name.casefold() in name.casefold() and not _OTHER_PLACE.search(name):
        return True
    taps = whitener(target)
    news, target_news = filtered(values, taps), filtered(target, taps)
    same_row = abs(_correlation(news, target_news))
    return same_row >= MIN_SHARED_NEWS and same_row > abs(_correlation(news[:-1], target_news[1:]))


def _correlation(first: Floats, second: Floats) -> float:
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < 10 or not np.ptp(first[both]) or not np.ptp(second[both]):
        return 0.0
    return float(np.corrcoef(first[both], second[both])[0, 1])

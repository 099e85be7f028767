"""Finding a transmitter's zero and span checks. They are no state of the plant, and must not widen its range."""

from itertools import pairwise

import numpy as np

from softsense.arrays import Bools, Floats

USUAL_STEP_QUANTILE = 0.9
JUMP_STEPS = 8.0  # A check begins and ends with a step this many times the usual one.
MIN_ROWS = 3  # Anything shorter is a spike.
FLAT_SHARE = 0.05  # of that jump; in between, the reading stays within this
MAX_SHARE = 0.1  # of the rows; a tag that spends more of its time there has another state, not a check
RESPONSE_ROWS = 16  # after a check, in which the target might still answer to it
RESPONSE_QUANTILE = 0.95
COMPARED_PLACES = 200


def instrument_checks(values: Floats, target: Floats) -> Bools:
    """Tell the rows in which a tag jumped out of its range, lay flat and jumped back, while the target ignored it."""
    is_check = np.zeros(len(values), bool)
    rows = np.flatnonzero(np.isfinite(values))
    spans = _flat_excursions(values[rows])
    for start, stop in spans:
        is_check[rows[start] : rows[stop - 1] + 1] = True
    if not spans or is_check.mean() > MAX_SHARE:
        return np.zeros_like(is_check)

    others = values[np.isfinite(values) & ~is_check]
    is_check &= (values < others.min()) | (values > others.max())
    outside = [(int(rows[start]), int(rows[stop - 1]) + 1) for start, stop in spans if is_check[rows[start]]]
    if outside and _target_responds(target, outside):
        return np.zeros_like(is_check)
    return is_check


def _flat_excursions(values: Floats) -> list[tuple[int, int]]:
    """Give the flat spans between a jump and a jump back. A mean may share a jump between two rows."""
    steps = np.diff(values)
    moves = np.abs(steps[steps != 0])
    if not len(moves):
        return []
    jumps = np.flatnonzero(np.abs(steps) > JUMP_STEPS * np.quantile(moves, USUAL_STEP_QUANTILE)).tolist()
    is_jump = set(jumps)
    spans = []
    # The history may begin or end during a check. Its edges then stand for the missing jump.
    for way_in, way_out in pairwise([-1, *jumps, len(steps)]):
        ends = steps[[place for place in (way_in, way_out) if place in is_jump]]
        if not len(ends) or way_out - way_in < MIN_ROWS:
            continue
        goes_further = len(ends) == 2 and ends[0] * ends[1] > 0
        if not goes_further and np.ptp(values[way_in + 1 : way_out + 1]) <= FLAT_SHARE * abs(ends[0]):
            start = way_in if way_in - 1 in is_jump else way_in + 1
            stop = way_out + 2 if way_out + 1 in is_jump else way_out + 1
            spans.append((start, stop))
    return spans


def _target_responds(target: Floats, spans: list[tuple[int, int]]) -> bool:
    """Tell whether the target moves more in most of the spans than it does in nearly any stretch as long."""
    length = int(np.median([stop - start for start, stop in spans])) + RESPONSE_ROWS

    def movements(starts: list[int]) -> list[float]:
        stretches = [target[max(start - 1, 0) : start + length] for start in starts]
        known = [stretch[np.isfinite(stretch)] for stretch in stretches]
        return [float(np.ptp(stretch)) for stretch in known if len(stretch) > 1]

    at_spans = movements([start for start, _ in spans])
    places = np.linspace(0, len(target) - 1, COMPARED_PLACES).astype(int).tolist()
    apart = [place for place in places if all(place + length < start or place > stop + length for start, stop in spans)]
    elsewhere = movements(apart)
    return bool(at_spans and elsewhere and np.median(at_spans) > np.quantile(elsewhere, RESPONSE_QUANTILE))

"""A gateway's recording against the historian's export of the same time: is each tag the one that it is called?"""

from typing import Literal

import numpy as np
from msgspec import Struct

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.text.table import format_cell
from softsense.times import SECOND
from softsense_train.historian.table import Table
from softsense_train.tools.reconcile.alignment import align, correlations

# Of a tag's own movement. Within the first, two series are one; beyond the second, they are not even near.
SAME, NEAR = 0.3, 3.0
SAME_SHAPE = 0.98  # correlation
DIGITS = 1e-3  # of its size: a historian rounds
CLOCK_TOLERANCE = 5 * SECOND


class Match(Struct, frozen=True):
    tag: str
    result: Literal["same", "unproven", "swapped", "scaled", "different"]
    detail: str
    historian_tag: str | None = None  # what the gateway's tag really is
    scale: float = 1.0  # the historian's value is the gateway's times this, plus the offset
    offset: float = 0.0


class Reconciled(Struct, frozen=True):
    passed: bool
    clock_offset_s: float  # how far the gateway's stamps are ahead of the historian's
    clock_agrees: bool
    rows: int
    tags: list[Match]


def reconcile(recording: Table, history: Table) -> Reconciled:
    offset, period, ours, theirs = align(recording, history)
    matches = [_match(tag, ours[:, i], theirs, history) for i, tag in enumerate(recording.tags)]
    if not any(own.historian_tag for own in matches):
        raise InputError(
            f"no tag of {recording.name} moves like any of {history.name}; record for longer, and export the same time."
        )
    if all(own.result == "unproven" for own in matches):
        raise InputError(
            f"{history.name} has other names for the tags, so none is proved; give --tags with their aliases."
        )
    agrees = abs(offset) <= max(CLOCK_TOLERANCE, period)
    passed = agrees and all(own.result in ("same", "unproven") for own in matches)
    return Reconciled(passed, offset / SECOND, agrees, len(ours), matches)


def _match(tag: str, ours: Floats, theirs: Floats, history: Table) -> Match:
    if not np.isfinite(ours).all():
        return Match(tag, "different", "the gateway has no value for it")
    known = np.isfinite(theirs)
    counts = np.maximum(known.sum(axis=0), 1)
    middle = np.nansum(theirs, axis=0) / counts
    movement, apart = (np.sqrt(np.nansum(own**2, axis=0) / counts) for own in (theirs - middle, theirs - ours[:, None]))
    apart[2 * known.sum(axis=0) < len(ours)] = np.inf
    shape = correlations(ours[:, None], theirs)[0]
    same = (apart < SAME * movement) & (shape > 0)
    own = history.tags.index(name) if (name := history.find(tag)) else None
    if own is not None and same[own] and apart[own] <= 3 * apart.min():
        return Match(tag, "same", f"they differ by {format_cell(float(apart[own]))} (RMS)", name)
    if same.any():
        other = history.tags[np.where(same, apart, np.inf).argmin()]
        if own is None:
            return Match(tag, "unproven", f"the export has no tag of this name; it is the historian's {other}", other)
        return Match(tag, "swapped", f"it is really the historian's {other}; check its address", other)
    if own is None or not np.isfinite(apart[own]):
        return Match(tag, "unproven", "the export has no values under this name")
    if abs(shape[own]) > SAME_SHAPE and abs(shape[own]) >= np.abs(shape).max() - 1e-9:
        scale, offset = np.polyfit(ours[known[:, own]], theirs[known[:, own], own], 1).tolist()
        if abs(offset) < 0.02 * abs(middle[own]):
            scale, offset = float(middle[own] / ours[known[:, own]].mean()), 0.0
        detail = f"the historian has {scale:.4g} times the gateway's value{f' {offset:+.4g}' if offset else ''}"
        return Match(tag, "scaled", f"{detail}; mend scale and offset", name, scale, offset)
    if apart[own] <= max(NEAR * movement[own], DIGITS * abs(middle[own])):
        return Match(tag, "unproven", "the values are near each other, but have not moved enough to prove it")
    means = f"{format_cell(float(ours.mean()))} and the historian {format_cell(float(middle[own]))}"
    return Match(tag, "different", f"the gateway has about {means}; check its address and scale")

"""Each tag of a gateway's recording is checked against the historian's export: is it the tag that it is called?

The records here are also what `reconcile --json` prints.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct

from softsense.arrays import Bools, Floats
from softsense.errors import InputError
from softsense.text.table import format_cell
from softsense.times import SECOND
from softsense_train.historian.table import Table
from softsense_train.tools.reconcile.alignment import align, correlations

MAX_SAME_DISTANCE = 0.3  # of a tag's standard deviation; two series that are closer than this are one
MAX_NEAR_DISTANCE = 3.0  # of a tag's standard deviation; two series that are further apart are not even near
MAX_ROUNDING = 1e-3  # of a tag's mean; a historian rounds, so a steady tag may differ by this much
MAX_NAMESAKE_RATIO = 3  # the tag of the same name wins unless it is this many times as far off as the nearest
MIN_SCALED_CORRELATION = 0.98  # a tag that is only scaled wrongly keeps its shape
CORRELATION_TIE = 1e-9  # copies of one tag differ in correlation only by rounding error
MIN_OFFSET_SHARE = 0.02  # of a tag's mean; a smaller fitted offset is taken for noise, and the scale alone is given
CLOCK_TOLERANCE = 5 * SECOND  # the clocks agree within this, or within one row if that is longer


class Match(Struct, frozen=True):
    """What one of the gateway's tags turned out to be."""

    tag: str
    result: Literal["same", "unproven", "swapped", "scaled", "different"]
    detail: str
    historian_tag: str | None = None  # what the gateway's tag really is
    scale: float = 1.0  # the historian's value is the gateway's times this, plus the offset
    offset: float = 0.0


class Reconciled(Struct, frozen=True):
    """The outcome for a whole recording."""

    passed: bool
    clock_offset_s: float  # how far the gateway's stamps are ahead of the historian's
    clock_agrees: bool
    rows: int
    tags: list[Match]


@dataclass(frozen=True)
class _Resemblance:
    """How one recorded tag compares with each of the historian's. Every array is (the historian's tags,)."""

    mean: Floats  # of the historian's tag
    sd: Floats  # of the historian's tag
    distance: Floats  # the RMS difference; infinite if the historian lacks more than half of the rows
    correlation: Floats

    @property
    def is_same(self) -> Bools:
        return (self.distance < MAX_SAME_DISTANCE * self.sd) & (self.correlation > 0)


def reconcile(recording: Table, history: Table) -> Reconciled:
    """Find the offset between the clocks, and then judge each of the recording's tags."""
    alignment = align(recording, history)
    matches = [
        _match(tag, recorded, alignment.historian, history)
        for tag, recorded in zip(recording.tags, alignment.recorded.T, strict=True)
    ]
    if not any(match.historian_tag for match in matches):
        raise InputError(
            f"no tag of {recording.name} moves like any of {history.name}; record for longer, and export the same time."
        )
    if all(match.result == "unproven" for match in matches):
        raise InputError(
            f"{history.name} has other names for the tags, so none is proved; give --tags with their aliases."
        )
    clock_agrees = abs(alignment.offset) <= max(CLOCK_TOLERANCE, alignment.period)
    return Reconciled(
        passed=clock_agrees and all(match.result in ("same", "unproven") for match in matches),
        clock_offset_s=alignment.offset / SECOND,
        clock_agrees=clock_agrees,
        rows=len(alignment.recorded),
        tags=matches,
    )


def _match(tag: str, recorded: Floats, historian: Floats, history: Table) -> Match:
    """Judge one tag by its (rows,) `recorded` values and the `historian`'s (rows, tags) for the same rows."""
    if not np.isfinite(recorded).all():
        return Match(tag, "different", "the gateway has no value for it")
    resemblance = _compare(recorded, historian)
    name = history.find(tag)
    namesake = history.tags.index(name) if name else None
    if resemblance.is_same.any():
        return _identify(tag, resemblance, namesake, history.tags)
    if namesake is None or not np.isfinite(resemblance.distance[namesake]):
        return Match(tag, "unproven", "the export has no values under this name")

    mean = resemblance.mean[namesake]
    strength = np.abs(resemblance.correlation)
    if strength[namesake] > MIN_SCALED_CORRELATION and strength[namesake] >= strength.max() - CORRELATION_TIE:
        scale, offset = _fit_scaling(recorded, historian[:, namesake], mean)
        offset_text = f" {offset:+.4g}" if offset else ""
        detail = f"the historian has {scale:.4g} times the gateway's value{offset_text}; fix scale and offset"
        return Match(tag, "scaled", detail, historian_tag=name, scale=scale, offset=offset)
    if resemblance.distance[namesake] <= max(MAX_NEAR_DISTANCE * resemblance.sd[namesake], MAX_ROUNDING * abs(mean)):
        return Match(tag, "unproven", "the values are near each other, but have not moved enough to prove it")
    means = f"{format_cell(float(recorded.mean()))} and the historian {format_cell(float(mean))}"
    return Match(tag, "different", f"the gateway has about {means}; check its address and scale")


def _compare(recorded: Floats, historian: Floats) -> _Resemblance:
    known_rows = np.isfinite(historian).sum(axis=0)
    counts = np.maximum(known_rows, 1)
    mean = np.nansum(historian, axis=0) / counts
    sd = np.sqrt(np.nansum((historian - mean) ** 2, axis=0) / counts)
    distance = np.sqrt(np.nansum((historian - recorded[:, None]) ** 2, axis=0) / counts)
    distance[2 * known_rows < len(recorded)] = np.inf
    return _Resemblance(mean=mean, sd=sd, distance=distance, correlation=correlations(recorded[:, None], historian)[0])


def _identify(tag: str, resemblance: _Resemblance, namesake: int | None, historian_tags: tuple[str, ...]) -> Match:
    """Say which of the historian's tags this is, given that it is the same as at least one of them."""
    distance = resemblance.distance
    is_same = resemblance.is_same
    if namesake is not None and is_same[namesake] and distance[namesake] <= MAX_NAMESAKE_RATIO * distance.min():
        detail = f"they differ by {format_cell(float(distance[namesake]))} (RMS)"
        return Match(tag, "same", detail, historian_tag=historian_tags[namesake])
    nearest = historian_tags[np.where(is_same, distance, np.inf).argmin()]
    if namesake is None:
        detail = f"the export has no tag of this name; it is the historian's {nearest}"
        return Match(tag, "unproven", detail, historian_tag=nearest)
    return Match(tag, "swapped", f"it is really the historian's {nearest}; check its address", historian_tag=nearest)


def _fit_scaling(recorded: Floats, historian: Floats, historian_mean: float) -> tuple[float, float]:
    """Fit, by least squares, the scale and offset that turn the (rows,) recorded values into the historian's."""
    known = np.isfinite(historian)
    scale, offset = np.polyfit(recorded[known], historian[known], 1).tolist()
    if abs(offset) < MIN_OFFSET_SHARE * abs(historian_mean):
        return float(historian_mean / recorded[known].mean()), 0.0
    return scale, offset

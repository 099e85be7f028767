"""What the line of a tag with an implausible value should probably have been.

Each way of reading the tag that gives a plausible value has a cost. The rarer the mistake, the higher the cost, and
the cheapest way wins. The costs are on the same scale as those in `modbus_variants`.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Bools, Floats
from softsense.commission.modbus_variants import COST_TYPE, MAX_COST, modbus_variants
from softsense.commission.units import POWERS_OF_TEN, UNCHANGED, UNIT_MIX_UPS, Conversion
from softsense.sensor.spec import Input
from softsense.sensor.validation.range import Ranges
from softsense.sources import Source, TagSettings
from softsense.sources.modbus.source import ModbusSource
from softsense.sources.modbus.tags import Tag
from softsense.sources.s7.tags import Tag as S7Tag

COST_STRAY_SCALE = 1.2  # the line has a scale, and should have none
COST_HINTED_UNIT = 2.0  # another unit, to which the name of the trained unit points
COST_POWER_OF_TEN = 2.2
COST_UNHINTED_UNIT = 2.5  # another temperature scale, where the trained unit is not known
COST_SECOND_MISTAKE = 1.0  # added where both the way of reading and the scale are wrong
MIN_SHARE_OF_RANGE = 1e-5  # misread bytes very often make a number next to nothing, so a smaller one is not plausible
MIN_READING_TO_SHIFT = 1e-3  # for the same reason; the offset of a unit alone could carry it into the range


class Suggestion(NamedTuple):
    cost: float
    description: str  # of the mistake
    tag: TagSettings  # the line to use instead
    value: float  # what that line reads
    rescaled: bool = False  # whether the line has a new scale or offset


class _Reading(NamedTuple):
    """The value that one way of reading the tag gives, before any conversion."""

    cost: float
    description: str
    tag: Any  # the `Tag` of any protocol, all of which have a scale and an offset
    value: float


def plausible(entry: Input, values: Floats) -> Bools:
    """Tell for each value whether it suits the input's trained range. Both arrays have shape (values,)."""
    bounds = Ranges([entry])
    inside: Bools = (values >= bounds.low) & (values <= bounds.high)
    inside &= (values == 0) | (np.abs(values) > MIN_SHARE_OF_RANGE * bounds.width)
    return inside


def suggest_lines(
    entry: Input, tag: TagSettings, value: float, source: Source | None, good_tags: Sequence[TagSettings]
) -> list[Suggestion]:
    """List the lines that would give a plausible value, the likeliest first.

    `value` is what the tag reads as it is written. With a Modbus `source`, other registers, types and byte orders
    are read from the device, and with an S7 other types. `good_tags` are the source's tags that read plausibly.
    """
    readings = [_Reading(0.0, "", tag, value)]
    if isinstance(tag, Tag) and isinstance(source, ModbusSource) and tag.type != "bool":
        readings += _read_variants(tag, source, good_tags)
    elif isinstance(tag, S7Tag) and source:
        readings += _read_other_types(tag, source)
    candidates: list[Suggestion] = []
    for reading in readings:
        # An unused register is zero however it is read, and then the value is just the offset.
        if math.isfinite(reading.value) and reading.value != reading.tag.offset:
            candidates += _converted(entry, reading)
    fits = plausible(entry, np.array([candidate.value for candidate in candidates]))
    suggestions = [
        candidate._replace(cost=candidate.cost + _off_centre_cost(entry, candidate.value))
        for candidate, fit in zip(candidates, fits, strict=True)
        if fit
    ]
    return sorted(suggestions, key=lambda suggestion: suggestion.cost)


def find_swaps(entries: Mapping[str, Input], values: Mapping[str, float], suspects: Collection[str]) -> dict[str, str]:
    """Find pairs of tags that each have a value that would suit the other. At least one of a pair is a suspect.

    The result holds each pair both ways round.
    """
    names = [name for name, value in values.items() if name in entries and value != 0]
    partner_of: dict[str, str] = {}

    def suits(name: str, value: float) -> bool:
        return bool(plausible(entries[name], np.array([value]))[0])

    for name in names:
        if name not in suspects or name in partner_of:
            continue
        unpaired = [other for other in names if other != name and other not in partner_of]
        partners = [other for other in unpaired if suits(name, values[other]) and suits(other, values[name])]
        if partners:
            partner = max(partners, key=lambda other: other in suspects)
            partner_of[name] = partner
            partner_of[partner] = name
    return partner_of


def _read_variants(tag: Tag, source: ModbusSource, good_tags: Sequence[TagSettings]) -> list[_Reading]:
    unit_of = source.settings.unit_or_default
    same_unit = [good for good in good_tags if isinstance(good, Tag) and unit_of(good.unit) == unit_of(tag.unit)]
    # A config that skips no register says that reading has side effects.
    variants = modbus_variants(tag, same_unit, other_registers=source.settings.max_skip > 0)
    values = source.try_tags(list(variants)).tolist()
    return [
        _Reading(variant.cost, variant.description, other, value)
        for (other, variant), value in zip(variants.items(), values, strict=True)
    ]


def _read_other_types(tag: S7Tag, source: Source) -> list[_Reading]:
    """An S7 address fixes the place and the width, so only the type can be in doubt."""
    others = [replace(tag, type=name, no_value=()) for name in tag.fitting_types if name != tag.type]
    values = source.try_tags(others).tolist()
    return [
        _Reading(COST_TYPE, f"the type {other.type}", other, value) for other, value in zip(others, values, strict=True)
    ]


def _converted(entry: Input, reading: _Reading) -> Iterator[Suggestion]:
    """Combine a reading with each conversion that is cheap enough. The values need not be plausible."""
    as_written = reading.cost == 0
    for conversion_cost, conversion in _conversions(entry, reading.tag.scale if as_written else 1.0):
        cost = reading.cost + conversion_cost
        if not 0 < cost <= MAX_COST:
            continue
        if conversion.offset and (not as_written or abs(reading.value) < MIN_READING_TO_SHIFT):
            continue
        rescaled = conversion is not UNCHANGED
        if rescaled and not as_written:
            cost += COST_SECOND_MISTAKE
        yield Suggestion(
            cost=cost,
            description=" and ".join(filter(None, [reading.description, conversion.description])),
            tag=_with_conversion(reading.tag, conversion),
            value=reading.value * conversion.scale + conversion.offset,
            rescaled=rescaled,
        )


def _conversions(entry: Input, written_scale: float) -> Iterator[tuple[float, Conversion]]:
    """Yield the conversions that are worth trying, each with its cost.

    If the trained unit is not known, only temperature scales are tried. Among all the other units, one always fits.
    """
    yield 0.0, UNCHANGED
    for conversion in POWERS_OF_TEN:
        cancels_scale = math.isclose(conversion.scale * written_scale, 1)
        yield (COST_STRAY_SCALE if cancels_scale else COST_POWER_OF_TEN), conversion
    for conversion in UNIT_MIX_UPS:
        if conversion.is_hinted_by(entry.unit):
            yield COST_HINTED_UNIT, conversion
        elif conversion.offset and not entry.unit:
            yield COST_UNHINTED_UNIT, conversion


def _with_conversion(tag: Any, conversion: Conversion) -> TagSettings:
    """Fold a conversion into the tag's scale and offset. Six digits keep the suggested line easy to read."""
    scale = tag.scale * conversion.scale
    offset = tag.offset * conversion.scale + conversion.offset
    converted: TagSettings = replace(tag, scale=float(f"{scale:.6g}"), offset=float(f"{offset:.6g}"))
    return converted


def _off_centre_cost(entry: Input, value: float) -> float:
    """Among mistakes that are equally likely, prefer the one whose value is nearest the middle of the range."""
    middle = (entry.low + entry.high) / 2
    width = (entry.high - entry.low) or 1.0
    return (abs(value - middle) / width) ** 2

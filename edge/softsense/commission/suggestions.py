"""What an implausible tag's line should probably have been.

Each way of reading it that gives a plausible value has a cost: the rarer the slip, the higher. The cheapest wins.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple, get_args

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Bools, Floats
from softsense.commission.units import DECIMALS, MIX_UPS, Conversion
from softsense.errors import InputError
from softsense.sensor.spec import Input
from softsense.sensor.validation.range import Ranges
from softsense.sources import Order, Source, TagSettings
from softsense.sources.modbus.source import ModbusSource
from softsense.sources.modbus.tags import BIT_TABLES, Tag, Type

ORDER, SIGN, TYPE, TABLE, NEXT_REGISTER, NEXT_VALUE = 1.0, 1.5, 2.0, 2.0, 2.0, 2.4
STRAY_SCALE, DECIMAL, HINTED_UNIT, MIX_UP = 1.2, 2.2, 2.0, 2.5
ODD_ADDRESS, ON_ANOTHER_TAG, RARE_TYPE = 1.5, 3.0, 1.0
SECOND_SLIP, MAX_COST = 1.0, 6.0
TINY = 1e-5  # of the range: misread bytes very often make a number next to nothing
_AS_IT_IS = Conversion("", 1.0)


class Guess(NamedTuple):
    cost: float
    what: str
    tag: TagSettings
    value: float
    rescaled: bool = False


def plausible(entry: Input, values: Floats) -> Bools:
    bounds = Ranges([entry])
    inside: Bools = (values >= bounds.low) & (values <= bounds.high)
    inside &= (values == 0) | (np.abs(values) > TINY * bounds.width)
    return inside


def guesses(
    entry: Input, tag: TagSettings, value: float, source: Source | None, sound: Sequence[TagSettings]
) -> list[Guess]:
    """Best first. `sound` are the tags of the same unit that read plausibly."""
    readings = {tag: (0.0, "", value)}
    if isinstance(tag, Tag) and isinstance(source, ModbusSource) and tag.table not in BIT_TABLES and tag.bit is None:
        # A config that skips no register says that reading has side effects.
        others = dict(_other_ways(tag, [own for own in sound if isinstance(own, Tag)], source.settings.max_skip > 0))
        found = source.try_tags(list(others)).tolist()
        readings |= {own: (*others[own], read) for own, read in zip(others, found, strict=True)}
    ways = [
        (
            cost + more + SECOND_SLIP * bool(cost and more),
            [what, conversion.what],
            own,
            conversion,
            read * conversion.scale + conversion.offset,
        )
        for own, (cost, what, read) in readings.items()
        if math.isfinite(read) and read != getattr(own, "offset", 0)  # an unused register is zero, however it is read
        for more, conversion in _conversions(entry, getattr(own, "scale", 1.0) if own == tag else 1.0)
        if 0 < cost + more <= MAX_COST and not (conversion.offset and (what or abs(read) < 1e-3))
    ]
    fits, middle = plausible(entry, np.array([way[-1] for way in ways])), (entry.low + entry.high) / 2
    width = (entry.high - entry.low) or 1.0
    made = [
        Guess(
            cost + (abs(read - middle) / width) ** 2,
            " and ".join(filter(None, what)),
            _rescaled(own, conversion),
            read,
            conversion is not _AS_IT_IS,
        )
        for (cost, what, own, conversion, read), fit in zip(ways, fits, strict=True)
        if fit
    ]
    return sorted(made, key=lambda guess: guess.cost)


def swaps(entries: Mapping[str, Input], values: Mapping[str, float], odd: Collection[str]) -> dict[str, str]:
    """Pairs of tags, one or both of them `odd`, of which each has a value that would suit the other; both ways."""
    known, pairs = [tag for tag, value in values.items() if tag in entries and value], dict[str, str]()

    def suits(tag: str, other: str) -> bool:
        return bool(plausible(entries[tag], np.array([values[other]]))[0])

    for name in (tag for tag in known if tag in odd):
        partners = [tag for tag in known if tag != name and tag not in pairs and suits(name, tag) and suits(tag, name)]
        if partners and name not in pairs:
            other = max(partners, key=lambda tag: tag in odd)
            pairs |= {name: other, other: name}
    return pairs


def _conversions(entry: Input, scale: float) -> Iterator[tuple[float, Conversion]]:
    """With no unit to go by, only a temperature's is guessed at: among all the rest, one always fits."""
    yield 0.0, _AS_IT_IS
    yield from ((STRAY_SCALE if math.isclose(own.scale * scale, 1) else DECIMAL, own) for own in DECIMALS)
    unit = entry.unit.casefold().replace("³", "3")
    for own in MIX_UPS:
        if any(unit.endswith(part) if len(part) == 1 else part in unit for part in own.units):
            yield HINTED_UNIT, own
        elif own.offset and not unit:
            yield MIX_UP, own


def _rescaled(tag: Any, conversion: Conversion) -> TagSettings:
    scale, offset = (
        float(f"{own:.6g}") for own in (tag.scale * conversion.scale, tag.offset * conversion.scale + conversion.offset)
    )
    rescaled: TagSettings = replace(tag, scale=scale, offset=offset)
    return rescaled


def _other_ways(tag: Tag, sound: Sequence[Tag], elsewhere: bool) -> Iterator[tuple[Tag, tuple[float, str]]]:
    taken = {(own.table, address) for own in sound for address in range(own.address, own.end)}
    odd_is_usual = any(own.address % 2 and own.end - own.address > 1 for own in sound)
    for (table, address, moving, where), kind, order in product(
        _places(tag, elsewhere), get_args(Type)[1:], get_args(Order)
    ):
        with suppress(InputError):
            own = Tag(tag.source, table, address, kind, order, None, tag.scale, tag.offset, tag.unit)
            size = own.end - address
            if own == tag or address < 0 or (own.end > tag.end and not elsewhere):
                continue
            if size == 1 and order != tag.order and order != ("ABCD" if tag.order in ("BADC", "DCBA") else "BADC"):
                continue  # one register has only two orders
            cost = moving + ORDER * (order != tag.order) + ODD_ADDRESS * (size > 1 and address % 2 and not odd_is_usual)
            cost += ON_ANOTHER_TAG * any((table, own) in taken for own in range(address, address + size))
            if kind != tag.type:
                cost += (SIGN if kind.lstrip("u") == tag.type.lstrip("u") else TYPE) + RARE_TYPE * (
                    size == 4 and kind[0] != tag.type[0]
                )
                cost += 0.1 * (kind != "float32") + 0.1 * kind.startswith("u")
            changes = [where, f"the type {kind}" * (kind != tag.type), f"the byte order {order}" * (order != tag.order)]
            if cost <= MAX_COST:
                yield own, (cost, " and ".join(filter(None, changes)))


def _places(tag: Tag, elsewhere: bool) -> Iterator[tuple[Any, int, float, str]]:
    yield tag.table, tag.address, 0.0, ""
    if elsewhere:
        other = "input" if tag.table == "holding" else "holding"
        yield other, tag.address, TABLE, f"the {other} table"
        for step in (-1, 1, -2, 2):
            cost = NEXT_REGISTER if abs(step) == 1 else NEXT_VALUE
            yield tag.table, tag.address + step, cost + step / 100, f"the address {tag.address + step}"
        for table, first in (("holding", 40_001), ("input", 30_001)):
            if first <= tag.address < first + 9_999:
                yield (
                    table,
                    tag.address - first,
                    0.5,
                    f"the address {tag.address - first}, which a list writes {tag.address}",
                )

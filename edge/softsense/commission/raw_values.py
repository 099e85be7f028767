"""Recognising a reading that is no measurement in engineering units: a code for "no value", or a card's raw counts."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from softsense.sources import TagSettings
from softsense.sources.memory.tags import MemoryTag, raw_code

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_NINES = (-999, -9999, -99_999, 9999, 99_999, -999.9, -9999.9, -999.25)
# What devices commonly send in place of a value: the ends of the type's range, all bits set, or a row of nines.
USUAL_CODES: dict[str, tuple[float, ...]] = {
    "int16": (-32_768, 32_767, -32_767, -999, -9999, 9999),
    "uint16": (65_535, 32_768, 32_767, 9999),
    "int32": (-(2**31), 2**31 - 1, -999, -9999, -99_999),
    "uint32": (2**32 - 1, 2**31, 2**31 - 1),
    "int64": (-(2**63), 2**63 - 1),
    "float32": (_FLOAT32_MAX, -_FLOAT32_MAX, *_NINES),
    "float64": _NINES,
    "bcd16": (9999,),
    "bcd32": (99_999_999,),
}


class Span(NamedTuple):
    """The counts that an input card gives at the two ends of an instrument's range."""

    low: int
    high: int
    used_by: str


USUAL_SPANS = (
    Span(0, 27_648, "Siemens"),
    Span(5530, 27_648, "Siemens, 4 to 20 mA on a 0 to 20 mA input"),
    Span(0, 4095, "12 bits"),
    Span(0, 32_767, "15 bits"),
    Span(0, 65_535, "16 bits"),
    Span(4000, 20_000, "microamperes"),
    Span(0, 10_000, "Schneider"),
    Span(3277, 16_384, "Allen-Bradley"),
    Span(6400, 32_000, "S7-200"),
)
MIN_COUNTS_PER_RANGE = 3  # a reading that is nearer to the trained range than this factor may just be a real excursion


def line_with_no_value(tag: TagSettings, value: float) -> TagSettings | None:
    """If the reading is a usual code for "no value", return the tag with that code added."""
    if not isinstance(tag, MemoryTag):
        return None
    encoding = tag.encoding
    if encoding.bit is not None:
        return None
    for code in USUAL_CODES.get(encoding.type, ()):
        if raw_code(code, encoding.type) * encoding.scale + encoding.offset == value:
            line: Any = tag
            with_code: TagSettings = replace(line, no_value=(*encoding.no_value, code))
            return with_code
    return None


def raw_counts_remedy(tag: Any, value: float, trained_high: float) -> str | None:
    """If the reading could be a card's raw counts, name the usual spans and say how to scale them.

    `tag` is of any protocol. Only the instrument's data sheet can say which span it is, so no line is given.
    """
    unscaled = tag.scale == 1 and tag.offset == 0
    if not (unscaled and math.isfinite(value) and value.is_integer()):
        return None
    spans = [span for span in USUAL_SPANS if span.low <= value <= span.high]
    if not spans or value <= MIN_COUNTS_PER_RANGE * abs(trained_high):
        return None
    shares = "; ".join(
        f"{(value - span.low) / (span.high - span.low):.0%} of {span.low} to {span.high} ({span.used_by})"
        for span in spans
    )
    return (
        f"it may be the raw counts of an input card: {shares}. For counts from C0 to C1 and an instrument's range "
        "from LOW to HIGH, set scale = (HIGH - LOW) / (C1 - C0) and offset = LOW - C0 * scale"
    )

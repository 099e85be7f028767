"""A tag's scale and offset, from all the ways in which an I/O list may give them. They must agree."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from softsense.commission.init.conventions import Conventions, Gain
from softsense.commission.init.io_list import LINEAR, SQUARE_ROOT, ListedTag
from softsense.commission.init.words import (
    GROUPED_NUMBER,
    narrow,
    parse_integer,
    parse_number,
    says_no,
    says_nothing,
    says_yes,
    squeeze,
    ungroup,
)
from softsense.errors import InputError

MAX_EXPONENT = 12  # a larger number in a column of decimals or powers of ten is something else
DIGITS = 15  # that a float holds; rounding to them keeps 0.30000000000000004 out of the config
AGREEMENT = 1e-3  # relative; a list rounds a scale such as 100 / 27648

DECIMAL_MARKS = {"point": ".", "comma": ","}
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_UNIT = r"(?:[^\W\d_]|[%°])[^\s^*]*"
_QUANTITY = re.compile(rf"({_NUMBER})\s*((?![eExX][-+\d]){_UNIT})?")
_SPAN = re.compile(rf"({_NUMBER})\s*(?:{_UNIT}?\s*)??(?:-|~|\.\.\.?|:|to|至|到)\s*({_NUMBER})\s*(?:{_UNIT})?")
_DIVISION = re.compile(rf"(?:1\s*/|/|÷)\s*({_NUMBER})")
_POWER = re.compile(r"10\s*(?:\^|\*\*)\s*\(?([-+]?\d)\)?")
_TIMES = re.compile(rf"[x×*]\s*({_NUMBER})", re.IGNORECASE)
# Only a power of ten is taken for a factor in text: x10, *0.1, /100, "in 0.1 V" or "unit: 0.01 A".
_FACTOR_IN_TEXT = re.compile(
    r"(?:(?:(?<![a-z\d])x|[×*]|multipl\w+ by|乘以?)\s*(?P<times>10+|0[.,]0*1)"
    r"|(?:(?<!\S)/|(?<=[a-z%])/(?=10+$)|÷|divided? by|除以)\s*(?P<divisor>10+)"
    r"|(?:\bin|\bunits?|\bscale|单位|\()[: ]*(?P<step>0[.,]0*1))(?![.,]?\d)",
    re.IGNORECASE,
)
_SCALING_HEADING = re.compile(
    "decimal|expon|^precision|^精度$|小数|^(in|input|out|output|display)(low?|hi|high|min|max)$"
)
_ELECTRIC = re.compile(r"(?<![a-z])(mA|mV|V)(DC)?\b", re.IGNORECASE)
_SIGNAL = re.compile(r"\b[04]\s*(-|~|\.\.\.?|to)\s*20\s*mA|^[01]\s*(-|~|\.\.\.?|to)\s*(5|10)\s*V(DC)?$", re.IGNORECASE)


class Scaling(NamedTuple):
    """What some columns of a line say: its value is `raw * scale + offset`."""

    columns: tuple[str, ...]  # by our names for them
    scale: float
    offset: float | None = None


class Span(NamedTuple):
    columns: tuple[str, ...]
    low: float
    high: float


def scaling_keys(line: ListedTag, said: Conventions, is_integer: bool) -> tuple[dict[str, float], set[str]]:
    """Return the keys `scale` and `offset`, as far as the line gives them, and the columns that they come from.

    27.648 is 27648 in a German list. Unless the user has said which is meant, both readings must give the same keys.
    """
    if said.decimal:
        return _read_keys(*_ungrouped(line, said, DECIMAL_MARKS[said.decimal]), is_integer)
    texts = [said.raw_span or "", *line.cells.values(), *line.other_cells.values()]
    doubtful = [match[0] for text in texts if (match := GROUPED_NUMBER.search(text))]
    if not doubtful:
        return _read_keys(line, said, is_integer)
    readings = []
    refusals = []
    for mark in DECIMAL_MARKS.values():
        try:
            readings.append(_read_keys(*_ungrouped(line, said, mark), is_integer))
        except InputError as refusal:
            refusals.append(refusal)
    if not readings:
        raise refusals[0]
    if refusals or readings[0] != readings[1]:
        raise InputError(
            f"the mark in {' and '.join(doubtful)} may be a decimal one, or may group thousands; "
            "give --decimal point or comma"
        )
    return readings[0]


def _ungrouped(line: ListedTag, said: Conventions, mark: str) -> tuple[ListedTag, Conventions]:
    """Give the line and the conventions with their numbers as this decimal mark has them."""
    cells = {column: ungroup(cell, mark) for column, cell in line.cells.items()}
    other_cells = {heading: ungroup(cell, mark) for heading, cell in line.other_cells.items()}
    raw_span = said.raw_span and ungroup(said.raw_span, mark)
    return replace(line, cells=cells, other_cells=other_cells), replace(said, raw_span=raw_span)


def _read_keys(line: ListedTag, said: Conventions, is_integer: bool) -> tuple[dict[str, float], set[str]]:
    scalings = list(_factors(line, said, is_integer))
    scalings += _from_spans(line, said, needs_scale=is_integer and not scalings)
    scalings += _from_unit(line, needs_scale=is_integer and not scalings)
    scalings += _from_remark(line, said)
    if is_integer and not scalings:
        _check_no_scale_is_missed(line)
        _check_no_range_is_missed(line, said)
    keys = {}
    used = {column for scaling in scalings for column in scaling.columns}
    if scalings:
        keys["scale"] = _agreed(line, "scale", {scaling.columns[0]: scaling.scale for scaling in scalings})
    offsets = {scaling.columns[0]: scaling.offset for scaling in scalings if scaling.offset is not None}
    if _has(line, "offset"):
        offset = parse_number("offset", line.cells["offset"])
        offsets |= {"offset": offset} if offset or not offsets else {}  # beside a span, a 0 only fills the cell
        used.add("offset")
    if any(offsets.values()) or "offset" in offsets:
        keys["offset"] = _agreed(line, "offset", offsets)
    if not says_no(line.cells.get("negate", "")):
        if not says_yes(line.cells["negate"]):
            raise InputError(f"its {line.headings['negate']} is {line.cells['negate']!r}; write 0 or 1")
        keys = {key: -value for key, value in ({"scale": 1.0} | keys).items()}
    return {key: float(f"{value:.{DIGITS}g}") for key, value in keys.items()}, used


def parse_span(what: str, text: str) -> tuple[float, float]:
    """Read a span such as 0..27648, -50~150 or 4-20 mA."""
    match = _SPAN.fullmatch(narrow(text))
    if not match:
        raise InputError(f"{what} is {text!r}; write it like 0..100")
    return parse_number("span's start", match[1]), parse_number("span's end", match[2])


def _has(line: ListedTag, column: str) -> bool:
    return not says_nothing(line.cells.get(column, ""))


def _agreed(line: ListedTag, key: str, values: dict[str, float]) -> float:
    (column, value), *others = values.items()
    for other_column, other in others:
        if not math.isclose(value, other, rel_tol=AGREEMENT):
            one = line.headings[column]
            another = line.headings[other_column]
            raise InputError(
                f"its {key} is {value:g} by {one!r}, but {other:g} by {another!r}; leave one out with --ignore-column"
            )
    return value


def _factors(line: ListedTag, said: Conventions, is_integer: bool) -> Iterator[Scaling]:
    """Yield what each column with a single number says."""
    for column in ("scale", "gain", "divisor"):
        if _has(line, column) and squeeze(line.cells[column]) not in (*LINEAR, *SQUARE_ROOT):
            yield Scaling((column,), _factor(line, column, said))
    # A float needs no decimal point, so its decimals are only for the display.
    signs = {"exponent": 1, "decimals": -1} if is_integer else {"exponent": 1}
    for column, sign in signs.items():
        if _has(line, column) and (exponent := parse_integer(line.headings[column], line.cells[column])):
            yield Scaling((column,), _power_of_ten(sign * exponent, line.headings[column]))


def _factor(line: ListedTag, column: str, said: Conventions) -> float:
    heading = line.headings[column]
    cell = line.cells[column]
    if not _QUANTITY.fullmatch(cell) or not cell[-1].isdigit():  # --means is for words, and leaves numbers alone
        cell = said.translate(cell)
    if division := _DIVISION.fullmatch(narrow(cell)):
        return _reciprocal(parse_number(heading, division[1]), heading)
    power = _POWER.fullmatch(narrow(cell))
    number = 10.0 ** int(power[1]) if power else _number_in(heading, cell)
    effect = _effect(line, column, number, said)
    if effect == "exponent":
        return _power_of_ten(number, heading)
    return _reciprocal(number, heading) if effect == "divides" else number


def _number_in(heading: str, cell: str) -> float:
    """Read a number that may follow a times sign, or have a unit."""
    match = _TIMES.fullmatch(cell) or _QUANTITY.fullmatch(cell.replace("\u2212", "-"))
    try:
        return parse_number(heading, match[1] if match else cell)
    except InputError as error:
        raise InputError(f"{error}, or give --means '{cell}=NUMBER'") from None


def _effect(line: ListedTag, column: str, number: float, said: Conventions) -> Gain:
    """Tell what a column's numbers do. A scale multiplies, but vendors differ about a gain."""
    if column == "divisor":
        return "divides"
    if said.gain and (column == "gain" or "gain" not in line.headings):
        return said.gain
    if column == "scale" and not (number > 1 and _TIMES.fullmatch(line.cells[column])):  # x10 may be how it is stored
        return "multiplies"
    numbers = []
    for other in line.section:
        with suppress(InputError):
            numbers.append(_number_in("", other.cells.get(column, "")))
    # Nobody writes "divide by 0.1" as a rule, so a column that is mostly fractions multiplies.
    is_mostly_fractions = sum(0 < abs(each) < 1 for each in numbers) > sum(abs(each) > 1 for each in numbers)
    may_be_exponents = any(each <= 0 for each in numbers) and all(abs(each) <= MAX_EXPONENT for each in numbers)
    if is_mostly_fractions or (number == 1 and not may_be_exponents):
        return "multiplies"
    raise InputError(
        f"its {line.headings[column]} is {line.cells[column]}, which multiplies at some vendors, divides at others "
        "or is a power of ten; give --gain multiplies, divides or exponent"
    )


def _reciprocal(number: float, heading: str) -> float:
    if not number:
        raise InputError(f"its {heading} divides by 0; correct it, or give --ignore-column '{heading}'")
    return 1 / number


def _power_of_ten(exponent: float, heading: str) -> float:
    if exponent % 1 or abs(exponent) > MAX_EXPONENT:
        raise InputError(f"its {heading} is no power of ten; say what it is with --column, or give --ignore-column")
    return float(10**exponent)


def _from_unit(line: ListedTag, needs_scale: bool) -> list[Scaling]:
    """Take the scale from a unit such as 0.1V."""
    match = _QUANTITY.fullmatch(line.cells.get("eng-unit", ""))
    if not match:
        return []
    heading = line.headings["eng-unit"]
    number = parse_number(heading, match[1])
    if 0 < number < 1:
        return [Scaling(("eng-unit",), number)]
    if number > 1 and match[2] and needs_scale:
        raise InputError(
            f"its unit is {match[0]}; give --column 'scale={heading}' if the model takes {match[2]}, "
            f"or else --ignore-column '{heading}'"
        )
    return []


def _from_remark(line: ListedTag, said: Conventions) -> list[Scaling]:
    """Take the scale from text such as "Voltage x0.1", if the user has named its column."""
    match = _FACTOR_IN_TEXT.search(narrow(line.cells.get("remark", "")))
    if not match:
        return []
    number = parse_number("remark's factor", match["times"] or match["divisor"] or match["step"])
    if match["divisor"]:
        return [Scaling(("remark",), 1 / number)]
    if number < 1 or said.gain == "multiplies":
        return [Scaling(("remark",), number)]
    if said.gain != "divides":
        raise InputError(
            f"its remark has {match[0]!r}, which may be how it is stored; give --gain multiplies or divides"
        )
    return [Scaling(("remark",), 1 / number)]


def _check_no_scale_is_missed(line: ListedTag) -> None:
    """Refuse to leave an integer unscaled while an unused cell of its line hints at a scale."""
    unit = {line.headings["eng-unit"]: line.cells["eng-unit"]} if "eng-unit" in line.cells else {}
    for heading, cell in (line.other_cells | unit).items():
        if _FACTOR_IN_TEXT.search(narrow(cell)):
            remedy = f"--column 'remark={heading}'"
        elif _SCALING_HEADING.search(squeeze(heading)) and not says_no(cell) and "%" not in cell:
            remedy = f"--column 'WHAT={heading}' with one such as decimals, scale, raw-high or eng-high"
        else:
            continue
        raise InputError(
            f"its {heading!r} is {cell!r}, which seems to give a scale; give {remedy}, or --ignore-column '{heading}'"
        )


def _check_no_range_is_missed(line: ListedTag, said: Conventions) -> None:
    """Refuse to leave an integer unscaled beside a range, which may be that of its instrument or of its register."""
    is_said_to_be_unscaled = _has(line, "decimals") or _has(line, "exponent") or not _is_linear(line, said)
    if not is_said_to_be_unscaled and (span := _span(line, "range-low", "range-high", "range")):
        raise _no_raw_span(line, span, span)


def _from_spans(line: ListedTag, said: Conventions, needs_scale: bool) -> list[Scaling]:
    """Map the raw span onto the engineering span. `needs_scale` says that an integer has no other scale."""
    if not _is_linear(line, said):
        return []
    raw = _span(line, "raw-low", "raw-high", "raw-span")
    is_electric = raw is not None and any(
        _ELECTRIC.search(f"{line.cells[column]} {line.headings[column]}") for column in raw.columns
    )
    if raw is None and not needs_scale:
        return []
    has_signal = any(_SIGNAL.search(narrow(cell)) for cell in line.other_cells.values())
    engineering = _span(line, "eng-low", "eng-high", "eng-span")
    if engineering is None and (raw or has_signal or said.raw_span):  # alone, a range may not be about scaling
        engineering = _span(line, "range-low", "range-high", "range")
    if engineering is None:
        if raw and ((needs_scale and not is_electric) or "curve" in line.cells):
            raise InputError(
                "it has a raw span but no engineering span; name that with --column eng-low=HEADING and "
                f"--column eng-high=HEADING, or give {_ignoring(line, raw)}"
            )
        return []
    if raw is None or is_electric:
        if said.raw_span is None:
            raise _no_raw_span(line, engineering, raw or engineering)
        raw = Span((), *parse_span("--raw-span", said.raw_span))
    if raw.low == raw.high or engineering.low == engineering.high:
        raise InputError(f"one of its spans is empty; correct it, or give {_ignoring(line, raw, engineering)}")
    scale = (engineering.high - engineering.low) / (raw.high - raw.low)
    offset = (engineering.low * raw.high - engineering.high * raw.low) / (raw.high - raw.low)
    return [Scaling(engineering.columns + raw.columns, scale, offset)]


def _no_raw_span(line: ListedTag, engineering: Span, needless: Span) -> InputError:
    return InputError(
        f"it spans {engineering.low:g} to {engineering.high:g}, but the list does not say what the register "
        "holds at those ends; give --raw-span, such as 0..27648 or 4000..20000. "
        f"If the PLC has scaled it already, give {_ignoring(line, needless)}"
    )


def _ignoring(line: ListedTag, *spans: Span) -> str:
    return " ".join(f"--ignore-column '{line.headings[column]}'" for span in spans for column in span.columns)


def _is_linear(line: ListedTag, said: Conventions) -> bool:
    """Tell whether the line's spans apply, or its scaling is switched off. Any other curve is refused."""
    for cell in (*line.cells.values(), *line.other_cells.values()):
        if squeeze(said.translate(cell)) in SQUARE_ROOT:
            raise InputError(
                f"its scaling is {cell!r}, and the gateway can only scale linearly; list a register in which the PLC "
                f"has taken the square root or, if this is one, give --means '{cell}=linear'"
            )
    if "curve" not in line.headings:
        return squeeze(line.cells.get("scale", "")) not in ("none", "无")
    curve = said.translate(line.cells.get("curve", ""))
    if not curve and _has(line, "raw-high") and not says_no(line.cells["raw-high"]):
        heading = line.headings["curve"]
        raise InputError(f"it has a raw span, but no {heading}; fill that in, or give --ignore-column '{heading}'")
    if squeeze(curve) not in LINEAR and not says_no(curve):
        raise InputError(f"its scaling is {curve!r}; give --means '{curve}=linear' or --means '{curve}=none'")
    return squeeze(curve) in LINEAR


def _span(line: ListedTag, low: str, high: str, both: str) -> Span | None:
    """Read a span from a column for each end, or from one for both."""
    if _has(line, low) and _has(line, high):
        ends = [_number_in(line.headings[column], line.cells[column]) for column in (low, high)]
        return Span((low, high), *ends) if any(ends) else None  # two zeros only fill the cells
    for column, missing in ((low, high), (high, low)):
        if _has(line, column):
            heading = line.headings[column]
            raise InputError(
                f"its span has one end, {heading!r}; give --column {missing}=HEADING or --ignore-column '{heading}'"
            )
    if not _has(line, both):
        return None
    try:
        return Span((both,), *parse_span(f"its {line.headings[both]}", line.cells[both]))
    except InputError as error:
        raise InputError(f"{error}, or give --ignore-column '{line.headings[both]}'") from None

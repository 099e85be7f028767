"""Cells are read as numbers here, with one decimal mark for a whole file."""

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.errors import InputError

_GROUP_SPACES = r"[ '’\u00a0\u202f]"  # what may stand between thousands, other than a point or a comma
NUMBER = rf"^([-+−] *)?(\d+({_GROUP_SPACES}\d{{3}})*([.,]\d*)*|[.,]\d+)([eE][-+]?\d+)?$"
LEDGER_NEGATIVE = r"^(?:\((\d[\d.,]*)\)|(\d[\d.,]*)-)$"  # A spreadsheet may write -2.5 as (2.5) or as 2.5-.
# A unit starts with no digit or mark, and its only digits are powers. So "10FT01" is a name, and not 10 of anything.
# Only a short symbol may follow a space or an inch mark, as in "deg C". So '6" valve' and "3rd shift" are words.
_FIRST_SYMBOL = r"""(?:[^\d\s.,:+\-_#'/*("][^\d\s]{0,9}|"[^\d\s]{0,3})"""
_UNIT = rf"{_FIRST_SYMBOL}(?: [^\d\s]{{1,3}}){{0,2}}[23]?(?: ?/\D{{1,6}}[23]?)?"
_QUANTITY = rf"^(?P<number>[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?)\s*(?P<unit>{_UNIT})$"

SWITCH_WORDS = {
    "true": 1.0,
    "false": 0.0,
    "on": 1.0,
    "off": 0.0,
    "running": 1.0,
    "stopped": 0.0,
    "open": 1.0,
    "closed": 0.0,
}


def uses_decimal_comma(cells: pl.Series, separator: str | None) -> bool | None:
    """Whether the decimal mark is a comma, judged by the numbers whose mark cannot be a thousands separator.

    Give None if no number has a mark. Raise an `InputError` if the numbers could well be read either way.
    """
    numbers = _tidied(cells).drop_nulls()
    if separator is None:  # stored numbers are spelled with a point, and say nothing of those stored as text
        numbers = _containing(numbers, ",")
    numbers = numbers.filter(numbers.str.contains(r"\d[.,]|[.,]\d")).str.replace(_QUANTITY, "${number}")
    numbers = numbers.filter(numbers.str.contains(NUMBER))
    with_comma = _containing(numbers, ",")
    with_point = _containing(numbers, ".")
    decimal_commas = (~with_comma.str.contains(_grouped_by(","))).sum()
    decimal_points = (~with_point.str.contains(_grouped_by("."))).sum()
    if decimal_commas or decimal_points:
        return decimal_commas > decimal_points
    # "1,234" is always in doubt. "1.234" is so only between semicolons, which often go with decimal commas.
    doubtful = with_comma if len(with_comma) or separator != ";" else with_point
    if len(doubtful):
        raise InputError(f"{doubtful[0]!r} may be about one or about a thousand; give --decimal point or comma")
    return False if len(with_point) else None


def is_grouped_by_points(cells: pl.Series) -> bool:
    """Whether some cells have points, and all of those points stand where thousands separators would."""
    with_point = _containing(cells, ".")
    return bool(len(with_point) and with_point.str.contains(_grouped_by(".")).all())


def parse_numbers(cells: pl.Series, *, decimal_comma: bool) -> Floats:
    """Give (cells,) numbers, with NaN for anything that is not one, such as a historian's "I/O Timeout"."""
    if decimal_comma:
        numbers = np.full(len(cells), np.nan)
    else:  # a plain cast reads nearly every cell, and is much the quicker way
        numbers = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    unread = np.flatnonzero(np.isnan(numbers) & cells.is_not_null().to_numpy())
    numbers[unread] = _parse_any_spelling(cells.gather(unread), decimal_comma=decimal_comma)
    return numbers


def parse_quantities(cells: pl.Series, *, decimal_comma: bool) -> tuple[Floats, pl.Series]:
    """Give the (cells,) numbers and units of cells such as "506.2 t/h", with NaN and null for any other cell."""
    parts = _tidied(cells).str.extract_groups(_QUANTITY).struct
    numbers = parse_numbers(parts.field("number"), decimal_comma=decimal_comma)
    return numbers, parts.field("unit").set(pl.Series(np.isnan(numbers)), None)


def _parse_any_spelling(cells: pl.Series, *, decimal_comma: bool) -> Floats:
    """Read numbers that may have thousands separators or wide characters, and the words for a switch's state."""
    decimal_mark = "," if decimal_comma else "."
    thousands_mark = "." if decimal_comma else ","
    text = pl.lit(_tidied(cells))
    ungrouped = (
        pl.when(text.str.contains(_grouped_by(thousands_mark)))
        .then(text.str.replace_all(thousands_mark, "", literal=True))
        .when(text.str.contains(NUMBER))
        .then(text.str.replace_all(_GROUP_SPACES, ""))
    )
    number = ungrouped.str.replace(decimal_mark, ".", literal=True).cast(pl.Float64, strict=False)
    switch = text.str.to_lowercase().replace_strict(SWITCH_WORDS, default=None, return_dtype=pl.Float64)
    return pl.select(pl.coalesce(number, switch)).to_series().to_numpy()


def _grouped_by(mark: str) -> str:
    """Give the pattern of a number whose thousands are separated by `mark`."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}\d]\d*)?$"


def _containing(cells: pl.Series, mark: str) -> pl.Series:
    return cells.filter(cells.str.contains(mark, literal=True))


def _tidied(cells: pl.Series) -> pl.Series:
    """Give the cells without padding or quotes, with plain characters for wide ones, and with any minus sign first."""
    plain = cells.str.normalize("NFKC").str.strip_chars(" \t\"'=").str.replace("−", "-", literal=True)
    return plain.str.replace(r"^([-+]) +", "${1}").str.replace(LEDGER_NEGATIVE, "-${1}${2}")

"""Cells to numbers, with one decimal mark for a whole file."""

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense.errors import InputError

_SPACES = r"[ '’\u00a0\u202f]"
NUMBER = rf"^[-+−]?(\d+({_SPACES}\d{{3}})*([.,]\d*)*|[.,]\d+)([eE][-+]?\d+)?$"


def _grouped(mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}\d]\d*)?$"


def uses_decimal_comma(cells: pl.Series, separator: str | None) -> bool | None:
    """Judge by the numbers whose mark cannot be a thousands separator. None where no cell shows it."""
    numbers = _tidied(cells).drop_nulls()
    if separator is None:  # stored numbers are spelled with a point, and say nothing of those stored as text
        numbers = numbers.filter(numbers.str.contains(",", literal=True))
    numbers = numbers.filter(numbers.str.contains(NUMBER))
    marked = {mark: numbers.filter(numbers.str.contains(mark, literal=True)) for mark in ",."}
    commas, points = ((~marked[mark].str.contains(_grouped(mark))).sum() for mark in ",.")
    if commas or points:
        return commas > points
    doubtful = marked[","] if len(marked[","]) or separator != ";" else marked["."]
    if len(doubtful):
        raise InputError(f"{doubtful[0]!r} may be about one or about a thousand; give --decimal point or comma")
    return False if len(marked["."]) else None


def is_grouped_by_points(cells: pl.Series) -> bool:
    pointed = cells.filter(cells.str.contains(".", literal=True))
    return bool(len(pointed) and pointed.str.contains(_grouped(".")).all())


def parse_numbers(cells: pl.Series, decimal_comma: bool) -> Floats:
    """NaN for anything that is not a number, such as a historian's "I/O Timeout"."""
    numbers = np.full(len(cells), np.nan)
    if not decimal_comma:  # nearly every cell, and much the quicker way
        numbers = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    left = np.flatnonzero(np.isnan(numbers) & cells.is_not_null().to_numpy())
    numbers[left] = _parse_spelled(cells.gather(left), decimal_comma)
    return numbers


def _parse_spelled(cells: pl.Series, decimal_comma: bool) -> Floats:
    decimal, thousands = ",." if decimal_comma else ".,"
    text = pl.lit(_tidied(cells))
    plain = (
        pl.when(text.str.contains(_grouped(thousands)))
        .then(text.str.replace_all(thousands, "", literal=True))
        .when(text.str.contains(NUMBER))
        .then(text.str.replace_all(_SPACES, ""))
    )
    switch = text.str.to_lowercase().replace_strict(_SWITCH_WORDS, default=None, return_dtype=pl.Float64)
    number = plain.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)
    return pl.select(pl.coalesce(number, switch)).to_series().to_numpy()


_SWITCH_WORDS = {
    "true": 1.0,
    "false": 0.0,
    "on": 1.0,
    "off": 0.0,
    "running": 1.0,
    "stopped": 0.0,
    "open": 1.0,
    "closed": 0.0,
}


def _tidied(cells: pl.Series) -> pl.Series:
    return cells.str.normalize("NFKC").str.strip_chars(' \t"').str.replace("−", "-", literal=True)

"""Aligned columns for a terminal. They need only the base install."""

from collections.abc import Sequence
from unicodedata import east_asian_width

Cell = str | int | float | None

FORMULA_STARTS = ("=", "+", "-", "@")  # a spreadsheet runs a cell that starts with one of these


def format_table(heads: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    """Lay out the heads and rows as left-aligned columns, two spaces apart."""
    lines = [[format_cell(cell) for cell in row] for row in (heads, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    return "\n".join(_align(line, widths) for line in lines)


def format_cell(cell: Cell) -> str:
    """Write a float with four significant digits, and None as a dash.

    Control characters in a name are spelled out, so that the terminal never obeys them.
    """
    if cell is None:
        return "-"
    if isinstance(cell, float):
        # From five to nine digits, a plain number is easier to read than one with an exponent.
        return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e9 else f"{cell:.4g}"
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(cell))


def as_cell_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula. Our reader takes the apostrophe off again."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def _align(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = [cell + " " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True)]
    return "  ".join(padded).rstrip()


def _width(text: str) -> int:
    """Count the terminal's columns. A wide character, such as a Chinese one, takes two."""
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)

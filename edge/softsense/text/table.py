"""Aligned columns for a terminal, on the base install."""

from collections.abc import Sequence
from unicodedata import east_asian_width

Cell = str | int | float | None

FORMULA_STARTS = ("=", "+", "-", "@")


def format_table(heads: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    lines = [[format_cell(cell) for cell in row] for row in (heads, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        for line in lines
    )


def format_cell(cell: Cell) -> str:
    """Four significant digits for a number. Control characters in a name are spelled out, never obeyed."""
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e9 else f"{cell:.4g}"
    return "-" if cell is None else "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell))


def as_cell_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula. Reading takes the apostrophe off again."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)

"""Numbers as other programs send them, which may be as text."""

import math
import re

# A comma may be a decimal sign or may group thousands, so text with one is not guessed at.
_DECIMAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def as_number(value: object) -> float:
    """Return a finite number, a truth value or a decimal number in text as a float, and anything else as NaN."""
    if isinstance(value, str):
        decimal = _DECIMAL.fullmatch(value.strip())
        value = float(decimal[0]) if decimal else None
    try:
        return float(value) if isinstance(value, int | float) and math.isfinite(value) else math.nan
    except OverflowError:  # an integer that no float can hold
        return math.nan

"""A historian's quality column, in any vendor's terms, to good or not."""

import polars as pl

from softsense.arrays import Bools
from softsense.errors import InputError

_GOOD_WORDS = r"^(good|ok|valid|normal|true|yes|gut|好|良好|正常|有效)"
OPC_GOOD = range(192, 224)
MIN_COMMONEST = 0.6


def is_quality_words(cells: pl.Series) -> bool:
    words = cells.drop_nulls().head(10_000).str.to_lowercase()
    rated = words.filter(words != "").str.contains(r"^(good|bad|uncertain|suspect|questionable)")
    return bool(len(rated) and 2 * rated.sum() > len(rated))


def is_good(cells: pl.Series, column_name: str) -> Bools:
    """A blank is good: some exports mark only what is wrong."""
    words, name = cells.str.to_lowercase(), column_name.lower()
    codes = (
        words.str.strip_prefix("0x")
        .str.to_integer(base=16, strict=False)
        .zip_with(words.str.starts_with("0x"), cells.cast(pl.Float64, strict=False))
    )
    present = set(codes.drop_nulls().unique())
    if "valid" in name and present <= {0, 1, 2, 3}:
        good_codes = {1.0}
    elif "confidence" in name:
        good_codes = {100.0}
    elif any(not 0 <= code < 2**30 for code in present):  # OPC UA's severity bits, or PI's negative errors
        good_codes = {code for code in present if 0 <= code < 2**30}
    elif present & set(OPC_GOOD):
        good_codes = set(map(float, OPC_GOOD))
    else:  # 0 as a status, 100 as a percentage, 1 as a flag: in any of them, most samples are good
        good_codes = set(codes.drop_nulls().mode().head(1))
        if present and codes.is_in(list(good_codes)).sum() < MIN_COMMONEST * codes.count():
            raise InputError(
                f"which of the codes {sorted(present)[:8]} under {column_name!r} are good is unclear; write Good or Bad"
            )
    good = words.str.contains(_GOOD_WORDS) | (words == "") | codes.is_in(list(good_codes)).fill_null(False)
    found: Bools = good.fill_null(True).to_numpy()
    return found

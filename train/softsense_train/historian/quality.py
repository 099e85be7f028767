"""A historian's quality column, in any vendor's terms, to good or not."""

import polars as pl

from softsense.arrays import Bools

_GOOD_WORDS = r"^(good|ok|valid|normal|true|yes|gut|好|良好|正常|有效)"
OPC_GOOD = range(192, 224)


def is_good(cells: pl.Series, column_name: str) -> Bools:
    """A blank is good: some exports mark only what is wrong."""
    words, codes = cells.str.to_lowercase(), cells.cast(pl.Float64, strict=False)
    present = set(codes.drop_nulls().unique())
    if "valid" in column_name.lower() and present <= {0, 1, 2, 3}:
        good_codes = {1.0}
    elif present & set(OPC_GOOD):
        good_codes = set(map(float, OPC_GOOD))
    else:  # 0 in PI and OPC UA, 100 as a percentage, 1 as a flag: in any of them, most samples are good
        good_codes = set(codes.drop_nulls().mode().sort().head(1))
    good = words.str.contains(_GOOD_WORDS) | (words == "") | codes.is_in(list(good_codes)).fill_null(False)
    found: Bools = good.fill_null(True).to_numpy()
    return found

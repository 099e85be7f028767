"""A historian's quality column, in any vendor's words or codes, is read here as good or not good."""

import polars as pl

from softsense.arrays import Bools
from softsense.errors import InputError

GOOD_WORDS = r"^(good|ok|valid|normal|true|yes|gut|好|良好|正常|有效)"
RATING_WORDS = r"^(good|bad|uncertain|suspect|questionable)"  # only a quality column is full of these
WORD_SAMPLE_CELLS = 10_000  # a column is judged by its start, so that a long one costs no more

OPC_GOOD_CODES = range(192, 224)  # classic OPC's "good", with its substatus and limit bits
VALIDITY_CODES = {0, 1, 2, 3}  # under a heading such as "Validity", 1 is the good one of these
MIN_SEVERE_CODE = 2**30  # OPC UA sets one of the top two bits for "uncertain" and "bad"
MIN_COMMONEST_SHARE = 0.6  # an unknown code is taken to mean good only if it has a clear majority
MAX_CODES_LISTED = 8  # keeps the message short


def is_quality_words(cells: pl.Series) -> bool:
    """Whether most of the cells that are not blank are words such as "Good" and "Bad"."""
    words = cells.drop_nulls().head(WORD_SAMPLE_CELLS).str.to_lowercase()
    is_rating = words.filter(words != "").str.contains(RATING_WORDS)
    return bool(len(is_rating) and 2 * is_rating.sum() > len(is_rating))


def is_good(cells: pl.Series, column_name: str) -> Bools:
    """Whether each cell of a quality column says good. A blank does, as some exports mark only what is wrong."""
    words = cells.str.to_lowercase()
    hexadecimal = words.str.strip_prefix("0x").str.to_integer(base=16, strict=False)
    codes = hexadecimal.zip_with(words.str.starts_with("0x"), cells.cast(pl.Float64, strict=False))
    has_good_code = codes.is_in(list(_good_codes(codes, column_name))).fill_null(value=False)
    says_good = words.str.contains(GOOD_WORDS) | (words == "") | has_good_code
    good: Bools = says_good.fill_null(value=True).to_numpy()
    return good


def _good_codes(codes: pl.Series, column_name: str) -> set[float]:
    """Work out which codes mean good, from the column's heading and from the codes that occur in it."""
    present = set(codes.drop_nulls().unique())
    if "valid" in column_name.lower() and present <= VALIDITY_CODES:
        return {1.0}
    if "confidence" in column_name.lower():
        return {100.0}
    not_severe = {code for code in present if 0 <= code < MIN_SEVERE_CODE}
    if len(not_severe) < len(present):  # some have OPC UA's severity bits, or are PI's negative errors
        return not_severe
    if present & set(OPC_GOOD_CODES):
        return set(map(float, OPC_GOOD_CODES))
    # Good may be 0 as a status, 100 as a percentage or 1 as a flag. In any of them, most samples are good.
    commonest = set(codes.drop_nulls().mode().head(1))
    if present and codes.is_in(list(commonest)).sum() < MIN_COMMONEST_SHARE * codes.count():
        listed = sorted(present)[:MAX_CODES_LISTED]
        raise InputError(f"which of the codes {listed} under {column_name!r} are good is unclear; write Good or Bad")
    return commonest

"""The words and numbers in the cells of an I/O list, as people write them."""

import re
import unicodedata

from softsense.errors import InputError

_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # is 1,000 one, or a thousand?
# A number whose mark may be a decimal one, or may group thousands. Its characters may be full-width ones.
GROUPED_NUMBER = re.compile(
    r"(?<!\d)(?<!\d[.,\uff0e\uff0c])[1-9\uff11-\uff19]\d{0,2}([.,\uff0e\uff0c])\d{3}(?:\1\d{3})*(?!\d|[eE][-+]?\d)"
)
_NOTHING = re.compile(
    r"[-/]*|n[/.]?a\.?|none|无", re.IGNORECASE
)  # not "?" or #N/A, which say that something is missing
_NO = ("0", "no", "n", "false", "off", "否")
_YES = ("1", "yes", "y", "true", "on", "是")


def squeeze(text: str) -> str:
    """Reduce text to its lower-case letters and digits, so that "Tag_No." becomes "tagno"."""
    return re.sub(r"[\W_]+", "", narrow(text).casefold())


def narrow(text: str) -> str:
    """Replace full-width characters and typographic dashes with the ordinary ones."""
    return re.sub("[\u2212\u2013\u2014]", "-", unicodedata.normalize("NFKC", text))


def says_nothing(cell: str) -> bool:
    """Tell whether a cell is only filled, as with a dash or N/A."""
    return bool(_NOTHING.fullmatch(narrow(cell)))


def says_no(cell: str) -> bool:
    return says_nothing(cell) or squeeze(cell) in _NO


def says_yes(cell: str) -> bool:
    return squeeze(cell) in _YES


def ungroup(text: str, decimal_mark: str) -> str:
    """Rewrite each `GROUPED_NUMBER` in the text as `parse_number` reads it. `decimal_mark` is "." or ","."""

    def plain(number: re.Match[str]) -> str:
        return number[0].replace(number[1], "." if narrow(number[1]) == decimal_mark else "")

    return GROUPED_NUMBER.sub(plain, text)


def parse_integer(column: str, cell: str) -> int:
    match = re.fullmatch(r"([-+]?\d{1,9})([.,]0{1,2}|\.0+)?", narrow(cell))
    if not match:
        raise InputError(f"the {column} is {cell!r}; write a whole number")
    return int(match[1])


def parse_number(column: str, cell: str) -> float:
    """Read a number that may have a decimal comma, or a typographic minus sign."""
    text = narrow(cell)
    try:
        if not _AMBIGUOUS_COMMA.fullmatch(text) and not re.search("[²³]", cell):  # 10² is not 102
            return float(text.replace(",", "."))
    except ValueError:
        pass
    raise InputError(f"the {column} is {cell!r}; write a plain number, such as 0.1 or 1000")

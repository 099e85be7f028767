"""S7 addresses as engineers write them, in English or German."""

import re
from typing import NamedTuple

from softsense.errors import InputError

LAST_BYTE = 65_535
LAST_BLOCK = 65_535
BITS_PER_BYTE = 8

_ADDRESS = re.compile(
    r"%?(?:DB(?P<block>\d{1,9})\.DB|(?P<area>[MIEQA]))(?P<width>[XBWD]?) *(?P<byte>\d{1,9})(?:\.(?P<bit>\d))?",
    re.IGNORECASE | re.ASCII,
)
_PERIPHERAL = re.compile(r"%?P[IEQA][BWD] *\d+|%?[IEQA][BWD] *\d+:P", re.IGNORECASE)
_ENGLISH_AREAS = {"M": "M", "I": "I", "E": "I", "Q": "Q", "A": "Q"}
_SIZES = {"X": 1, "B": 1, "W": 2, "D": 4}


class S7Address(NamedTuple):
    area: str  # DB, M, I or Q
    block: int  # the number of a data block, and zero in the other areas
    byte: int
    size: int  # in bytes
    bit: int | None


def looks_like_s7(text: str) -> bool:
    """Tell whether the text is written like an S7 address, even if it is not one that can be read."""
    return bool(_ADDRESS.fullmatch(text) or _PERIPHERAL.fullmatch(text))


def parse_address(text: str) -> S7Address:
    """Read an address such as DB10.DBD0, DB10.DBX0.3, %MW20, I0.1 or EW64, or raise `InputError`."""
    if _PERIPHERAL.fullmatch(text):
        raise InputError(
            f"{text} is read straight from a card, which only the PLC's program can do. If the card is in the process "
            "image, give that address, such as IW64; if not, have the program copy the value to a data block"
        )
    match = _ADDRESS.fullmatch(text)
    if not match:
        raise InputError(f"the address is {text!r}; write it like DB10.DBD0, DB10.DBX0.3, MW20, IW64 or I0.1")
    width = match["width"].upper() or "X"
    bit = int(match["bit"]) if match["bit"] else None
    if (width == "X") != (bit is not None) or (bit or 0) >= BITS_PER_BYTE:
        raise InputError(
            f"the address is {text!r}; a bit is a byte and a number from 0 to 7, as in DB10.DBX0.3 or M4.7"
        )
    if match["block"] and not 1 <= int(match["block"]) <= LAST_BLOCK:
        raise InputError(f"the address is {text!r}; data blocks are numbered from 1 to {LAST_BLOCK}")
    if int(match["byte"]) > LAST_BYTE:
        raise InputError(f"the address is {text!r}; the last byte is {LAST_BYTE}")
    return S7Address(
        area="DB" if match["block"] else _ENGLISH_AREAS[match["area"].upper()],
        block=int(match["block"] or 0),
        byte=int(match["byte"]),
        size=_SIZES[width],
        bit=bit,
    )

"""Finds a tag's number, and what is said of its quality, in a JSON message."""

import math
import re
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import msgspec

from softsense.settings.limits import MAX_MESSAGE_BYTES

ABSENT: Final = object()  # A message may hold only the fields that have changed.
QualityCode = bool | int | str

# Keys are compared in lower case. These always hold a quality.
QUALITY_KEYS = ("quality", "qual", "qualitycode", "quality_code", "statuscode", "status_code")
# These may hold something else, such as a flow. A number there is a quality only beside one of `VALUE_KEYS`.
LOOSE_QUALITY_KEYS = ("q", "qc", "status", "valid", "good")
VALUE_KEYS = ("v", "val", "value")
UA_STATUS_KEYS = ("statuscode", "status_code", "status")  # These count as OPC UA does, where 0 is good.
NAME_KEYS = ("id", "name", "tag")  # An element of an array can be picked by one of these.

GOOD_WORDS = ("good", "ok", "true", "valid")
BAD_WORDS = ("bad", "uncertain", "questionable", "stale", "invalid", "false", "error", "fault", "fail")
CLASSIC_GOOD_CODES = range(192, 256)  # in classic OPC, with any substatus and limit
UA_GOOD_CODES = range(2**30)  # The top two bits are the severity.
HTTP_OK = 200  # Some publishers pass on the status of a web request.

_NUMBER = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
MAX_NUMBER_CHARACTERS = 100  # Longer text is no number, and would make that pattern slow.


class Found(NamedTuple):
    item: object  # `ABSENT` if the path leads nowhere
    steps: list[tuple[dict[str, Any], str]]  # each object on the way, and the key taken or missed there


class Reading(NamedTuple):
    """What one message says of one tag. None stands for what it does not say."""

    number: float | None  # NaN if something else is in the number's place
    is_good: bool | None


def decode(content: bytes) -> object:
    """Give a message as JSON, or else as text. An oversized one is not parsed, and gives None."""
    if len(content) > MAX_MESSAGE_BYTES:
        return None
    try:
        return msgspec.json.decode(content)
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return content.decode(errors="replace")


def read_field(
    message: object, field: str, quality_field: str | bool = True, good_quality: Sequence[QualityCode] = ()
) -> Reading:
    """Read the number at the dotted path `field`. An empty path means the message itself.

    `quality_field` is a key beside the number or a path from the top. True stands for the usual keys, False for none.
    """
    if field and not isinstance(message, dict | list):
        return Reading(math.nan, is_good=None)
    found = _find(message, field)
    number = None if found.item is ABSENT else _as_number(found.item)
    if isinstance(quality_field, str):
        verdicts = [_named_verdict(message, found, quality_field, good_quality)]
    elif quality_field:
        verdicts = _usual_verdicts(found, good_quality)
    else:
        verdicts = []
    given = [verdict for verdict in verdicts if verdict is not None]
    return Reading(number, is_good=all(given) if given else None)


def _find(item: object, path: str) -> Found:
    """Follow a dotted path. A key may hold dots itself, and the longest key that fits is taken."""
    steps = []
    parts = path.split(".") if path else []
    while parts:
        children = _children(item, first_part=parts[0])
        length = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in children), 0)
        key = ".".join(parts[:length] or parts)
        if isinstance(item, dict):
            steps.append((item, key))
        if not length:
            return Found(ABSENT, steps)
        item = children[key]
        parts = parts[length:]
    return Found(item, steps)


def _children(item: object, first_part: str) -> dict[str, Any]:
    """Give an object's members, or an array's elements by their place or by their names."""
    if isinstance(item, dict):
        return item
    if not isinstance(item, list):
        return {}
    if first_part.isdecimal():
        return {str(place): element for place, element in enumerate(item)}
    objects = [element for element in item if isinstance(element, dict)]
    return {element[key]: element for element in objects for key in NAME_KEYS if isinstance(element.get(key), str)}


def _as_number(item: object) -> float:
    if isinstance(item, str):
        if len(item) > MAX_NUMBER_CHARACTERS or not _NUMBER.fullmatch(item):
            return math.nan
    elif not isinstance(item, int | float):
        return math.nan
    try:
        number = float(item)
    except OverflowError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _named_verdict(message: object, found: Found, path: str, good_quality: Sequence[QualityCode]) -> bool | None:
    nearest = [found.steps[-1][0]] if found.steps else []
    for start in [*nearest, message]:
        code = _find(start, path).item
        if code is not ABSENT:
            return _is_good(path.rpartition(".")[2].lower(), code, good_quality)
    return None


def _usual_verdicts(found: Found, good_quality: Sequence[QualityCode]) -> list[bool | None]:
    """Judge the usual keys in each object on the way to the number."""
    verdicts: list[bool | None] = []
    for holder, taken in found.steps:
        beside_value = taken.lower() in VALUE_KEYS
        qualities = {key: code for key, code in holder.items() if key != taken and _is_quality_key(key.lower())}
        if found.item is ABSENT and not beside_value and len(qualities) < len(holder):
            continue  # This message is about other tags, and so is its quality.
        for key, code in qualities.items():
            if key.lower() in QUALITY_KEYS or _looks_like_quality(code, beside_value=beside_value):
                verdicts.append(_is_good(key.lower(), code, good_quality))
    return verdicts


def _is_quality_key(key: str) -> bool:
    return key in QUALITY_KEYS or key in LOOSE_QUALITY_KEYS


def _looks_like_quality(code: object, *, beside_value: bool) -> bool:
    if isinstance(code, bool):
        return beside_value
    if isinstance(code, str) and code.lower().startswith(GOOD_WORDS + BAD_WORDS):
        return True
    return beside_value and _as_number(code).is_integer()


def _is_good(key: str, code: object, good_quality: Sequence[QualityCode]) -> bool:
    """Any code that is not known to be good is not."""
    if isinstance(code, dict):  # OPC UA's JSON gives a status as its code and its symbol.
        members = {name.lower(): member for name, member in code.items()}
        code = members.get("symbol", members.get("code", None if code else 0))
    if good_quality:
        return str(code).lower() in (str(good).lower() for good in good_quality)
    if isinstance(code, bool):
        return code
    number = _as_number(code)
    if not number.is_integer():
        return isinstance(code, str) and code.lower().startswith(GOOD_WORDS)
    if key in UA_STATUS_KEYS:
        has_subcode = int(number) >= 2**16  # A smaller number, but for 0, is some other system's error.
        return number in (0, CLASSIC_GOOD_CODES.start, HTTP_OK) or (has_subcode and int(number) in UA_GOOD_CODES)
    return int(number) in CLASSIC_GOOD_CODES or (number == 1 and key in ("valid", "good"))

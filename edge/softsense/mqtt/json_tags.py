"""Finds a tag's number, and what is said of its quality, in a JSON message."""

import math
import re
from collections.abc import Sequence
from typing import Any, Final, Literal, NamedTuple

import msgspec

from softsense.settings.limits import MAX_MESSAGE_BYTES
from softsense.text.numbers import as_number

ABSENT: Final = object()  # A message may hold only the fields that have changed.
QualityCode = bool | int | str
# "overridden" and "at_limit" are good qualities whose value may not be what the instrument measures.
Verdict = Literal["bad", "overridden", "at_limit", "good"]
WORST_FIRST: tuple[Verdict, ...] = ("bad", "overridden", "at_limit", "good")

# Keys are compared in lower case. These always hold a quality.
QUALITY_KEYS = ("quality", "qual", "qualitycode", "quality_code", "statuscode", "status_code")
# These may hold something else, such as a flow. A number there is a quality only beside one of `VALUE_KEYS`.
LOOSE_QUALITY_KEYS = ("q", "qc", "status", "valid", "good")
TRUTH_KEYS = ("valid", "good")  # These answer a question, with true or 1.
VALUE_KEYS = ("v", "val", "value")
UA_STATUS_KEYS = ("statuscode", "status_code", "status")  # These count as OPC UA does, where 0 is good.
NAME_KEYS = ("id", "name", "tag")  # An element of an array can be picked by one of these.

GOOD_WORDS = ("good", "ok", "true", "yes", "valid")
BAD_WORDS = ("bad", "uncertain", "questionable", "stale", "invalid", "false", "error", "fault", "fail")
LINK_DOWN_WORDS = ("offline", "disconnected", "timeout")
CLASSIC_GOOD_CODES = range(192, 256)  # in classic OPC, with any substatus and limit
UA_GOOD_CODES = range(2**30)  # The top two bits are the severity.
OVERRIDE_WORDS = ("override", "overridden", "edited", "forced")
LIMIT_WORDS = ("clamped", "limit")
_NO_LIMIT = re.compile(r"(not?|un)[ _-]?limit|limit[ _:=-]*(none|ok)", re.IGNORECASE)
CLASSIC_OVERRIDE_CODES = range(216, 220)  # Good, Local Override, with any limit
CLASSIC_LIMIT_CODES = range(193, 196)  # Good, and at the low limit, at the high limit or constant
UA_OVERRIDE_SUBCODES = (0x96, 0xDC, 0x116, 0x117, 0x118)  # GoodLocalOverride, and the four kinds of GoodEdited
UA_CLAMPED_SUBCODE = 0x30
UA_LIMIT_BITS = 0x300
HTTP_OK = 200  # Some publishers pass on the status of a web request.


class Found(NamedTuple):
    item: object  # `ABSENT` if the path leads nowhere
    steps: list[tuple[dict[str, Any], str]]  # each object on the way, and the key taken or missed there


class Reading(NamedTuple):
    """What one message says of one tag. None stands for what it does not say."""

    number: float | None  # NaN if something else is in the number's place
    verdict: Verdict | None


class JsonMessage:
    """A decoded message. It may hold thousands of tags, so each of its arrays and objects is searched only once."""

    def __init__(self, root: object) -> None:
        self.root = root
        # These go by the `id` of an array or object, which lives as long as `root` does.
        self._elements: dict[tuple[int, bool], dict[str, Any]] = {}
        self._qualities: dict[int, dict[str, Any]] = {}

    def children(self, item: object, *, by_place: bool) -> dict[str, Any]:
        """Give an object's members, or an array's elements by their place or by their names."""
        if isinstance(item, dict):
            return item
        if not isinstance(item, list):
            return {}
        key = (id(item), by_place)
        if key not in self._elements:
            self._elements[key] = _by_place(item) if by_place else _by_name(item)
        return self._elements[key]

    def qualities(self, holder: dict[str, Any]) -> dict[str, Any]:
        """Give the members of an object whose keys are usual for a quality."""
        if id(holder) not in self._qualities:
            self._qualities[id(holder)] = {key: code for key, code in holder.items() if _is_quality_key(key.lower())}
        return self._qualities[id(holder)]


def decode(content: bytes) -> JsonMessage:
    """Read a message as JSON, or else as text. An oversized one is not parsed, and holds None."""
    if len(content) > MAX_MESSAGE_BYTES:
        return JsonMessage(None)
    try:
        return JsonMessage(msgspec.json.decode(content))
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return JsonMessage(content.decode(errors="replace"))


def read_field(
    message: JsonMessage, field: str, quality_field: str | bool = True, good_quality: Sequence[QualityCode] = ()
) -> Reading:
    """Read the number at the dotted path `field`. An empty path means the message itself.

    `quality_field` is a key beside the number or a path from the top. True stands for the usual keys, False for none.
    """
    if field and not isinstance(message.root, dict | list):
        return Reading(math.nan, verdict=None)
    found = _find(message, message.root, field)
    number = None if found.item is ABSENT else as_number(found.item)
    if isinstance(quality_field, str):
        verdicts = [_named_verdict(message, found, quality_field, good_quality)]
    elif quality_field:
        verdicts = _usual_verdicts(message, found, good_quality)
    else:
        verdicts = []
    given = [verdict for verdict in verdicts if verdict is not None]
    return Reading(number, verdict=min(given, key=WORST_FIRST.index, default=None))


def _find(message: JsonMessage, item: object, path: str) -> Found:
    """Follow a dotted path from `item`. A key may hold dots itself, and the longest key that fits is taken."""
    steps = []
    parts = path.split(".") if path else []
    while parts:
        children = message.children(item, by_place=parts[0].isdecimal())
        length = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in children), 0)
        key = ".".join(parts[:length] or parts)
        if isinstance(item, dict):
            steps.append((item, key))
        if not length:
            return Found(ABSENT, steps)
        item = children[key]
        parts = parts[length:]
    return Found(item, steps)


def _by_place(array: list[Any]) -> dict[str, Any]:
    return {str(place): element for place, element in enumerate(array)}


def _by_name(array: list[Any]) -> dict[str, Any]:
    objects = [element for element in array if isinstance(element, dict)]
    return {element[key]: element for element in objects for key in NAME_KEYS if isinstance(element.get(key), str)}


def _named_verdict(
    message: JsonMessage, found: Found, path: str, good_quality: Sequence[QualityCode]
) -> Verdict | None:
    nearest = [found.steps[-1][0]] if found.steps else []
    for start in [*nearest, message.root]:
        code = _find(message, start, path).item
        if code is not ABSENT:
            return _verdict(path.rpartition(".")[2].lower(), code, good_quality)
    return None


def _usual_verdicts(message: JsonMessage, found: Found, good_quality: Sequence[QualityCode]) -> list[Verdict | None]:
    """Judge the usual keys in each object on the way to the number."""
    verdicts: list[Verdict | None] = []
    for holder, taken in found.steps:
        beside_value = taken.lower() in VALUE_KEYS
        qualities = {key: code for key, code in message.qualities(holder).items() if key != taken}
        if found.item is ABSENT and not beside_value and len(qualities) < len(holder):
            continue  # This message is about other tags, and so is its quality.
        for key, code in qualities.items():
            is_judged = key.lower() in QUALITY_KEYS or (beside_value and bool(good_quality))
            if is_judged or _looks_like_quality(key.lower(), code, beside_value=beside_value):
                verdicts.append(_verdict(key.lower(), code, good_quality))
    return verdicts


def _is_quality_key(key: str) -> bool:
    return key in QUALITY_KEYS or key in LOOSE_QUALITY_KEYS


def _plain_code(code: object) -> object:
    """OPC UA's JSON gives a status as an object with its code and its symbol, and leaves out a code of 0."""
    if not isinstance(code, dict):
        return code
    members = {name.lower(): member for name, member in code.items()}
    return members.get("symbol", members.get("code", None if code else 0))


def _looks_like_quality(key: str, code: object, *, beside_value: bool) -> bool:
    code = _plain_code(code)
    if isinstance(code, bool):
        return beside_value or key in TRUTH_KEYS
    if isinstance(code, str) and code.lower().startswith(GOOD_WORDS + BAD_WORDS + LINK_DOWN_WORDS):
        return True
    if isinstance(code, str) and code and math.isnan(as_number(code)):
        return beside_value and key != "status"  # A status may be a word for what the machine does.
    return beside_value and as_number(code).is_integer()


def _verdict(key: str, code: object, good_quality: Sequence[QualityCode]) -> Verdict:
    if not _is_good(key, code, good_quality):
        return "bad"
    code = _plain_code(code)
    number = as_number(code)
    if number.is_integer():
        subcode, flags = divmod(int(number), 2**16)
        is_overridden = subcode in UA_OVERRIDE_SUBCODES or int(number) in CLASSIC_OVERRIDE_CODES
        has_limit_bits = key in UA_STATUS_KEYS and bool(flags & UA_LIMIT_BITS)
        is_at_limit = subcode == UA_CLAMPED_SUBCODE or has_limit_bits or int(number) in CLASSIC_LIMIT_CODES
    else:
        is_overridden = any(word in str(code).lower() for word in OVERRIDE_WORDS)
        # Classic OPC spells the absence of a limit as "Not Limited".
        is_at_limit = any(word in str(code).lower() for word in LIMIT_WORDS) and not _NO_LIMIT.search(str(code))
    if is_overridden:
        return "overridden"
    return "at_limit" if is_at_limit else "good"


def _is_good(key: str, code: object, good_quality: Sequence[QualityCode]) -> bool:
    """Any code that is not known to be good is not."""
    code = _plain_code(code)
    if good_quality:
        return str(code).lower() in (str(good).lower() for good in good_quality)
    if isinstance(code, bool):
        return code
    number = as_number(code)
    if not number.is_integer():
        return isinstance(code, str) and code.lower().startswith(GOOD_WORDS)
    if key in UA_STATUS_KEYS:
        has_subcode = int(number) >= 2**16  # A smaller number, but for 0, is some other system's error.
        return number in (0, CLASSIC_GOOD_CODES.start, HTTP_OK) or (has_subcode and int(number) in UA_GOOD_CODES)
    return int(number) in CLASSIC_GOOD_CODES or (number == 1 and key in TRUTH_KEYS)

"""Reads a status message that some gateway has published."""

import msgspec

OFFLINE = b'{"online": false}'


class Presence(msgspec.Struct):
    """The part of a status that says whether a gateway is there, and which one it is."""

    online: bool = False
    claim: str = ""


def read_presence(content: bytes) -> Presence:
    """Anything that is not a status counts as offline."""
    try:
        return msgspec.json.decode(content, type=Presence)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return Presence()

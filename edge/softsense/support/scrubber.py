"""Takes secrets out of text: those that are known by their value, and others that are known by their form."""

import base64
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "[hidden]"
MIN_INSIDE_WORDS = 6  # A shorter secret is hidden only as a whole word, since it is part of many others by chance.
TELLING_START = 24  # A message may cut a long secret short, so this many of its first characters give it away.

_SECRET_WORDS = r"pass(?:word|wd|phrase|code)?|pwd?|secret|token|credentials?|auth(?:orization)?|cookie|\w*key|psk|pin"
SECRET_NAME = re.compile(rf"(?<![a-z])(?:{_SECRET_WORDS})(?![a-z])|password|secret|token", re.IGNORECASE)

# What each pattern matches is hidden, except for its first group.
_FORMS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"()-----BEGIN [A-Z ]+-----(?s:.*?)(?:-----END [A-Z ]+-----|\Z)",
        r"(://).{1,1000}(?=@)",  # the login of a URL, which may hold any character
        r"(://[^\s?]{0,500}\?)\S+",  # its query
        r"(^|[\s\"'=])[^\s\"'=:/]++:(?!//)[^\s\"']+(?=@)",  # a login before a bare host
        rf"((?:(?<![a-z])(?:{_SECRET_WORDS})|password|secret|token)[\\\"']*[ \t]*[=:][ \t]*)\S.*",
        r"(--(?:password|token|secret)[ \t]+|\b(?:bearer|basic)[ \t]+)\S+",
        r"()eyJ[\w-]{8,}[\w.-]*",  # a JSON web token
        r"()[a-z0-9+/]{60,}=*",  # a line of a key
    )
]


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {spelling for secret in secrets for spelling in _spellings(secret.strip()) if spelling}
        longest_first = sorted(spellings, key=len, reverse=True)
        self._known = re.compile("|".join(map(_pattern, longest_first)) or "(?!)")

    def text(self, text: str) -> str:
        """The known ones are found first, since a form may match only a part of one. They must not spoil a form."""
        spans = [match.span() for match in self._known.finditer(text)]
        spans += [(match.end(1), match.end()) for form in _FORMS for match in form.finditer(text)]
        pieces: list[str] = []
        done = 0
        for start, end in sorted(spans):
            if start > done or not pieces:
                pieces += [text[done:start], HIDDEN]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def data(self, data: Any) -> Any:
        """Scrub every text in nested lists and dicts, the keys too."""
        if isinstance(data, dict):
            return {self.data(key): self.data(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(item) for item in data]
        return self.text(data) if isinstance(data, str) else data


def _spellings(secret: str) -> set[str]:
    """Give the ways in which a message or a URL may write a secret."""
    raw = secret.encode(errors="backslashreplace")
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret), repr(raw)[1:])
    encoded = base64.b64encode(raw).decode().rstrip("=")
    return {secret, unquote(secret), quote(raw, safe=""), quote_plus(raw), encoded, *(text[1:-1] for text in quoted)}


def _pattern(spelling: str) -> str:
    if len(spelling) < MIN_INSIDE_WORDS:
        return rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])"
    if len(spelling) > TELLING_START:
        return rf"{re.escape(spelling)}|{re.escape(spelling[:TELLING_START])}.*"
    return re.escape(spelling)

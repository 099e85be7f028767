"""What a check found."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    check: str
    subject: str
    result: Literal["pass", "warn", "fail"]
    detail: str
    remedy: str = ""  # empty only for a pass, or where the detail has it
    line: str = ""  # for the config, in place of the subject's

"""What a check found."""

from typing import Literal

from msgspec import Struct

Result = Literal["pass", "warn", "fail"]
BEST_FIRST: tuple[Result, ...] = ("pass", "warn", "fail")


class Finding(Struct, frozen=True):
    """One line of the report. `check` is the kind of check, such as "tag", and `subject` is what was checked."""

    check: str
    subject: str
    result: Result
    detail: str
    remedy: str = ""  # empty only for a pass, or where the detail already holds the remedy
    line: str = ""  # a line for the config, to replace the subject's line

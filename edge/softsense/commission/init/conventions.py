"""What the user says about an I/O list, where the list itself leaves it open."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from softsense.commission.init.words import squeeze

Notation = Literal["modicon", "decimal", "hex"]
DecimalMark = Literal["point", "comma"]
Gain = Literal["multiplies", "divides", "exponent"]


@dataclass(frozen=True)
class Layout:
    """Where the list is in its file."""

    encoding: str = "utf-8"
    sheets: tuple[str, ...] = ()  # empty for all of them
    heading_row: int | None = None  # counted from 1; zero says that there are no headings
    columns: Mapping[str, str] = field(default_factory=dict)  # a heading or a letter, by our name for the column
    ignored: tuple[str, ...] = ()  # headings or letters
    skipped_lines: tuple[int, ...] = ()  # counted from 1


@dataclass(frozen=True)
class Conventions:
    """What the list's cells mean."""

    notation: Notation | None = None
    table: str | None = None  # for addresses that do not say
    first_address: int | None = None  # what plain addresses count from
    md_step: int | None = None  # the registers from %MD0 to %MD1
    enron: bool = False
    default_type: str | None = None  # for registers that the list gives no type
    meanings: Mapping[str, str] = field(default_factory=dict)  # our word, by the list's
    gain: Gain | None = None
    decimal: DecimalMark | None = None  # for numbers such as 27.648, whose mark may also group thousands
    raw_span: str | None = None  # the counts at the ends of the engineering span, such as "0..27648"

    def translate(self, cell: str) -> str:
        """Return what the user has said that this cell means, or else the cell."""
        return next((ours for theirs, ours in self.meanings.items() if _same_word(theirs, cell)), cell)


def _same_word(one: str, other: str) -> bool:
    """Punctuation counts, since ">f" is not "<f"."""
    return bool(squeeze(one)) and one.casefold().split() == other.casefold().split()

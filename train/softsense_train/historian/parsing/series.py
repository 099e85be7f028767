"""What parsing gives: tags that share their stamps, from one part of a sheet."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from softsense.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Series:
    """The samples of one or more tags. They may be in any order, and may repeat a stamp."""

    times: Ints  # (samples,) ms since 1970 UTC
    tags: tuple[str, ...]
    values: Floats  # (samples, tags); NaN for a bad or empty cell
    written: Bools  # (samples, tags); False for an empty cell, which means "not logged" rather than "bad"
    units: Mapping[str, str] = field(default_factory=dict)
    codes: Mapping[str, str] = field(default_factory=dict)  # from a second name to the tag that it stands for
    resolution: int | None = None  # the ms that the stamps had been cut to, if they were
    source_rows: Ints | None = None  # (samples,) the row of data that each came from, until `rows` is used
    are_local: bool = False  # whether the stamps are kept as a local clock showed them
    not_on_plc: frozenset[str] = frozenset()  # the tags that were made in reading, and that no gateway has

    def rows(self, which: Ints | Bools) -> "Series":
        return replace(
            self, times=self.times[which], values=self.values[which], written=self.written[which], source_rows=None
        )

"""The tidy table that every command works from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError, choose_from
from softsense.files import replacing
from softsense.tag_names import find_name
from softsense.text.table import as_cell_text
from softsense.times import SECOND


@dataclass(frozen=True)
class Table:
    """A plant's history, with a row for each stamp, oldest first, and a column for each tag."""

    times: Ints  # (samples,) ms since 1970 UTC
    tags: tuple[str, ...]
    values: Floats  # (samples, tags); NaN for a bad or empty cell
    units: Mapping[str, str] = field(default_factory=dict)
    name: str = "the data"  # what messages call it
    notes: tuple[str, ...] = ()  # what was left out or assumed in reading
    codes: Mapping[str, str] = field(default_factory=dict)  # from a second name to the tag that it stands for
    held: Bools | None = None  # (samples, tags); True where a value only carries an earlier one forward
    bad_cells: Mapping[str, int] = field(default_factory=dict)  # by tag: cells with no number, or of bad quality
    huge_cells: Mapping[str, int] = field(default_factory=dict)  # by tag: cells too large for any instrument
    not_on_plc: frozenset[str] = frozenset()  # tags that a gateway cannot read, by the tag list
    resolution: int | None = None  # the ms that the stamps had been cut to, if they were: the shortest true period

    def __getitem__(self, rows: slice) -> "Table":
        held = None if self.held is None else self.held[rows]
        return replace(self, times=self.times[rows], values=self.values[rows], held=held)

    def find(self, tag: str) -> str | None:
        """Give the table's name for a tag that may be called by its code or spelled a little differently, or None."""
        if tag in self.codes and tag not in self.tags:
            return self.codes[tag]
        return find_name(tag, self.tags)

    def require(self, tag: str) -> str:
        """Give the table's name for a tag as `find` does, but raise an `InputError` if there is none."""
        name = self.find(tag)
        if name is None:
            raise InputError(f"{self.name} has no tag {tag!r}; {choose_from(map(repr, self.tags), repr(tag))}.")
        return name

    def columns(self, tags: Sequence[str]) -> Floats:
        """Give the (samples, tags) values of these tags, in this order."""
        return self.values[:, [self.tags.index(self.require(tag)) for tag in tags]]

    def logged(self, tag: str) -> tuple[Ints, Floats]:
        """Give the stamps and values that were really logged for a tag, without those held forward or missing."""
        column = self.tags.index(self.require(tag))
        rows = np.isfinite(self.values[:, column])
        if self.held is not None:
            rows &= ~self.held[:, column]
        return self.times[rows], self.values[rows, column]

    def save(self, path: str | Path) -> None:
        """Write the table as a CSV file that `read` can read back."""
        columns = {as_cell_text(tag): self.values[:, column] for column, tag in enumerate(self.tags)}
        write_csv(Path(path), self.times, columns)


def write_csv(path: Path, times: Ints, columns: Mapping[str, Floats | pl.Series]) -> None:
    """Write a column `time` in ISO 8601 and then the columns, with empty cells for NaN."""
    stamps = pl.Series("time", times).cast(pl.Datetime("ms"))
    frame = pl.DataFrame([stamps, *(pl.Series(name, column, nan_to_null=True) for name, column in columns.items())])
    fraction = "%.3f" if np.any(times % SECOND) else ""
    with replacing(path) as file:
        frame.write_csv(file, datetime_format=f"%Y-%m-%dT%H:%M:%S{fraction}Z")

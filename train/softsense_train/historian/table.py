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
from softsense.text.table import FORMULA_STARTS, as_cell_text
from softsense.times import SECOND


@dataclass(frozen=True)
class Table:
    """Samples, oldest first."""

    times: Ints  # (samples,) ms since 1970 UTC
    tags: tuple[str, ...]
    values: Floats  # (samples, tags); NaN for a bad or empty cell
    units: Mapping[str, str] = field(default_factory=dict)
    name: str = "the data"
    notes: tuple[str, ...] = ()  # what was left out or assumed in reading
    codes: Mapping[str, str] = field(default_factory=dict)  # other names, to the tags that they stand for
    held: Bools | None = None  # (samples, tags): where a value only carries an earlier one forward
    bad_cells: Mapping[str, int] = field(default_factory=dict)  # by tag: those with no number, or of bad quality
    huge_cells: Mapping[str, int] = field(default_factory=dict)
    not_on_plc: frozenset[str] = frozenset()
    resolution: int | None = None  # what the stamps had been cut to, if they were: the shortest true period

    def __getitem__(self, rows: slice) -> "Table":
        return replace(
            self, times=self.times[rows], values=self.values[rows], held=None if self.held is None else self.held[rows]
        )

    def find(self, tag: str) -> str | None:
        """The table's own name for a tag."""
        return self.codes[tag] if tag in self.codes and tag not in self.tags else find_name(tag, self.tags)

    def require(self, tag: str) -> str:
        if (found := self.find(tag)) is None:
            raise InputError(f"{self.name} has no tag {tag!r}; {choose_from(map(repr, self.tags), repr(tag))}.")
        return found

    def columns(self, tags: Sequence[str]) -> Floats:
        return self.values[:, [self.tags.index(self.require(tag)) for tag in tags]]

    def logged(self, tag: str) -> tuple[Ints, Floats]:
        """The stamps and values of a tag's own samples, without those held forward or missing."""
        column = self.tags.index(self.require(tag))
        real = np.isfinite(self.values[:, column]) & (True if self.held is None else ~self.held[:, column])
        return self.times[real], self.values[real, column]

    def save(self, path: str | Path) -> None:
        columns = {as_cell_text(tag): self.values[:, i] for i, tag in enumerate(self.tags)}
        write_csv(Path(path), self.times, columns)


def write_csv(path: Path, times: Ints, columns: Mapping[str, Floats | pl.Series]) -> None:
    """Write `time` and the columns, with empty cells for NaN."""
    stamps = pl.Series("time", times).cast(pl.Datetime("ms"))
    frame = pl.DataFrame([stamps, *(pl.Series(name, column, nan_to_null=True) for name, column in columns.items())])
    fraction = "%.3f" if np.any(times % SECOND) else ""
    with replacing(path) as file:
        frame.write_csv(file, datetime_format=f"%Y-%m-%dT%H:%M:%S{fraction}Z")


def from_cell_text(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text

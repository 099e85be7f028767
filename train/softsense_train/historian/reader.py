"""`read` takes exports to one tidy table: it opens their sheets, finds the series in each, and merges those."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from softsense.times import format_duration
from softsense_train.historian.file_errors import errors_naming
from softsense_train.historian.formats.open import open_sheets
from softsense_train.historian.grid import usual_step
from softsense_train.historian.merging import merge
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.ordering import in_order
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import NoTable
from softsense_train.historian.parsing.series import Series
from softsense_train.historian.parsing.shapes import find_series
from softsense_train.historian.parsing.wide_table import RowClock
from softsense_train.historian.table import Table
from softsense_train.historian.tag_list import with_tag_list


def read(paths: str | Path | Sequence[str | Path], options: ReadOptions | None = None) -> Table:
    """Read one or more exports, and join them by time and by tag."""
    if isinstance(paths, str | Path):
        paths = [paths]
    files = [Path(path) for path in paths]
    options = options or ReadOptions()

    builder = _TableBuilder(options)
    for path in files:
        with errors_naming(path):
            builder.add_file(path)
    table = builder.build(name=", ".join(map(str, files)))
    if options.rows == "mean-start":  # such a row is not known until its span has ended
        table = replace(table, times=table.times + usual_step(table.times))
    if options.tags:
        table = with_tag_list(table, Path(options.tags), options.encoding)
    return table


@dataclass
class _TableBuilder:
    """Collects the series of one file after another, with what had to be left out of them."""

    options: ReadOptions
    parts: list[Series] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    bad_cells: Counter[str] = field(default_factory=Counter)
    huge_cells: Counter[str] = field(default_factory=Counter)

    def add_file(self, path: Path) -> None:
        """Add every sheet that holds rows of numbers. A cover sheet does not, and gets a note."""
        sheets = open_sheets(path, self.options.encoding)
        skipped = []
        for sheet in sheets:
            try:
                columns = Columns(sheet, self.options)
            except NoTable:
                skipped.append(f"{path}: the sheet {sheet.name!r} holds no rows of numbers; left out.")
                continue
            if len(sheets) > 1:
                self._add_sheet(columns, source=f"{path}, sheet {sheet.name!r}", default_tag=sheet.name)
            else:
                self._add_sheet(columns, source=str(path), default_tag=path.stem)
        if len(skipped) == len(sheets):
            raise NoTable
        self.notes += skipped

    def _add_sheet(self, columns: Columns, source: str, default_tag: str) -> None:
        """Add a sheet's series. `source` begins its notes, and `default_tag` names a column that nothing else does."""
        all_series, screen = find_series(columns, self._next_row_clock(), columns.layout.title or default_tag)
        self.parts += [in_order(series) for series in all_series if len(series.times)]
        self.notes += [f"{source}: {note}." for note in screen.notes]
        self.bad_cells += screen.bad_cells
        self.huge_cells += screen.huge_cells

    def _next_row_clock(self) -> RowClock | None:
        """Give the times for the next sheet if it has no stamps. Such sheets and files follow one another."""
        period = self.options.period
        if period is None:
            return None
        start = int(self.parts[-1].times[-1]) + period if self.parts else 0
        return RowClock(start, period)

    def build(self, name: str) -> Table:
        """Merge all that was added into one table, which messages will call `name`."""
        merged = merge(self.parts, self.options.period, self.options.hold)
        notes = [*self.notes, *(f"{name}: {note}." for note in merged.notes)]
        resolution = max(part.resolution or 0 for part in self.parts)
        if resolution:
            notes.append(
                f"{name}: its stamps are cut to {format_duration(resolution)}, so samples that share one were spread "
                "over it."
            )
        return Table(
            times=merged.times,
            tags=merged.tags,
            values=merged.values,
            units={tag: unit for part in self.parts for tag, unit in part.units.items()},
            name=name,
            notes=tuple(notes),
            codes={code: tag for part in self.parts for code, tag in part.codes.items()},
            held=merged.held,
            bad_cells=self.bad_cells,
            huge_cells=self.huge_cells,
            resolution=resolution or None,
        )

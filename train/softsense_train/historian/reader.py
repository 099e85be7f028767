"""`read` takes exports to one tidy table: it opens their sheets, finds the series in each, and merges those."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from softsense.errors import InputError
from softsense.times import format_duration
from softsense_train.historian.file_errors import errors_naming
from softsense_train.historian.grid import usual_step
from softsense_train.historian.merging import merge
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.ordering import in_order
from softsense_train.historian.overlaps import Source, kept_apart
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import Layout
from softsense_train.historian.parsing.roles import Roles
from softsense_train.historian.parsing.samples import RowClock, read_samples
from softsense_train.historian.parsing.series import Series
from softsense_train.historian.sheets import ExportFile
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
            builder.add_file(path, is_last=path is files[-1])
    table = builder.build(name=", ".join(map(str, files)))
    if options.rows == "mean-start":  # such a row is not known until its span has ended
        table = replace(table, times=table.times + usual_step(table.times))
    if options.tags:
        table = with_tag_list(table, Path(options.tags), options.encoding)
    return table


class _TableBuilder:
    """Collects the series of one file after another, with what had to be left out of them."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._unseen_columns = options.named_columns  # An option need not suit every file, but it must suit one.
        self._sources: list[Source] = []
        self._notes: list[str] = []
        self._bad_cells: Counter[str] = Counter()
        self._huge_cells: Counter[str] = Counter()

    def add_file(self, path: Path, *, is_last: bool) -> None:
        """Add every sheet that holds samples. Each other one, such as a cover sheet, gets a note."""
        file = ExportFile(path, self._options)
        layouts = file.find_layouts()
        self._check_named_columns(list(layouts.values()), is_last=is_last)
        found = file.find_tables(layouts)
        for name in list(found):
            columns, tables = found.pop(name)  # A sheet's cells are let go once they are read.
            with file.reading(name):
                self._add_sheet(columns, tables, file.source(name), file.short_name(name))
        self._notes[:0] = file.notes

    def _check_named_columns(self, layouts: Sequence[Layout], *, is_last: bool) -> None:
        for layout in layouts:
            self._unseen_columns = [name for name in self._unseen_columns if not layout.find([name])]
        if is_last and layouts and self._unseen_columns:
            raise InputError(
                f"it has no column {self._unseen_columns[0]!r}; it has {layouts[0].listing}. If those are not its "
                "headings, give --heading-row"
            )

    def _add_sheet(self, columns: Columns, tables: Sequence[Roles], source: str, name: str) -> None:
        """Add a sheet's series. `source` begins its notes, and `name` names a column that nothing else does."""
        all_series, screen = read_samples(columns, tables, self._next_row_clock(), columns.layout.title or name)
        ordered = [in_order(series) for series in all_series if len(series.times)]
        self._sources.append(Source(name, [series for series, _ in ordered]))
        notes = [*dict.fromkeys(note for _, note in ordered if note), *screen.notes]
        self._notes += [f"{source}: {note}." for note in notes]
        self._bad_cells += screen.bad_cells
        self._huge_cells += screen.huge_cells

    def _next_row_clock(self) -> RowClock | None:
        """Give the times for the next sheet if it has no stamps. Such sheets and files follow one another."""
        period = self._options.period
        if period is None:
            return None
        start = int(self._sources[-1].series[0].times[-1]) + period if self._sources else 0
        return RowClock(start, period)

    def build(self, name: str) -> Table:
        """Merge all that was added into one table, which messages will call `name`."""
        parts, prefixes = kept_apart(self._sources)
        merged = merge(parts, self._options.period, self._options.hold)
        notes = [*_unit_changes(parts), *self._notes, *(f"{name}: {note}." for note in merged.notes)]
        if prefixes:
            sources = ", ".join(map(repr, prefixes))
            notes.insert(0, f"{sources} give the same tags other values, so their tags begin with those names.")
        resolution = max(part.resolution or 0 for part in parts)
        if resolution:
            notes.append(
                f"{name}: its stamps are cut to {format_duration(resolution)}, so samples that share one were spread "
                "over it."
            )
        return Table(
            times=merged.times,
            tags=merged.tags,
            values=merged.values,
            units={tag: unit for part in parts for tag, unit in part.units.items()},
            name=name,
            notes=tuple(notes),
            codes={code: tag for part in parts for code, tag in part.codes.items()},
            held=merged.held,
            bad_cells=self._bad_cells,
            huge_cells=self._huge_cells,
            not_on_plc=frozenset(tag for part in parts for tag in part.not_on_plc),
            resolution=resolution or None,
        )


def _unit_changes(parts: Sequence[Series]) -> Iterator[str]:
    """Give a note for each tag whose sheets or files differ in its unit. They may only spell it differently."""
    units: dict[str, dict[str, None]] = {}
    for part in parts:
        for tag, unit in part.units.items():
            units.setdefault(tag, {})[unit] = None
    for tag, spellings in units.items():
        if len(spellings) > 1:
            yield f"{tag!r} is in {' and in '.join(map(repr, spellings))}, and its values are joined as they are."

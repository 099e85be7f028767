"""`read` takes exports to one tidy table: it opens their sheets, finds the series in each, and merges those."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from softsense.errors import InputError, choose_from
from softsense.tag_names import find_name
from softsense.times import format_duration
from softsense_train.historian.file_errors import errors_naming
from softsense_train.historian.formats.open import open_sheets
from softsense_train.historian.formats.sheet import Sheet
from softsense_train.historian.grid import usual_step
from softsense_train.historian.merging import merge
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.ordering import in_order
from softsense_train.historian.overlaps import Source, kept_apart
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import Layout, NoTable, find_layout
from softsense_train.historian.parsing.headings import EVENT_SHEET
from softsense_train.historian.parsing.roles import Roles, check_for_events, find_tables
from softsense_train.historian.parsing.samples import RowClock, read_samples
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
        sheets = open_sheets(path, self._options.encoding, self._options.separator)
        left_out: dict[str, NoTable] = {}
        layouts = {}
        for sheet in sheets:
            try:
                self._check_chosen(sheet, sheets)
                layouts[sheet.name] = find_layout(sheet, self._options.heading_row)
            except NoTable as refusal:
                left_out[sheet.name] = refusal
        self._check_named_columns(list(layouts.values()), is_last=is_last)

        found: dict[str, tuple[Columns, list[Roles]]] = {}
        for sheet in (sheet for sheet in sheets if sheet.name in layouts):
            try:
                columns = Columns(sheet, layouts[sheet.name], self._options)
                if not self._options.sheets:
                    check_for_events(columns)
                found[sheet.name] = (columns, find_tables(columns))
            except NoTable as refusal:
                left_out[sheet.name] = refusal
            except InputError as error:
                raise _in_sheet(error, sheet, sheets) from None
        if not found:
            raise next((left_out[name] for name in layouts), next(iter(left_out.values()), NoTable()))

        has_stamps = any(tables[0].times for _, tables in found.values())
        for sheet in (sheet for sheet in sheets if sheet.name in found):
            columns, tables = found.pop(sheet.name)
            if has_stamps and not tables[0].times:
                left_out[sheet.name] = NoTable("it has no stamps, as the others have")
                continue
            source = f"{path}, sheet {sheet.name!r}" if len(sheets) > 1 else str(path)
            try:
                self._add_sheet(columns, tables, source, name=sheet.name if len(sheets) > 1 else path.stem)
            except InputError as error:
                raise _in_sheet(error, sheet, sheets) from None
        self._notes[:0] = [f"{path}: the sheet {name!r} is not used; {why.cause}." for name, why in left_out.items()]

    def _check_chosen(self, sheet: Sheet, sheets: Sequence[Sheet]) -> None:
        """Raise `NoTable` for a sheet of a workbook that is not to be read."""
        names = [other.name for other in sheets]
        chosen = {wanted: find_name(wanted, names) for wanted in self._options.sheets if sheet.name}
        for wanted, name in chosen.items():
            if name is None:
                raise InputError(f"it has no sheet {wanted!r}; {choose_from(map(repr, names), repr(wanted))}")
        if chosen and sheet.name not in chosen.values():
            raise NoTable("--sheet names others")
        if not chosen and len(sheets) > 1 and EVENT_SHEET.search(sheet.name):
            raise NoTable("its name is that of a log of events, so only --sheet will read it", remedy="give --sheet")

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
        notes = [*self._notes, *(f"{name}: {note}." for note in merged.notes)]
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


def _in_sheet(error: InputError, sheet: Sheet, sheets: Sequence[Sheet]) -> InputError:
    return InputError(f"sheet {sheet.name!r}: {error}; or choose others with --sheet") if len(sheets) > 1 else error

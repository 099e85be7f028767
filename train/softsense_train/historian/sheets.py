"""Which sheets of a file hold samples, and why each of the others is not used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from softsense.errors import InputError, choose_from
from softsense.tag_names import find_name
from softsense_train.historian.formats.open import open_sheets
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import Layout, NoTable, find_layout
from softsense_train.historian.parsing.headings import EVENT_SHEET
from softsense_train.historian.parsing.reshaping import TURNED, upright
from softsense_train.historian.parsing.roles import Roles, check_for_events, find_tables


class SheetTables(NamedTuple):
    columns: Columns
    tables: list[Roles]


class ExportFile:
    """The sheets of one file. Each step passes on those that may hold samples, and keeps the cause for the others."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path = path
        self._options = options
        sheets = open_sheets(path, options.encoding, options.separator)
        self._sheets = {sheet.name: sheet for sheet in sheets}
        self._turned: list[str] = []
        self._left_out: dict[str, NoTable] = {}
        self._has_several = len(sheets) > 1

    @property
    def notes(self) -> list[str]:
        unused = [f"{self._path}: the sheet {name!r} is not used; {why.cause}." for name, why in self._left_out.items()]
        return unused + [f"{self.source(name)}: {TURNED}." for name in self._turned if name not in self._left_out]

    def source(self, name: str) -> str:
        """Give the words that begin a note on a sheet."""
        return f"{self._path}, sheet {name!r}" if self._has_several else str(self._path)

    def short_name(self, name: str) -> str:
        return name if self._has_several else self._path.stem

    def find_layouts(self) -> dict[str, Layout]:
        chosen = self._chosen_sheets()
        layouts = {}
        for name, sheet in self._sheets.items():
            with self.reading(name):
                self._check_chosen(name, chosen)
                self._sheets[name] = upright(sheet, self._options)
                if self._sheets[name] is not sheet:
                    self._turned.append(name)
                layouts[name] = find_layout(self._sheets[name], self._options.heading_row)
        return layouts

    def find_tables(self, layouts: dict[str, Layout]) -> dict[str, SheetTables]:
        """Give the tables of each sheet that has any, or raise why none has."""
        found = {}
        for name, layout in layouts.items():
            with self.reading(name):
                columns = Columns(self._sheets[name], layout, self._options)
                if not self._options.sheets:
                    check_for_events(columns)
                found[name] = SheetTables(columns, find_tables(columns))
        if not found:  # A sheet that had a layout came nearest, so its cause tells the most.
            raise next((self._left_out[name] for name in [*layouts, *self._left_out]), NoTable())
        stamped = {name: sheet for name, sheet in found.items() if sheet.tables[0].times}
        if stamped:
            unstamped = [name for name in found if name not in stamped]
            self._left_out |= dict.fromkeys(unstamped, NoTable("it has no stamps, as the others have"))
        return stamped or found

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Leave out a sheet that raises `NoTable`, and name the sheet in any other error."""
        try:
            yield
        except NoTable as refusal:
            self._left_out[name] = refusal
        except InputError as error:
            if not self._has_several:
                raise
            raise InputError(f"sheet {name!r}: {error}; or choose others with --sheet") from None

    def _chosen_sheets(self) -> list[str]:
        names = [name for name in self._sheets if name]  # Only a workbook's sheets have names.
        if not names:
            return []
        chosen = []
        for wanted in self._options.sheets:
            name = find_name(wanted, names)
            if name is None:
                raise InputError(f"it has no sheet {wanted!r}; {choose_from(map(repr, names), repr(wanted))}")
            chosen.append(name)
        return chosen

    def _check_chosen(self, name: str, chosen: Sequence[str]) -> None:
        if chosen and name not in chosen:
            raise NoTable("--sheet names others")
        if not chosen and self._has_several and EVENT_SHEET.search(name):
            raise NoTable("its name is that of a log of events, so only --sheet will read it", remedy="give --sheet")

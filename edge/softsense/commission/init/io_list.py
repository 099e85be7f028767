"""Reading an I/O list, which gives each tag's place on the PLC. It is a CSV file or a workbook."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from softsense.commission.init.conventions import Layout
from softsense.commission.init.headings import column_letter, find_column, find_columns, may_be_headings
from softsense.commission.init.sheets import Sheet, read_sheets
from softsense.commission.init.tables import names_a_table
from softsense.commission.init.words import says_nothing, squeeze
from softsense.errors import InputError, choose_from
from softsense.tag_names import find_name

LINEAR = ("linear", "线性")
SQUARE_ROOT = ("squareroot", "sqrt", "sqroot", "开方", "平方根", "开平方")


@dataclass(frozen=True)
class ListedTag:
    """One line of the list. Its cells are interpreted only if a model wants the tag."""

    path: Path
    place: str  # such as "sheet AI, line 7"
    cells: dict[str, str]  # by our name for the column, without the tag's name and without empty cells
    other_cells: dict[str, str]  # by heading, for the columns that mean nothing here and that the user has not ignored
    headings: dict[str, str]  # as the list writes them, by our name for the column
    section: Sequence["ListedTag"] = field(repr=False, compare=False)  # all the lines below the same headings

    @property
    def same_device(self) -> list["ListedTag"]:
        """The lines of its section that have its host and unit id. It is one of them."""
        return [line for line in self.section if line._device == self._device]

    @property
    def _device(self) -> tuple[str | None, str | None]:
        return self.cells.get("host"), self.cells.get("unit")


class IoList(NamedTuple):
    tags: dict[str, list[ListedTag]]  # the lines by the tag's name, since a tag may be listed more than once
    unused_sheets: list[str]
    headings: list[str]  # of all the columns that hold something, except for the tags' names


@dataclass
class _Section:
    """A row of headings, and the rows from there to the next such row."""

    sheet: Sheet
    headings: list[str]
    columns: dict[str, int]
    rows: dict[int, list[str]] = field(default_factory=dict)  # by their index in the sheet

    def cells(self, index: int) -> list[str]:
        return [row[index] for row in self.rows.values() if index < len(row) and row[index]]

    @property
    def free_indices(self) -> list[int]:
        return [index for index in range(len(self.headings)) if index not in self.columns.values()]


def read_io_list(path: Path, layout: Layout, wanted: Collection[str]) -> IoList:
    """Read the lines of a list. The `wanted` tags show which column has the names, if its heading does not."""
    sheets = _read_sheets(path, layout.encoding)
    sections = [section for sheet in _choose_sheets(path, sheets, layout) for section in _sections_of(sheet, layout)]
    if "tag" not in layout.columns:
        _find_tags_by_content(sections, wanted)
        _name_unnamed_lines(sections, wanted)
    sections = [section for section in sections if "tag" in section.columns and section.cells(section.columns["tag"])]
    if not sections:
        raise InputError(
            f"{path} has no columns named tag and address, or tag and node, with lines below them. Name them with "
            "--column tag=HEADING and --column address=HEADING; --sheet and --heading-row say where they are."
        )
    _check_named_columns(path, sections, layout)
    tags: dict[str, list[ListedTag]] = {}
    headings: list[str] = []
    for section in sections:
        _find_columns_by_content(section, layout)
        for name, line in _lines_of(path, section, layout):
            tags.setdefault(name, []).append(line)
        headings += [
            text for i, text in enumerate(section.headings) if i != section.columns["tag"] and section.cells(i)
        ]
    used_sheets = {section.sheet.name for section in sections}
    unused_sheets = [sheet.name for sheet in sheets if sheet.name is not None and sheet.name not in used_sheets]
    return IoList(tags, unused_sheets, list(dict.fromkeys(headings)))


def _read_sheets(path: Path, encoding: str) -> list[Sheet]:
    try:
        return list(read_sheets(path, encoding))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (UnicodeError, LookupError):
        raise InputError(
            f"{path} is not {encoding} text; give --encoding, such as cp1252, gb18030 or utf-16."
        ) from None
    except csv.Error as error:
        raise InputError(f"{path} is not a table of text ({error}); save it as CSV or xlsx.") from None


def _choose_sheets(path: Path, sheets: Sequence[Sheet], layout: Layout) -> Sequence[Sheet]:
    names = [sheet.name for sheet in sheets if sheet.name is not None]
    for name in layout.sheets:
        if name not in names:
            raise InputError(f"{path} has no sheet {name!r} for --sheet; {choose_from(map(repr, names), name)}.")
    return [sheet for sheet in sheets if not layout.sheets or sheet.name in layout.sheets]


def _sections_of(sheet: Sheet, layout: Layout) -> list[_Section]:
    """Cut a sheet at each row of headings. Titles above the first one are skipped."""
    width = max(map(len, sheet.rows), default=0)
    sections: list[_Section] = []
    for index in range(-1, len(sheet.rows)):  # the row before the first stands for no headings
        row = sheet.rows[index] if index >= 0 else []
        if _starts_section(index + 1, row, layout, is_first=not sections):
            below = sheet.rows[index + 1] if 0 <= index < len(sheet.rows) - 1 else []
            headings = _join_headings(row + [""] * (width - len(row)), below, layout)
            sections.append(_Section(sheet, _name_each(headings), find_columns(headings, layout)))
        elif sections:
            sections[-1].rows[index] = row
    return [section for section in sections if _has_place(section.columns)]


def _has_place(columns: Collection[str]) -> bool:
    return "address" in columns or "node" in columns


def _starts_section(number: int, row: Sequence[str], layout: Layout, is_first: bool) -> bool:
    """Tell whether a row holds headings. Among the lines, one cell such as "Register" is not enough."""
    if layout.heading_row is not None and number <= layout.heading_row:
        return number == layout.heading_row
    if layout.heading_row == 0 or not may_be_headings(row, layout):
        return False
    headed = find_columns(row, Layout())
    has_no_number = not any(cell[:1].isdigit() for cell in row)
    return is_first or (has_no_number and len(headed) > 1) or ("tag" in headed and _has_place(headed))


def _join_headings(row: list[str], below: Sequence[str], layout: Layout) -> list[str]:
    """Join headings that take two rows, as where "Raw" stands over "Low" and "High"."""
    columns = find_columns(row, layout)
    key_indices = [columns[column] for column in ("tag", "address", "node") if column in columns]
    if sum(map(bool, below)) < 2 or any(cell for i, cell in enumerate(below) if i in key_indices):
        return row
    joined = []
    group = ""
    for upper, lower in zip_longest(row, below, fillvalue=""):
        group = upper or group
        joined.append(f"{group} {lower}" if lower else upper)
    return joined if len(find_columns(joined, layout)) > len(columns) else row


def _name_each(headings: Sequence[str]) -> list[str]:
    """Give a column with no heading, or with a repeated one, a name of its own."""
    return [
        text if text and text not in headings[:index] else f"{text} (column {column_letter(index)})".strip()
        for index, text in enumerate(headings)
    ]


def _find_tags_by_content(sections: Sequence[_Section], wanted: Collection[str]) -> None:
    """If no column of tags has a wanted one, take the column that has the most of them."""

    def count_wanted(section: _Section, index: int) -> int:
        names = set(section.cells(index))
        return sum(find_name(tag, names) is not None for tag in wanted)

    if any(count_wanted(section, section.columns["tag"]) for section in sections if "tag" in section.columns):
        return
    for section in sections:
        counts = {index: count_wanted(section, index) for index in section.free_indices}
        if any(counts.values()):
            section.columns["tag"] = max(counts, key=counts.__getitem__)


def _name_unnamed_lines(sections: Sequence[_Section], wanted: Collection[str]) -> None:
    """A list may have two columns of names, and fill the first only here and there. The other may have a lost tag."""
    sections = [section for section in sections if "tag" in section.columns]
    names = {name for section in sections for name in section.cells(section.columns["tag"])}
    missing = [tag for tag in wanted if find_name(tag, names) is None]
    for section in sections:
        tag_index = section.columns["tag"]
        name_indices = [i for i in section.free_indices if re.search("name$|名称?$", squeeze(section.headings[i]))]
        for index in name_indices:
            other_names = set(section.cells(index))
            matches = {find_name(tag, other_names) for tag in missing}
            for row in section.rows.values():
                if max(index, tag_index) < len(row) and not row[tag_index] and row[index] in matches:
                    row[tag_index] = row[index]


def _find_columns_by_content(section: _Section, layout: Layout) -> None:
    """Find the columns whose cells say more than their headings do."""
    columns = section.columns
    if "scale" in columns and "curve" not in columns:
        words = {squeeze(cell) for cell in section.cells(columns["scale"]) if not says_nothing(cell)}
        if words and words <= {*LINEAR, *SQUARE_ROOT}:
            columns["curve"] = columns.pop("scale")
    if "table" not in columns:
        ignored = {find_column(text, section.headings) for text in layout.ignored}
        for index in section.free_indices:
            cells = section.cells(index)
            if index not in ignored and 2 * sum(map(names_a_table, cells)) > len(section.cells(columns["tag"])):
                columns.setdefault("table", index)


def _check_named_columns(path: Path, sections: Sequence[_Section], layout: Layout) -> None:
    for text in (*layout.columns.values(), *layout.ignored):
        if all(find_column(text, section.headings) is None for section in sections):
            headings = dict.fromkeys(repr(heading) for section in sections for heading in section.headings)
            raise InputError(f"{path} has no column {text!r}; {choose_from(headings, text)}, or give its letter.")


def _lines_of(path: Path, section: _Section, layout: Layout) -> Iterator[tuple[str, ListedTag]]:
    """Yield each line that names a tag, with that name."""
    prefix = "" if section.sheet.name is None else f"sheet {section.sheet.name}, "
    headings = {column: section.headings[index] for column, index in section.columns.items()}
    ignored = {find_column(text, section.headings) for text in layout.ignored}
    others = {section.headings[index]: index for index in section.free_indices if index not in ignored}
    lines: list[ListedTag] = []
    _fill_merged_cells(section)
    for index, row in section.rows.items():
        cells = _filled_cells(row, section.columns)
        if "tag" in cells and index + 1 not in layout.skipped_lines:
            name = cells.pop("tag")
            lines.append(
                ListedTag(path, f"{prefix}line {index + 1}", cells, _filled_cells(row, others), headings, lines)
            )
            yield name, lines[-1]


def _filled_cells(row: Sequence[str], indices: dict[str, int]) -> dict[str, str]:
    return {key: row[index] for key, index in indices.items() if index < len(row) and row[index]}


def _fill_merged_cells(section: _Section) -> None:
    """Give each line the value of a cell that is merged over several. A merged name is still one tag."""
    last = max(section.rows)
    for column, merged in section.sheet.merged:
        if column != section.columns["tag"] and column < len(section.rows.get(merged.start, ())):
            for index in range(merged.start + 1, min(merged.stop, last + 1)):
                section.rows[index][column] = section.rows[merged.start][column]

"""The list given with `--tags`. It holds each tag's unit, the name to go by, and whether the PLC has the tag."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

from softsense.errors import InputError
from softsense_train.historian.file_errors import errors_naming
from softsense_train.historian.formats.open import open_sheets
from softsense_train.historian.formats.sheet import SAMPLE_ROWS, Sheet
from softsense_train.historian.table import Table

# The headings that each column may have. If a row has several of them, the earliest here wins.
HEADINGS = {
    "tag": ("tag", "tagname", "tag name", "name"),
    "alias": ("alias",),
    "unit": ("unit", "units"),
    "plc": ("plc", "in plc", "on plc", "available"),
}
YES_WORDS = {"yes", "y", "true", "1", "1.0", "x", "是"}
NO_WORDS = {"no", "n", "false", "0", "0.0", "", "-", "否"}


@dataclass(frozen=True)
class ListedTag:
    """What the list says about one tag. An alias or unit that it does not give is empty."""

    alias: str
    unit: str
    on_plc: bool | None  # None if the list has no such column


def with_tag_list(table: Table, path: Path, encoding: str | None) -> Table:
    """Give the table with the list's aliases and units. Each former name still finds its tag."""
    listed = read_tag_list(path, encoding)
    entries = _entries_in(table, listed)
    if not entries:
        raise InputError(f"{path} lists none of the tags of {table.name}, such as {table.tags[0]!r}.")
    names = {tag: tag for tag in table.tags} | {tag: entry.alias for tag, entry in entries.items() if entry.alias}
    commonest_name, uses = Counter(names.values()).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{path} gives the name {commonest_name!r} to two tags; change one.")
    units = {**table.units, **{tag: entry.unit for tag, entry in entries.items() if entry.unit}}
    not_on_plc = list(table.not_on_plc)
    if any(entry.on_plc is not None for entry in listed.values()):
        not_on_plc = [tag for tag in table.tags if not (tag in entries and entries[tag].on_plc)]
    notes = list(table.notes)
    if len(entries) < len(listed):
        notes.append(f"{path}: {len(listed) - len(entries)} of its tags are not in the data.")
    return replace(
        table,
        tags=tuple(names.values()),
        units={names[tag]: unit for tag, unit in units.items()},
        codes={code: names[tag] for code, tag in table.codes.items()} | names,
        bad_cells={names.get(tag, tag): count for tag, count in table.bad_cells.items()},
        huge_cells={names.get(tag, tag): count for tag, count in table.huge_cells.items()},
        not_on_plc=frozenset(names[tag] for tag in not_on_plc),
        notes=tuple(notes),
    )


def _entries_in(table: Table, listed: Mapping[str, ListedTag]) -> dict[str, ListedTag]:
    """Give the entries whose tag or alias is in the table, under the table's name for each."""
    entries = {}
    for tag, entry in listed.items():
        name = table.find(tag) or table.find(entry.alias)
        if name:
            entries[name] = entry
    return entries


def read_tag_list(path: Path, encoding: str | None) -> Mapping[str, ListedTag]:
    """Read the first list in a file. Its headings may be in any sheet, and below a title."""
    with errors_naming(path):
        for sheet in open_sheets(path, encoding):
            for heading, following in pairwise(islice(sheet.rows(), SAMPLE_ROWS)):
                columns = _headed_columns(heading.cells)
                if "tag" not in columns:
                    continue
                listed = _read_entries(sheet, following.number, columns)
                if listed:
                    return listed
        raise InputError("it lists no tags; write its first line as tag,alias,unit,plc and then a line a tag")


def _headed_columns(cells: Sequence[str]) -> dict[str, int]:
    """Give the column for each key of `HEADINGS` that this row has. Any heading with the word PLC will do for `plc`."""
    names = [re.sub(r"[\W_]+", " ", cell.casefold()).strip() for cell in cells]
    columns = {}
    for key, headings in HEADINGS.items():
        present = [heading for heading in headings if heading in names]
        if present:
            columns[key] = names.index(present[0])
    mentioning_plc = [column for column, name in enumerate(names) if "plc" in name.split()]
    if mentioning_plc:
        columns.setdefault("plc", mentioning_plc[0])
    return columns


def _read_entries(sheet: Sheet, first_row: int, columns: Mapping[str, int]) -> dict[str, ListedTag]:
    body = sheet.body(first_row, sorted(columns.values()))
    texts = {key: body[column].fill_null("").str.strip_chars(' \t"').to_list() for key, column in columns.items()}
    listed: dict[str, ListedTag] = {}
    for row, tag in enumerate(texts["tag"]):
        cells = {key: text[row] for key, text in texts.items()}
        entry = ListedTag(
            alias=cells.get("alias", ""),
            unit=cells.get("unit", ""),
            on_plc=_yes_or_no(cells["plc"], first_row + row + 1) if "plc" in cells else None,
        )
        if not tag:
            continue
        if listed.get(tag, entry) != entry:
            raise InputError(f"{tag!r} is listed twice, differently; keep one")
        listed[tag] = entry
    return listed


def _yes_or_no(cell: str, line: int) -> bool:
    if cell.casefold() not in YES_WORDS | NO_WORDS:
        raise InputError(f"line {line} has {cell!r} under plc; write yes or no")
    return cell.casefold() in YES_WORDS

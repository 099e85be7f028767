"""The `--tags` list: each tag's unit, the name to go by, and whether the PLC has it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from softsense.errors import InputError
from softsense_train.historian.formats.sheet import open_sheets
from softsense_train.historian.parsing.columns import blaming

HEADINGS = {
    "tag": ("tag", "tagname", "tag name", "name"),
    "alias": ("alias",),
    "unit": ("unit", "units"),
    "plc": ("plc", "in plc", "on plc", "available"),
}
_YES, _NO = {"yes", "y", "true", "1", "1.0", "x", "是"}, {"no", "n", "false", "0", "0.0", "", "-", "否"}


@dataclass(frozen=True)
class Listed:
    alias: str
    unit: str
    on_plc: bool | None  # None where the list does not say


def read_tag_list(path: Path, encoding: str | None) -> Mapping[str, Listed]:
    with blaming(path):
        for sheet in open_sheets(path, encoding):
            for row, cells in enumerate(sheet.head):
                names = [re.sub(r"[\W_]+", " ", cell.casefold()).strip() for cell in cells]
                columns = {
                    key: names.index(word) for key, words in HEADINGS.items() for word in words[::-1] if word in names
                }
                if mentions := [i for i, name in enumerate(names) if "plc" in name.split()]:
                    columns.setdefault("plc", mentions[0])
                if "tag" not in columns:
                    continue
                body = sheet.body(row + 1, sorted(columns.values()))
                text = {key: body[i].fill_null("").str.strip_chars(' \t"').to_list() for key, i in columns.items()}
                listed: dict[str, Listed] = {}
                for i, tag in enumerate(text["tag"]):
                    cell = {key: own[i] for key, own in text.items()}
                    entry = Listed(
                        cell.get("alias", ""),
                        cell.get("unit", ""),
                        _answer(cell.get("plc"), sheet.line_of(row + 1 + i)),
                    )
                    if tag and listed.setdefault(tag, entry) != entry:
                        raise InputError(f"{tag!r} is listed twice, differently; keep one")
                if listed:
                    return listed
        raise InputError("it lists no tags; write its first line as tag,alias,unit,plc and then a line a tag")


def _answer(cell: str | None, line: int) -> bool | None:
    if cell is not None and cell.casefold() not in _YES | _NO:
        raise InputError(f"line {line} has {cell!r} under plc; write yes or no")
    return None if cell is None else cell.casefold() in _YES

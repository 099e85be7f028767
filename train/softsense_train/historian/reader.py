"""Files to one tidy table: sheets, their layout, the series in them, and those merged."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from softsense.errors import InputError
from softsense.times import format_duration
from softsense_train.historian.formats.sheet import open_sheets
from softsense_train.historian.grid import usual_step
from softsense_train.historian.merging import merge
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing.columns import Columns, blaming
from softsense_train.historian.parsing.header import NoTable
from softsense_train.historian.parsing.shapes import Shaper
from softsense_train.historian.series import Series, in_order
from softsense_train.historian.table import Table
from softsense_train.historian.tag_list import read_tag_list


def read(paths: str | Path | Sequence[str | Path], options: ReadOptions | None = None) -> Table:
    """Read one or more exports, joining them by time and by tag."""
    files, options = (
        [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)],
        options or ReadOptions(),
    )
    parts, notes, bad, huge = list[Series](), list[str](), Counter[str](), Counter[str]()
    for path in files:
        with blaming(path):
            for sheet_name, columns in _tables_in(path, options, notes):
                # Sheets and files without stamps follow one another.
                shaper = Shaper(
                    columns,
                    options.period,
                    int(parts[-1].times[-1]) + (options.period or 0) if parts else 0,
                    columns.layout.title or (columns.sheet.name if sheet_name else path.stem),
                )
                parts += [in_order(series) for series in shaper.series() if len(series.times)]
                notes += [f"{path}{sheet_name}: {note}." for note in shaper.notes]
                bad, huge = bad + shaper.bad, huge + shaper.huge
    name, merged = ", ".join(map(str, files)), merge(parts, options.period, options.hold)
    notes += [f"{name}: {note}." for note in merged.notes]
    if resolution := max(part.resolution or 0 for part in parts):
        notes.append(
            f"{name}: its stamps are cut to {format_duration(resolution)}, so samples that share one were spread "
            "over it."
        )
    table = Table(
        merged.times,
        merged.tags,
        merged.values,
        units={tag: unit for part in parts for tag, unit in part.units.items()},
        name=name,
        notes=tuple(notes),
        codes={code: tag for part in parts for code, tag in part.codes.items()},
        held=merged.held,
        bad_cells=bad,
        huge_cells=huge,
        resolution=resolution or None,
    )
    if options.rows == "mean-start":  # such a row is not known until its span has ended
        table = replace(table, times=table.times + usual_step(table.times))
    return _with_tag_list(table, Path(options.tags), options) if options.tags else table


def _tables_in(path: Path, options: ReadOptions, notes: list[str]) -> Iterator[tuple[str, Columns]]:
    """Every sheet that holds rows of numbers; a cover sheet does not."""
    sheets, skipped = open_sheets(path, options.encoding), []
    for sheet in sheets:
        try:
            columns = Columns(sheet, options)
        except NoTable:
            skipped.append(f"{path}: the sheet {sheet.name!r} holds no rows of numbers; left out.")
        else:
            yield (f", sheet {sheet.name!r}" if len(sheets) > 1 else ""), columns
    if len(skipped) == len(sheets):
        raise NoTable
    notes += skipped


def _with_tag_list(table: Table, path: Path, options: ReadOptions) -> Table:
    listed = read_tag_list(path, options.encoding)
    found = {own: entry for tag, entry in listed.items() if (own := table.find(tag) or table.find(entry.alias))}
    if not found:
        raise InputError(f"{path} lists none of the tags of {table.name}, such as {table.tags[0]!r}.")
    names = {tag: (found[tag].alias if tag in found else "") or tag for tag in table.tags}
    if len(set(names.values())) < len(names):
        raise InputError(
            f"{path} gives the name {Counter(names.values()).most_common(1)[0][0]!r} to two tags; change one."
        )
    says_plc = any(entry.on_plc is not None for entry in listed.values())
    units = {**table.units, **{tag: entry.unit for tag, entry in found.items() if entry.unit}}
    unknown = (
        [f"{path}: {len(listed) - len(found)} of its tags are not in the data."] if len(found) < len(listed) else []
    )
    return replace(
        table,
        tags=tuple(names.values()),
        units={names[tag]: unit for tag, unit in units.items()},
        codes={code: names[tag] for code, tag in table.codes.items()} | names,
        bad_cells={names.get(tag, tag): count for tag, count in table.bad_cells.items()},
        huge_cells={names.get(tag, tag): count for tag, count in table.huge_cells.items()},
        not_on_plc=frozenset(names[tag] for tag in table.tags if says_plc and not (tag in found and found[tag].on_plc)),
        notes=(*table.notes, *unknown),
    )

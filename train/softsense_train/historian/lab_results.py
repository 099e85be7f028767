"""A file of lab results: when each sample was taken, its result, and when the result became known."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError, choose_from
from softsense.sensor.correction.references import Reference
from softsense.tag_names import find_name
from softsense.times import DAY
from softsense_train.historian.file_errors import errors_naming
from softsense_train.historian.formats.open import open_sheets
from softsense_train.historian.formats.sheet import Sheet
from softsense_train.historian.grid import median_step
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.parsing import headings
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.header import NoTable, find_layout
from softsense_train.historian.parsing.kinds import Kind
from softsense_train.historian.parsing.numeric_times import stamps_from_numbers
from softsense_train.historian.parsing.reshaping import TURNED, upright
from softsense_train.historian.parsing.roles import find_tables
from softsense_train.historian.parsing.samples import read_samples
from softsense_train.historian.parsing.series import Series
from softsense_train.historian.parsing.time_columns import times_from
from softsense_train.historian.parsing.timestamps import Stamps
from softsense_train.historian.table import Table

REPORTED = re.compile(r"(?i).*(report|result.?(time|date)|complet|approv|releas|entered|报告|审核|完成)")
MAX_USUAL_DELAY = 60 * DAY  # Even an outside laboratory reports sooner.
UNNAMED = "value"  # the name of results that the sheet itself does not name


def read_references(
    path: str | Path, options: ReadOptions | None = None, target: str = ""
) -> tuple[list[Reference], list[str]]:
    """Give the references in a lab sheet, each once, and notes on what was left out.

    Of several analyses, the one named by `options.reference_column` is taken, or else the one named like the `target`.
    """
    options = (options or ReadOptions()).for_other_files()
    with errors_naming(Path(path)):
        results: dict[str, list[Reference]] = {}
        notes = []
        sheets = open_sheets(Path(path), options.encoding)
        for sheet in sheets:
            try:
                notes += _add_results(sheet, options, results)
            except NoTable as refusal:
                if len(sheets) == 1:
                    raise
                notes.append(f"the sheet {sheet.name!r} is not used; {refusal.cause}")
        analysis = _choose_analysis(list(results), options.reference_column, target)
    if len(results) > 1:
        notes.insert(0, f"of its {len(results)} analyses, {analysis!r} is used")
    return list(dict.fromkeys(results[analysis])), [f"{path}: {note}." for note in notes]


def _add_results(sheet: Sheet, options: ReadOptions, results: dict[str, list[Reference]]) -> list[str]:
    """Add a sheet's results to those of each analysis, and give the notes."""
    turned = upright(sheet, options)
    columns = Columns(turned, find_layout(turned), options)
    time_columns = columns.layout.columns(Kind.STAMP, Kind.CLOCK, Kind.EMPTY)
    reported_columns = columns.headed(REPORTED, time_columns)
    tables = find_tables(columns, set_aside=reported_columns)
    if tables[0].times and (numeric := _reported_as_numbers(columns, tables[0].times.stamps)):
        reported_columns = sorted(reported_columns + numeric)
        tables = find_tables(columns, set_aside=reported_columns)
    if not tables[0].times:
        raise NoTable("no column holds the samples' times", remedy="write its first line as time,value,reported")
    for column in (column for table in tables for column in table.unused):
        if columns.layout.kinds[column] is Kind.STAMP:
            raise InputError(
                f"its column {columns.name(column)} changes what the rows mean; name it reported if it tells when "
                "each result became known, or remove it"
            )
    reported = _reported_times(columns, reported_columns)
    all_series, screen = read_samples(columns, tables, row_clock=None, default_tag=UNNAMED)
    for series in (series for series in all_series if not series.not_on_plc):
        known = _known_at(columns, reported_columns, reported, series)
        for tag, values in zip(series.tags, series.values.T, strict=True):
            has_result = np.isfinite(values)
            rows = zip(*(array[has_result].tolist() for array in (series.times, values, known)), strict=True)
            results.setdefault(tag, []).extend(Reference(taken, result, int(at)) for taken, result, at in rows)
    return screen.notes if turned is sheet else [TURNED, *screen.notes]


def _reported_as_numbers(columns: Columns, taken: Stamps) -> list[int]:
    """Give the columns that hold reporting times as numbers, such as serial days. A result may look like one too."""
    reported_columns = []
    for column in columns.headed(REPORTED, columns.layout.columns(Kind.NUMBER)):
        stamps = stamps_from_numbers(columns.numbers(column), may_be_serial=True)
        if stamps is None:
            continue
        delays = np.abs(stamps.values - taken.values)
        if 2 * np.count_nonzero(delays < MAX_USUAL_DELAY) > np.isfinite(delays).sum():
            reported_columns.append(column)
    return reported_columns


def _reported_times(columns: Columns, reported_columns: Sequence[int]) -> Floats:
    """Give when each row's result became known, with NaN where the sheet does not say."""
    dates = [column for column in reported_columns if columns.layout.kinds[column] is not Kind.CLOCK]
    times = times_from(columns, dates[0], reported_columns, is_known=True) if dates else None
    if times is None:
        return np.full(columns.row_count, np.nan)
    reported = times.stamps.in_utc(columns.options.timezone)
    unreadable = np.flatnonzero(np.isnan(reported) & columns.written(dates[0]).to_numpy())
    if len(unreadable):
        raise InputError(f"{columns.cite(int(unreadable[0]), dates[0])} cannot be read as a time")
    return reported


def _known_at(columns: Columns, reported_columns: Sequence[int], reported: Floats, series: Series) -> Floats:
    """Where the sheet does not say when a result became known, that is when its sample was taken."""
    assert series.source_rows is not None
    known = reported[series.source_rows]
    early = series.source_rows[known < series.times]
    if len(early):
        raise InputError(f"{columns.cite(int(early[0]), reported_columns[0])} is before its sample was taken")
    return np.where(np.isnan(known), series.times, known)


def _choose_analysis(analyses: Sequence[str], given: str | None, target: str) -> str:
    if not analyses:
        raise NoTable("no row has both a readable time and a number", "write its first line as time,value,reported")
    by_bare_name = {re.sub(r"\s*[\[(（].*", "", name): name for name in analyses}  # without a unit
    wanted = given or target
    name = find_name(wanted, analyses)
    if name is None and len(by_bare_name) == len(analyses):
        name = by_bare_name.get(find_name(wanted, list(by_bare_name)) or "")
    plain = [analysis for analysis in analyses if headings.VALUE.match(analysis)]
    if name is None and not given and 1 in (len(analyses), len(plain)):
        name = (plain or analyses)[0]
    if name is None:
        choices = choose_from(map(repr, analyses), repr(wanted))
        raise InputError(f"which analysis to take is unclear; give --reference-column, and {choices}")
    return name


def with_references(table: Table, path: str, target: str, options: ReadOptions) -> Table:
    """Give the table with the lab results in `path` as its last column, in place of any that the target had."""
    references, notes = read_references(path, options, target)
    results, used = _results_by_row(table, references, path)
    if used < len(references):
        notes.append(f"{path}: {len(references) - used:,} of its results have no row of tags at their time; left out.")
    target = table.find(target) or target
    others = [column for column, tag in enumerate(table.tags) if tag != target]
    held = None
    if table.held is not None:
        held = np.column_stack((table.held[:, others], np.zeros(len(results), bool)))
    return replace(
        table,
        tags=(*(table.tags[column] for column in others), target),
        values=np.column_stack((table.values[:, others], results)),
        held=held,
        notes=(*table.notes, *notes),
    )


def _results_by_row(table: Table, references: list[Reference], path: str) -> tuple[Floats, int]:
    """Give (samples,) results, each in the first row from its time on, and NaN in the other rows; and their number.

    Results that fall into one row are averaged. One that has no row within a step of its time is left out.
    """
    row_count = len(table.times)
    taken = np.array([reference.time for reference in references])
    results = np.array([reference.value for reference in references])
    rows = np.minimum(table.times.searchsorted(taken), row_count - 1)
    near = (table.times[rows] >= taken) & (table.times[rows] - taken < median_step(table.times))
    if not near.any():
        raise InputError(f"no sample in {path} was taken during {table.name}; check the dates and --timezone.")
    sums = np.bincount(rows[near], weights=results[near], minlength=row_count)
    counts = np.bincount(rows[near], minlength=row_count)
    with np.errstate(invalid="ignore"):
        return sums / counts, int(near.sum())

"""A sheet's values are read here by the roles of its columns, as series that share their stamps."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from softsense.arrays import Bools, Floats, Ints
from softsense.errors import InputError
from softsense_train.historian.formats.sheet import MAX_COLUMNS
from softsense_train.historian.parsing import headings
from softsense_train.historian.parsing.assets import depends_on
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.roles import Roles
from softsense_train.historian.parsing.screening import CellScreen
from softsense_train.historian.parsing.series import Series
from softsense_train.historian.parsing.statuses import listed, rate
from softsense_train.historian.parsing.tag_names import tag_names


class RowClock(NamedTuple):
    """The times to give to rows that have no stamps."""

    start: int  # of the first row, in ms since 1970
    period: int  # ms


class SheetSamples(NamedTuple):
    series: list[Series]
    screen: CellScreen  # It has noted and counted what was left out.


def read_samples(
    columns: Columns, tables: Sequence[Roles], row_clock: RowClock | None, default_tag: str
) -> SheetSamples:
    """`row_clock` times the rows if there are no stamps. `default_tag` names a lone column headed only "Value"."""
    screen = CellScreen(columns)
    layout = columns.layout
    if layout.has_preamble:
        screen.notes.append(f"its table begins on line {layout.top_row + 1}, and the lines above are not used")
    unused = [f"{columns.name(column)} {reason}" for table in tables for column, reason in table.unused.items()]
    if unused:
        screen.notes.append(f"these columns are not used: {'; '.join(unused)}")
    names = tag_names(layout, tables, default_tag)
    all_series = []
    for roles in tables:
        if roles.values:
            all_series += _TableReader(columns, roles, screen, names).read(row_clock)
    if not any(np.isfinite(series.values).any() for series in all_series):
        remedy = "--good-status" if any(roles.statuses for roles in tables) else "--value-column and --decimal"
        raise InputError(f"none of its rows has a good value; check {remedy}")
    return SheetSamples(all_series, screen)


class _TableReader:
    """Reads one table. Its rows are grouped by their tag and asset, and each group becomes a series."""

    def __init__(self, columns: Columns, roles: Roles, screen: CellScreen, names: dict[int, str]) -> None:
        self._columns = columns
        self._roles = roles
        self._screen = screen
        self._names = names
        self._values, self._written = self._read_values()  # Both are (rows, value columns).
        self._is_good = self._rate_values()

    def read(self, row_clock: RowClock | None) -> list[Series]:
        roles = self._roles
        if roles.times:
            stamps = roles.times.stamps.values
            self._screen.note_unstamped_rows(roles.times.columns[0], np.isfinite(stamps), self._values)
            self._check_repeated_headings(roles.times.columns[0], np.isfinite(stamps))
        else:
            stamps = self._counted_stamps(row_clock)
        is_sample = np.isfinite(stamps)
        all_series = [self._series(key, rows, stamps) for key, rows in self._groups(roles.keys, is_sample).items()]
        if roles.tag is not None:  # A "tag" without any number is a remark of the logger's, such as that it stopped.
            all_series = [series for series in all_series if np.isfinite(series.values).any()]
        for column in roles.modes:
            groups = self._groups(self._owners_of_mode(column, stamps), is_sample)
            is_written = self._columns.written(column).to_numpy()
            all_series += [
                self._mode(column, key, rows, stamps) for key, rows in groups.items() if is_written[rows].any()
            ]
        return all_series

    def _read_values(self) -> tuple[Floats, Bools]:
        value_columns = self._roles.values
        values: Floats = np.empty((self._columns.row_count, len(value_columns)), order="F")
        written: Bools = np.empty(values.shape, bool, order="F")

        def fill(place: int, column: int) -> None:
            values[:, place] = self._columns.numbers(column)
            written[:, place] = self._columns.written(column).to_numpy()

        with ThreadPoolExecutor() as threads:  # for a large file, touching fresh memory is a third of the work
            list(threads.map(fill, range(len(value_columns)), value_columns))
        return values, written

    def _rate_values(self) -> dict[int, Bools]:
        """Give, for each value column that has a status, the (rows,) in which it is good."""
        columns = self._columns
        is_good: dict[int, Bools] = {}
        for status, rated in self._roles.statuses.items():
            cells = columns.of_samples(status, columns.text(status))
            rating = rate(cells, columns.layout.names[status], columns.options.good_statuses)
            for column in rated:
                is_good[column] = rating.is_good & is_good.get(column, True)
            if rating.left_out:
                tags = [self._names[column] for column in rated]
                what = "every value" if len(rated) == len(self._roles.values) else f"each value of {listed(tags)}"
                self._screen.notes.append(
                    f"{what} is left out where {columns.name(status)} is {listed(rating.left_out)}, which is in "
                    f"{sum(rating.left_out.values()):,} rows; --good-status changes that"
                )
        return is_good

    def _counted_stamps(self, row_clock: RowClock | None) -> Floats:
        """Time the rows of a table without stamps. An empty row takes up no time."""
        if row_clock is None:
            raise InputError(
                "no column holds dates and times; give the time between its rows, such as --period 10s, or give "
                "--time-column and --time-format"
            )
        filled = np.asarray(self._written.any(axis=1))
        return np.where(filled, row_clock.start + (filled.cumsum() - 1.0) * row_clock.period, np.nan)

    def _check_repeated_headings(self, time_column: int, stamped: Bools) -> None:
        """Exports that are pasted under one another may repeat their heading, but it must head the same tags."""
        columns = self._columns
        names = columns.layout.names
        unstamped = np.flatnonzero(~stamped[: np.flatnonzero(stamped).max(initial=0)])
        if not len(unstamped) or not names[time_column]:
            return
        is_heading = columns.text(time_column).gather(unstamped) == names[time_column]
        heading_rows = unstamped[is_heading.fill_null(value=False).to_numpy()]
        if not len(heading_rows):
            return
        value_columns = self._roles.values
        for column in value_columns:
            # A lone "Value" is named by a title, so the same heading may well stand over another tag.
            is_lone = len(value_columns) == 1 and not self._roles.keys and headings.BARE_VALUE.fullmatch(names[column])
            if is_lone or (columns.text(column).gather(heading_rows).fill_null("") != names[column]).any():
                cell = columns.cite(int(heading_rows[0]), column)
                raise InputError(f"{cell} begins another table; save each as a file of its own")

    def _groups(self, keys: Sequence[int], is_sample: Bools) -> dict[str, Ints]:
        """Group the rows of samples by their key cells, which are joined by points."""
        if not keys:
            return {"": np.flatnonzero(is_sample)}
        cells = [pl.lit(self._columns.text(column).replace("", None)) for column in keys]
        # In a long table, a tag of the whole plant may have no asset.
        has_name = cells[keys.index(self._roles.tag) if self._roles.tag in keys else 0].is_not_null()
        key = pl.when(has_name).then(pl.concat_str(cells, separator=".", ignore_nulls=True))
        samples = pl.select(key=key).with_row_index().filter(pl.Series(is_sample))
        nameless = samples.filter(pl.col("key").is_null())["index"].to_numpy()
        nameless = nameless[self._written[nameless].any(axis=1)]
        if len(nameless):
            first = self._columns.cite(int(nameless[0]), keys[0])
            self._screen.notes.append(f"{len(nameless):,} of its rows name no tag or asset, first on {first}; left out")
        groups = samples.drop_nulls().group_by("key", maintain_order=True).agg("index")
        if len(groups) > MAX_COLUMNS:
            raise InputError(f"it names {len(groups):,} tags, and the limit is {MAX_COLUMNS:,}; check --tag-column")
        return _by_commonest_spelling(groups)

    def _series(self, key: str, rows: Ints, stamps: Floats) -> Series:
        roles = self._roles
        layout = self._columns.layout
        is_whole = len(rows) == len(stamps)  # A large table is then not copied.
        values = self._values if is_whole else np.asfortranarray(self._values[rows])
        written = self._written if is_whole else np.asfortranarray(self._written[rows])
        value_columns = roles.values
        if roles.tag is not None and written.sum(axis=1).max(initial=0) <= 1:
            # Each tag's values are in one of the columns, and a row with none is a bad sample.
            value_columns = [roles.values[written.sum(axis=0).argmax()]]
            values = np.fmax.reduce(values, axis=1, keepdims=True)
            written = np.ones(values.shape, bool)

        tags = []
        units = {}
        codes = {}
        for place, column in enumerate(value_columns):
            tag = self._tag(key, column, is_only=len(value_columns) == 1)
            unit_in_cells = self._screen.read_quantities(column, values[:, place], written[:, place], rows)
            unrated = written[:, place]
            if column in self._is_good:
                is_bad = ~self._is_good[column][rows]
                values[is_bad, place] = np.nan
                self._screen.bad_cells[tag] += int(np.count_nonzero(unrated & is_bad))
                unrated = unrated & ~is_bad
            self._screen.blank_bad_values(tag, column, values[:, place], unrated, rows)
            tags.append(tag)
            units[tag] = unit_in_cells or self._unit_of(tag, column, rows, values[:, place]) or layout.units[column]
            if layout.codes[column] and not key:
                codes[layout.codes[column]] = tag
        units = {tag: unit for tag, unit in units.items() if unit}
        return self._stamped(Series(rows, tuple(tags), values, written, units=units, codes=codes), stamps)

    def _tag(self, key: str, column: int, *, is_only: bool) -> str:
        is_named_by_key = self._roles.tag is not None or headings.VALUE.match(self._columns.layout.names[column])
        if key and is_only and is_named_by_key:
            return key
        return f"{key}.{self._names[column]}" if key else self._names[column]

    def _unit_of(self, tag: str, column: int, rows: Ints, values: Floats) -> str:
        """Give the unit that the table has beside a tag's values, or refuse a tag that changes it."""
        unit_column = self._roles.units.get(column)
        if unit_column is None:
            return ""
        cells = self._columns.text(unit_column).gather(rows[np.isfinite(values)])
        units: list[str] = cells.replace("", None).drop_nulls().unique(maintain_order=True).to_list()
        if len(units) > 1:
            heading = self._columns.name(unit_column).removeprefix("column ")
            raise InputError(f"{tag!r} is in {listed(units)}; give --asset-column {heading} to keep those apart")
        return units[0] if units else ""

    def _owners_of_mode(self, column: int, stamps: Floats) -> list[int]:
        """A mode is the plant's or an asset's. In a long table whose tags disagree on it, each tag has its own."""
        roles = self._roles
        if roles.tag is None:
            return roles.assets
        assets = [self._columns.cells(key).alias(str(key)) for key in roles.assets]
        moments = pl.DataFrame([pl.Series("time", stamps), *assets])
        return roles.assets if depends_on(self._columns.cells(column), moments) else roles.keys

    def _mode(self, column: int, key: str, rows: Ints, stamps: Floats) -> Series:
        """Give a tag for each word of an operating mode, which is 1 while the plant is in it, and otherwise 0."""
        columns = self._columns
        cells = columns.text(column).gather(rows).replace("", None)
        words = cells.drop_nulls().unique(maintain_order=True).to_list()
        if len(words) > MAX_COLUMNS // 10:
            raise InputError(f"{columns.name(column)} has {len(words):,} different words; check --mode-column")
        name = ".".join(filter(None, [key, columns.layout.names[column] or str(column + 1)]))
        tags = tuple(f"{name}={word}" for word in words)
        values = np.column_stack([(cells == word).cast(pl.Float64).to_numpy() for word in words])
        is_given = column in columns.layout.find(columns.options.mode_columns)
        if not is_given:
            self._screen.notes.append(
                f"{columns.name(column)} is taken as an operating mode, with the tags {listed(tags)}; if it is not "
                "one, give --status-column, --asset-column or --ignore-column"
            )
        series = Series(rows, tags, values, np.isfinite(values), not_on_plc=frozenset(() if is_given else tags))
        return self._stamped(series, stamps)

    def _stamped(self, series: Series, stamps: Floats) -> Series:
        """Give its stamps to a series that has the numbers of its rows in their place.

        Each series is converted apart, because the order of its rows shows which pass of a repeated hour is which.
        """
        rows = series.times
        times = self._roles.times
        timezone = self._columns.options.timezone
        utc = times.stamps.in_utc(timezone, rows) if times else stamps[rows]
        exists = np.isfinite(utc)
        if not exists.all():
            assert times
            self._screen.note_skipped_times(times.columns[0], rows[~exists], len(rows))
            series = series.rows(exists)
        are_local = bool(times and times.stamps.are_local and not timezone)
        return replace(series, times=utc[exists].astype(np.int64), source_rows=rows[exists], are_local=are_local)


def _by_commonest_spelling(groups: pl.DataFrame) -> dict[str, Ints]:
    """Join the groups whose keys differ only in wide letters, which a Chinese keyboard types now and then."""
    joined = groups.group_by(plain=pl.col("key").str.normalize("NFKC"), maintain_order=True).agg(
        pl.col("key").get(pl.col("index").list.len().arg_max()), pl.col("index")
    )
    return {
        key: np.sort(np.concatenate([part.to_numpy() for part in parts])).astype(np.int64)
        for key, parts in zip(joined["key"], joined["index"], strict=True)
    }

"""What every column of a table is for. Each is used, or is named as unused with the reason.

The user's options come first, then the headings, and then the cells. Where a choice would change the numbers and the
file does not settle it, the file is refused with the option that does.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from softsense.errors import InputError
from softsense.times import DAY
from softsense_train.historian.parsing import headings
from softsense_train.historian.parsing.assets import depends_on, find_assets
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.day_slots import may_be_slots, number_in
from softsense_train.historian.parsing.header import NoTable
from softsense_train.historian.parsing.kinds import Kind
from softsense_train.historian.parsing.status_columns import is_status, rated_columns
from softsense_train.historian.parsing.statuses import Meaning, are_plain_ratings, meaning_of
from softsense_train.historian.parsing.time_columns import TimeColumns, find_times

MAX_MODES = 20  # A column with more different words holds remarks.
MAX_EVENT_NUMBERS = 4  # columns; a log of events has a few, such as a limit and a priority


@dataclass
class Roles:
    """The columns of one table, by what they are for."""

    times: TimeColumns | None
    tag: int | None = None  # It names the tag of each row, in a long table.
    assets: list[int] = field(default_factory=list)
    values: list[int] = field(default_factory=list)
    statuses: dict[int, list[int]] = field(default_factory=dict)  # with the value columns that each rates
    units: dict[int, int] = field(default_factory=dict)  # the column that has the unit, by the value column
    modes: list[int] = field(default_factory=list)
    unused: dict[int, str] = field(default_factory=dict)  # with the reason

    @property
    def keys(self) -> list[int]:
        """The columns whose cells make up a tag's name."""
        return sorted(self.assets if self.tag is None else [self.tag, *self.assets])


def find_tables(columns: Columns, set_aside: Iterable[int] = ()) -> list[Roles]:
    """Give the roles for each of the tables that stand side by side in a sheet. Mostly there is one."""
    left_out = {*set_aside, *columns.layout.find(columns.options.ignored_columns)}
    among = [column for column in range(columns.width) if column not in left_out]
    blocks = find_times(columns, among)
    if len(blocks) < 2:
        return [_RoleFinder(columns, blocks[0] if blocks else None, among, is_alone=True).find()]
    # Each column of stamps serves the columns to its right. The first serves those to its left as well.
    edges = [0, *(min(block.columns) for block in blocks[1:]), columns.width]
    return [
        _RoleFinder(columns, block, [column for column in among if left <= column < right], is_alone=False).find()
        for block, left, right in zip(blocks, edges, edges[1:], strict=False)
    ]


def check_for_events(columns: Columns) -> None:
    """Raise `NoTable` for a log of events. Its few numbers are limits and priorities, and no samples of tags."""
    if len(columns.layout.columns(Kind.NUMBER)) > MAX_EVENT_NUMBERS or columns.options.value_columns:
        return
    has_urgency = any(map(headings.URGENCY.search, columns.layout.names))
    for column in columns.layout.columns(Kind.TEXT):
        heading = columns.layout.names[column]
        is_state = re.search("(?i)stat(e|us)|状态", heading)  # An "Alarm state" may stand beside each sample.
        may_be_message = has_urgency or (headings.MESSAGE.search(heading) and not is_state)
        if may_be_message and len(columns.labels(column)) > 1:
            is_sentence = columns.text(column).str.contains(r"\pL \pL|\p{Han}{4}")
            if 2 * is_sentence.sum() > columns.row_count:
                cause = f"it is a log of events, such as {columns.cite(0, column)}"
                raise NoTable(cause, remedy="give --value-column if it holds samples")


class _RoleFinder:
    """Takes the columns of one table out of `_free`, role by role, until none is left."""

    def __init__(self, columns: Columns, times: TimeColumns | None, among: Sequence[int], *, is_alone: bool) -> None:
        self._columns = columns
        self._names = columns.layout.names
        self._is_alone = is_alone
        self._roles = Roles(times)
        self._free = [column for column in among if not (times and column in times.columns)]
        if times:
            columns.mark_samples(self._free, np.isfinite(times.stamps.values))

    def find(self) -> Roles:
        options = self._columns.options
        roles = self._roles
        given_tags = self._take_named([options.tag_column] if options.tag_column else [])
        roles.assets = self._take_named(options.asset_columns)
        roles.modes = self._take_named(options.mode_columns)
        given_values = self._take_named(options.value_columns)
        statuses = self._take_named(options.status_columns)
        self._set_aside_blanks_and_times()

        if roles.times:
            roles.tag = given_tags[0] if given_tags else self._take_tag_column(given_values)
            if roles.tag is None:
                roles.units = self._take_units_beside_values()
            self._fill_merged_keys()
            roles.assets += self._take_assets(roles.times)
            self._set_aside_descriptions()
        is_long = roles.tag is not None
        statuses += self._take(column for column in self._free if is_status(self._columns, column, is_long=is_long))
        has_one_value = len(self._columns.headed(headings.VALUE, self._free)) == 1
        unit = self._take_unit() if is_long or (roles.assets and has_one_value) else None
        self._take_words()
        roles.values = sorted(given_values + self._take_values(is_long=is_long, are_given=bool(given_values)))
        if unit is not None:
            roles.units = dict.fromkeys(roles.values, unit)
        roles.statuses = rated_columns(self._columns, sorted(statuses), roles.values)
        return roles

    def _take(self, taken: Iterable[int]) -> list[int]:
        columns = list(taken)
        self._free = [column for column in self._free if column not in columns]
        return columns

    def _take_named(self, names: Sequence[str]) -> list[int]:
        return self._take(column for column in self._columns.layout.find(names) if column in self._free)

    def _set_aside(self, columns: Iterable[int], reason: str) -> None:
        self._roles.unused |= dict.fromkeys(self._take(columns), reason)

    def _set_aside_blanks_and_times(self) -> None:
        columns = self._columns
        self._take(column for column in self._free if not self._names[column] and not columns.written(column).any())
        remarks = columns.headed(headings.ONLY_REMARKS, self._free)
        self._set_aside((column for column in remarks if not columns.written(column).any()), "is empty")
        other_times = columns.layout.columns(Kind.STAMP, Kind.CLOCK)
        self._set_aside((column for column in self._free if column in other_times), "holds other times")

    def _take_tag_column(self, given_values: Sequence[int]) -> int | None:
        """Take the column that names each row's tag. A table that has none has a column for each tag."""
        columns = self._columns
        value_headed = [*given_values, *columns.headed(headings.VALUE, self._free)]
        reserved = {*value_headed, *columns.headed(headings.STATUS, self._free)}
        reserved.update(columns.headed(headings.UNIT, self._free))
        others = [column for column in self._free if column not in reserved]
        headed = columns.headed(headings.TAG, others)
        numeric = [column for column in self._free if column not in headed and not columns.has_text(column)]
        if value_headed or len([column for column in numeric if column not in reserved]) == 1:
            named = [column for column in headed if columns.has_text(column)]
            # A tag's number repeats itself, and a row's number does not.
            numbered = [column for column in headed if 2 * len(columns.labels(column)) <= columns.row_count]
            candidates = named or (numbered if value_headed else [])
            if candidates:
                return self._take([max(candidates, key=self._likeness_to_tags)])[0]
        # Words under an unknown heading name the tags only if no other tag's column would then be lost.
        has_one_value = len({*value_headed, *(column for column in numeric if column not in reserved)}) == 1
        has_bare_value = any(headings.BARE_VALUE.fullmatch(self._names[column].lstrip("_")) for column in value_headed)
        if (value_headed and has_one_value) or has_bare_value or not any(self._names):
            words = [column for column in others if columns.is_words(column)]
            candidates = [column for column in words if self._could_name_tags(column, is_nameless=not value_headed)]
            varying = [column for column in candidates if len(columns.labels(column)) > 1]
            return next(iter(self._take((varying or candidates)[:1])), None)
        return None

    def _likeness_to_tags(self, column: int) -> tuple[bool, int, bool, int]:
        """A tag's name repeats itself, unlike a row's id, and tells more rows apart than a description does."""
        label_count = len(self._columns.labels(column))
        return 2 * label_count <= self._columns.row_count, label_count, "tag" in self._names[column].lower(), column

    def _fill_merged_keys(self) -> None:
        """A report may name a tag or an asset only in the first of its rows."""
        headed = filter(self._columns.has_text, self._columns.headed(headings.ASSET, self._free))
        for column in [*self._roles.keys, *headed]:
            written = self._columns.written(column)
            if written[0] and 2 * written.sum() <= len(written):
                self._columns.fill_down(column)

    def _set_aside_descriptions(self) -> None:
        """Words that a tag always has are no status, even if they read "Fault count" or "Zero gas"."""
        columns = self._columns
        reserved = [*columns.headed(headings.STATUS, self._free), *columns.headed(headings.UNIT, self._free)]
        keys = pl.DataFrame([columns.cells(key).alias(str(key)) for key in self._roles.keys])
        for column in [column for column in self._free if column not in reserved and columns.is_words(column)]:
            labels = columns.labels(column)
            is_rating = are_plain_ratings(labels.head(MAX_MODES).to_list())
            if len(labels) > 1 and not is_rating and depends_on(columns.cells(column), keys):
                self._set_aside([column], "describes the tag")

    def _could_name_tags(self, column: int, *, is_nameless: bool) -> bool:
        columns = self._columns
        labels = columns.labels(column)
        are_statuses = any(meaning_of(label) is Meaning.GOOD for label in labels.head(MAX_MODES))
        is_filled = 2 * columns.written(column).sum() > columns.row_count
        is_other = headings.MODE.search(self._names[column]) or headings.REMARK.search(self._names[column])
        has_one_number = not is_nameless or len(columns.layout.columns(Kind.NUMBER)) <= 2
        return is_filled and has_one_number and not are_statuses and not is_other

    def _take_assets(self, times: TimeColumns) -> list[int]:
        columns = self._columns
        reserved = {*columns.headed(headings.STATUS, self._free), *columns.headed(headings.VALUE, self._free)}
        candidates = [column for column in self._free if column not in reserved]
        assets = find_assets(columns, times.stamps.values, self._roles.keys, candidates)
        for column in assets:
            is_unheaded_number = not columns.has_text(column) and not columns.headed(headings.ASSET, [column])
            if is_unheaded_number and self._may_be_times(map(str, columns.labels(column))):
                raise InputError(
                    f"{columns.name(column)} may number the parts of each day; give --time-column for the date and "
                    "for it if there are 24, 48 or 96 of them, or --asset-column if it numbers assets"
                )
        return self._take(assets)

    def _may_be_times(self, labels: Iterable[str]) -> bool:
        """Tell whether labels count up as hours or days do, in a table whose stamps have no time of day."""
        times = self._roles.times
        numbers = [number for label in labels if (number := number_in(label)) is not None]
        return times is not None and may_be_slots(numbers) and not (times.stamps.values % DAY > 0).any()

    def _take_units_beside_values(self) -> dict[int, int]:
        """A meter may write a column of units after each tag. A single column headed "Unit" may name an asset."""
        columns = self._columns
        numeric = columns.layout.columns(Kind.NUMBER)
        headed = columns.headed(headings.UNIT, self._free)
        units = [column for column in headed if column not in numeric and column - 1 in numeric]
        return {unit - 1: unit for unit in self._take(units)} if len(units) > 1 else {}

    def _take_unit(self) -> int | None:
        """Depths and limits may have units too. That of the values is the nearest to them."""
        units = self._columns.headed(headings.UNIT, self._free)
        if len(units) < 2:
            return next(iter(self._take(units)), None)
        values = self._columns.headed(headings.VALUE, range(self._columns.width))
        filled = [column for column in values if self._columns.written(column).any()]
        units.sort(key=lambda unit: min((abs(unit - value - 0.5) for value in filled), default=0))
        return self._take(units[:1])[0]

    def _take_words(self) -> None:
        """A column of a few repeated words is an operating mode. One of nothing but errors is a dead tag's."""
        columns = self._columns
        for column in [column for column in self._free if columns.is_words(column)]:
            labels = columns.labels(column)
            if len(labels) <= MAX_MODES and all(len(word) > 1 and meaning_of(word) is Meaning.BAD for word in labels):
                continue
            if len(labels) > min(MAX_MODES, max(columns.row_count / 2, 1)):
                self._set_aside([column], "holds free text")
            elif 2 * columns.written(column).sum() < columns.row_count:
                self._set_aside([column], f"holds a few remarks, such as {labels[0]!r}")
            elif len(labels) == 1:
                self._set_aside([column], f"is always {labels[0]!r}")
            else:
                self._roles.modes += self._take([column])

    def _take_values(self, *, is_long: bool, are_given: bool) -> list[int]:
        columns = self._columns
        if is_long:
            values = [] if are_given else self._long_table_values()
            self._set_aside([column for column in self._free if column not in values], "is not the value")
            return self._take(values)
        if any(self._names):
            # In a block, the only name may be over the stamps.
            named_by_block = [] if self._is_alone or not self._roles.times else [max(self._roles.times.columns) + 1]
            nameless = [column for column in self._free if not self._names[column] and column not in named_by_block]
            self._set_aside(nameless, "has no heading")
        if self._is_alone and not (self._free or are_given):
            remedy = f"check --separator and --heading-row; it has {columns.layout.listing}"
            raise NoTable("it has no column of values", remedy)
        if not are_given and self._may_be_times(self._names[column] for column in self._free):
            raise InputError(
                "its numbered columns may be hours or days; give --value-column for one of them if they are tags, or "
                "else export a date such as 2027-01-05 and the hours 1 to 24"
            )
        return self._take(self._free)

    def _long_table_values(self) -> list[int]:
        """Give the one column of values, or several that are never filled together, such as integers and floats."""
        columns = self._columns
        numeric = [column for column in self._free if np.isfinite(columns.numbers(column)).any()]
        headed = columns.headed(headings.VALUE, self._free)
        candidates = [column for column in headed if column in numeric] or headed[:1] or numeric
        if not candidates:
            raise NoTable("it names a tag in each row, but has no column of values", remedy="give --value-column")
        filled = np.sum([columns.written(column).to_numpy() for column in candidates], axis=0)
        if filled.max() <= 1:
            return candidates
        plainest = [column for column in candidates if headings.BARE_VALUE.fullmatch(self._names[column])]
        if len(plainest) == 1 or not any(self._names):
            return (plainest or candidates)[:1]
        choices = ", ".join(map(columns.name, candidates))
        raise InputError(f"each of {choices} may hold the values; give --value-column")

"""The options for reading an export: they say what a file cannot say about itself."""

from typing import Annotated, Literal

from msgspec import Meta

from softsense.settings.record import Record
from softsense.times import Duration, Interval


class ReadOptions(Record, frozen=True, kw_only=True, omit_defaults=True):
    """How to read an export. An option that is left out is worked out from the file, where that is possible.

    A column is named by its heading, or by its number from 1.
    """

    period: Interval | None = None  # the time between rows, where a file has no stamps or its tags share none
    rows: Literal["mean-end", "mean-start", "snapshot"] = "mean-end"
    timezone: str | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    hold: Duration | None = None  # how long a tag that is logged only on change keeps its value
    tags: str | None = None  # the path of a tag list

    sheets: tuple[str, ...] = ()
    separator: str | None = None  # one character, "tab" or "space"
    heading_row: Annotated[int, Meta(ge=0)] | None = None  # as an editor numbers it; 0 if there is none
    time_columns: tuple[str, ...] = ()
    time_format: str | None = None  # as for strptime, of the time columns' cells with a space between them
    tag_column: str | None = None
    value_columns: tuple[str, ...] = ()
    status_columns: tuple[str, ...] = ()
    good_statuses: tuple[str, ...] = ()
    asset_columns: tuple[str, ...] = ()
    mode_columns: tuple[str, ...] = ()
    ignored_columns: tuple[str, ...] = ()
    reference_column: str | None = None  # the analysis to take from a lab sheet that has several

    @property
    def named_columns(self) -> list[str]:
        """Every column that an option names."""
        tag_columns = [self.tag_column] if self.tag_column else []
        labels = [*tag_columns, *self.status_columns, *self.asset_columns, *self.mode_columns]
        return [*self.time_columns, *self.value_columns, *labels, *self.ignored_columns]

    def for_other_files(self) -> "ReadOptions":
        """Give what also holds for a lab sheet or a list beside the export, which has a layout of its own."""
        return ReadOptions(
            timezone=self.timezone,
            date_order=self.date_order,
            decimal=self.decimal,
            encoding=self.encoding,
            reference_column=self.reference_column,
        )

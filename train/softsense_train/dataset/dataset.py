"""The rows that training may look at, and the features that the sensor makes of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from softsense.arrays import Bools, Flags, Floats, Ints
from softsense.errors import InputError
from softsense.sensor.expression import Expression
from softsense.sensor.features.delay_buffer import DelayBuffer
from softsense.sensor.features.windows import Windows
from softsense.sensor.reasons import FAILED
from softsense.sensor.row_pipeline import BLOCK_ROWS
from softsense.sensor.rows import Rows
from softsense.sensor.spec import Feature, Grid, Input
from softsense.sensor.validation.range import RangeCheck
from softsense.tag_names import mode_tag
from softsense.times import format_stamp
from softsense_train.cleaning.analyser_faults import suspect_spans
from softsense_train.cleaning.decimal_slips import decimal_slips
from softsense_train.cleaning.stops import Stops, find_stops
from softsense_train.dataset.design_matrix import DesignMatrix, scaled_matrix
from softsense_train.numerics.ranges import plausible_limits, trained_range, within
from softsense_train.recipe import Recipe
from softsense_train.replaying import at_times

HOLD_ROWS = 3  # long enough to ride out a lost poll or two, too short for the plant to have moved far
MAX_SLIPS_LISTED = 5
LEAD_ROWS = 16  # about as far back as the windows that matter reach
MIN_TARGET_ROWS = 30  # With fewer, each validation fold would hold only a handful.
MAX_DATASET_ROWS = 2_000_000  # More would not fit a laptop's memory; a longer period makes fewer.


@dataclass(frozen=True)
class Dataset:
    """A history as rows on the model's grid, beside its targets. `prepare.prepare` makes one, and slicing cuts it."""

    recipe: Recipe  # complete, with the table's own spelling of each target
    grid: Grid
    tags: tuple[str, ...]  # the columns of `rows`
    rows: Rows
    target: Floats  # (rows,) what each row should estimate; NaN where that is unknown
    other_targets: Mapping[str, Floats]
    present_target: Floats  # (rows,) the target in each row itself, whatever the horizon
    stopped: Bools  # (rows,) where the plant was not running, or nothing shows how it was
    expressions: Mapping[str, Expression]  # of the derived tags
    eligible: tuple[str, ...]  # the measured and derived tags that may become inputs
    units: Mapping[str, str]
    dropped: Mapping[str, str]  # rows and tags that were ruled out, with the cause
    off_plc: frozenset[str]  # the tags that a gateway cannot read
    # (rows,) each reading behind a derived target. An outage shows in these, while the other tags move the target.
    readings: tuple[Floats, ...] = ()
    modes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the words of each column of modes
    described: Mapping[str, Input] = field(default_factory=dict)  # the measured tags' checks, once they are learned
    dropped_cells: Mapping[str, str] = field(default_factory=dict)  # as `dropped`, for some rows of single tags
    stops: Stops | None = None  # those that the history shows, where no `running_when` is given

    @property
    def hold(self) -> int:
        return HOLD_ROWS * self.grid.period

    @property
    def horizon(self) -> int:
        return int(self.recipe.horizon or 0)

    @property
    def own_past(self) -> list[str]:
        """The targets whose past is an input."""
        return [tag for tag in self.eligible if tag == self.recipe.target or tag in self.other_targets]

    @property
    def required(self) -> list[str]:
        """The inputs that selection may not drop."""
        return list(dict.fromkeys([*self.own_past, *self.recipe.forced]))

    @property
    def mode_tags(self) -> list[str]:
        return [mode_tag(column, word) for column, words in self.modes.items() for word in words]

    @cached_property
    def near_targets(self) -> Bools:
        """The rows that a model learns from: those with a target, and the few before each that its windows hold."""
        has_target = np.isfinite(self.target)
        targets_ahead = np.convolve(has_target, np.ones(LEAD_ROWS + 1))[LEAD_ROWS:]
        near: Bools = (targets_ahead > 0) & ~self.stopped
        return near

    @cached_property
    def target_limits(self) -> tuple[float, float]:
        """Outside these, a target is no measurement."""
        return plausible_limits(self.target, self.recipe.clean)

    def earliest_lag(self, tag: str) -> int:
        """Give the newest row of a tag that a model may use. A target's present row would be the answer itself."""
        earliest = 1 if tag in self.own_past and not self.horizon else 0
        if tag not in self.recipe.dead_time:
            return earliest
        shortest, _ = self.recipe.dead_time_bounds(tag)
        return max(self._lag_of(shortest), earliest)

    def latest_lag(self, tag: str) -> int | None:
        """Give the most rows that a tag's dead time may be, if the recipe says. Its effect may last for longer."""
        if tag not in self.recipe.dead_time:
            return None
        _, longest = self.recipe.dead_time_bounds(tag)
        return max(self._lag_of(longest), self.earliest_lag(tag))

    def __getitem__(self, part: slice) -> "Dataset":
        return replace(
            self,
            rows=self.rows[part],
            target=self.target[part],
            other_targets={tag: values[part] for tag, values in self.other_targets.items()},
            present_target=self.present_target[part],
            stopped=self.stopped[part],
            readings=tuple(values[part] for values in self.readings),
        )

    def with_recipe(self, recipe: Recipe) -> "Dataset":
        """Give the same rows with a recipe that differs only in how the model is made."""
        return replace(self, recipe=recipe)

    def without_analyser_faults(self) -> "Dataset":
        """Blank the targets from when the analyser was plainly not measuring, and from the hold-off after that."""
        recipe = self.recipe
        if recipe.keep_suspect or recipe.reference:
            return self
        times = self.rows.time
        other_tags = self.rows.values
        if self.own_past:
            other_tags = other_tags[:, [column for column, tag in enumerate(self.tags) if tag != recipe.target]]
        present_target = self.present_target.copy()
        dropped = dict(self.dropped)
        watched = [np.where(np.isnan(present_target), np.nan, values) for values in self.readings] or [
            self.present_target
        ]
        for start, stop, cause in (span for values in watched for span in suspect_spans(values, other_tags)):
            last_time = int(times[stop - 1])
            present_target[start : times.searchsorted(last_time + (recipe.hold_off or 0), side="right")] = np.nan
            dropped[f"{format_stamp(int(times[start]))} to {format_stamp(last_time)}"] = f"the target was {cause}"

        blanked_times = times[np.isnan(present_target) & np.isfinite(self.present_target)]
        return replace(
            self,
            target=np.where(np.isin(times + self.horizon, blanked_times), np.nan, self.target),
            present_target=present_target,
            stopped=self.stopped | np.isin(times, blanked_times),
            dropped=dropped,
        )

    def without_stops(self) -> "Dataset":
        """Treat the stops that the history shows as if `running_when` had named them."""
        if self.recipe.running_when or self.recipe.keep_suspect:
            return self
        on_plc = [tag for tag in self.tags if tag not in self.own_past and tag not in self.mode_tags]
        stops = find_stops({tag: self.column(tag) for tag in on_plc}, self.present_target)
        if stops is None:
            return self
        times = self.rows.time
        looks_into_stop = np.isin(times + self.horizon, times[stops.rows])
        return replace(
            self,
            target=np.where(stops.rows | looks_into_stop, np.nan, self.target),
            present_target=np.where(stops.rows, np.nan, self.present_target),
            stopped=self.stopped | stops.rows,
            dropped={**self.dropped, f"{stops.rows.sum():,} rows": "look like a stopped plant's"},
            stops=stops,
        )

    def without_decimal_slips(self, training_results: Floats) -> "Dataset":
        """Blank the lab results that the results of the training rows show to be mistyped."""
        if not self.recipe.reference:
            return self
        is_slip = decimal_slips(self.present_target, training_results)
        if not is_slip.any():
            return self
        times = self.rows.time[is_slip].tolist()
        slips = [
            f"{value:g} at {format_stamp(time)}"
            for time, value in zip(times, self.present_target[is_slip], strict=True)
        ]
        listed = ", ".join(slips[:MAX_SLIPS_LISTED])
        return replace(
            self,
            target=np.where(decimal_slips(self.target, training_results), np.nan, self.target),
            present_target=np.where(is_slip, np.nan, self.present_target),
            dropped={**self.dropped, f"{len(slips)} lab results": f"seem to have a misplaced decimal point: {listed}"},
        )

    def without_target_outliers(self) -> "Dataset":
        """Blank the targets that are no measurement. This is for learning: a score counts every one."""
        other_targets = {tag: self._without_outliers(values) for tag, values in self.other_targets.items()}
        return replace(self, target=self._without_outliers(self.target), other_targets=other_targets)

    def column(self, tag: str) -> Floats:
        """Give the (rows,) values of a measured or derived tag."""
        if tag in self.expressions:
            expression = self.expressions[tag]
            return expression({source: self.column(source) for source in expression.tags})
        return self.rows.values[:, self.tags.index(tag)]

    def running(self, tag: str) -> Floats:
        """Give a tag's column, with NaN in the rows in which the plant was stopped."""
        return np.where(self.stopped, np.nan, self.column(tag)) if self.stopped.any() else self.column(tag)

    def ahead(self, tag: str) -> Floats:
        """Give what a forecast of an input should say at each row."""
        return self._without_outliers(at_times(self.rows.time, self.column(tag), self.rows.time + self.horizon))

    def inputs(self, tags: Sequence[str]) -> tuple[Input, ...]:
        """Describe these tags with their trained ranges, and then the measured tags behind any derived ones."""
        sources = [source for tag in tags if tag in self.expressions for source in self.expressions[tag].tags]
        return tuple(self._describe_input(tag) for tag in dict.fromkeys([*tags, *sources]))

    def checked(self, inputs: Sequence[Input], part: slice = slice(None)) -> tuple[Rows, Flags]:
        """Give some rows of these inputs as the sensor's range check leaves them."""
        rows = self.rows[part]
        columns = [self.tags.index(entry.tag) for entry in inputs if entry.expression is None]
        return RangeCheck(inputs).apply(Rows(rows.time, rows.values[:, columns], rows.cover[:, columns]))

    def blocks(self) -> list[slice]:
        """Cut the rows into blocks, for work that would take too much memory on all of them at once."""
        return [slice(start, start + BLOCK_ROWS) for start in range(0, len(self.rows), BLOCK_ROWS)]

    def feature_pieces(self, inputs: Sequence[Input], features: Sequence[Feature]) -> Iterator[Floats]:
        """Yield (rows, features) a piece at a time, by the sensor's own code, with NaN where an input has failed."""
        tags = [entry.tag for entry in inputs]
        period = self.grid.period
        delay_buffer = DelayBuffer(Windows(features, tags, period), inputs, period, self.hold)
        columns = [tags.index(feature.tag) for feature in features]
        for block in self.blocks():
            for means, flags in delay_buffer.push(*self.checked(inputs, block)):
                if flags.max() >= FAILED:
                    means[flags[:, columns] >= FAILED] = np.nan
                yield means

    def feature_values(self, inputs: Sequence[Input], features: Sequence[Feature], rows: Ints | None = None) -> Floats:
        """Give (rows, features) for every row, or only for these."""
        is_wanted = np.zeros(len(self.rows), bool)
        is_wanted[slice(None) if rows is None else rows] = True
        pieces = []
        start = 0
        for piece in self.feature_pieces(inputs, features):
            pieces.append(piece[is_wanted[start : start + len(piece)]])
            start += len(piece)
        return np.concatenate(pieces)

    def design_matrix(
        self,
        tags: Sequence[str],
        features: Sequence[Feature],
        other_outputs: Mapping[str, Floats],
        max_rows: int = MAX_DATASET_ROWS,
    ) -> DesignMatrix:
        """Give the rows that the sensor would estimate and that have every target, scaled as the recipe says."""
        labelled = self._labelled_rows(other_outputs, max_rows)
        x = self.feature_values(self.inputs(tags), features, labelled)
        is_complete = np.isfinite(x).all(axis=1)
        rows = labelled[is_complete]
        if len(rows) < MIN_TARGET_ROWS:
            raise InputError(
                f"only {len(rows)} rows hold the target and all of {list(tags)}; leave out tags with many gaps."
            )
        outputs = {tag: values[rows] for tag, values in other_outputs.items()}
        return scaled_matrix(tuple(features), x[is_complete], self.target[rows], rows, self.recipe.scaling, outputs)

    def rough_matrix(
        self, tags: Sequence[str], features: Sequence[Feature], max_rows: int = MAX_DATASET_ROWS
    ) -> DesignMatrix:
        """Give every row that has a target, standardised, with a failed input at its mean.

        This is for comparing many tags, where leaving out each one's failed rows would leave few.
        """
        rows = self._labelled_rows({}, max_rows)
        x = self.feature_values(self.inputs(tags), features, rows)
        return scaled_matrix(tuple(features), x, self.target[rows], rows)

    def _lag_of(self, dead_time: int) -> int:
        """Give the whole rows back at which a dead time in ms lies. A forecast's horizon uses up some of it."""
        return (dead_time - self.horizon) // self.grid.period

    def _labelled_rows(self, other_outputs: Mapping[str, Floats], max_rows: int) -> Ints:
        """Give the places of the rows that have every target, thinned evenly to at most `max_rows`."""
        rows = np.flatnonzero(np.isfinite([self.target, *other_outputs.values()]).all(axis=0))
        stride = max(math.ceil(len(rows) / max_rows), 1)
        return rows[::stride]

    def _describe_input(self, tag: str) -> Input:
        if tag in self.described:
            return self.described[tag]
        if tag in self.mode_tags:
            return Input(tag, 0.0, 1.0)
        values = self.column(tag)[self.near_targets]
        limits = None if self.recipe.clean == "spikes" else plausible_limits(values, self.recipe.clean)
        low, high = trained_range(within(values, limits) if limits else values)
        expression = self.expressions[tag].text if tag in self.expressions else None
        return Input(tag, low, high, unit=self.units.get(tag, ""), expression=expression, limits=limits)

    def _without_outliers(self, values: Floats) -> Floats:
        return within(values, plausible_limits(values, self.recipe.clean))

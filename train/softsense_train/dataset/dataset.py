"""The rows that training may look at, and the features that the sensor makes of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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
from softsense.times import format_stamp
from softsense_train.cleaning.analyser_faults import suspect_spans
from softsense_train.dataset.design_matrix import DesignMatrix, scaled_matrix
from softsense_train.numerics.ranges import plausible_limits, trained_range, within
from softsense_train.predict import at_times
from softsense_train.recipe import Recipe

HOLD_ROWS = 3  # long enough to ride out a lost poll or two, too short for the plant to have moved far
MIN_TARGET_ROWS = 30
MAX_DATASET_ROWS = 2_000_000


@dataclass(frozen=True)
class Dataset:
    recipe: Recipe  # complete, with the table's own spelling of each target
    grid: Grid
    tags: tuple[str, ...]  # the columns of `rows`
    rows: Rows
    target: Floats  # (rows,) what each row should estimate; NaN where that is unknown
    other_targets: Mapping[str, Floats]
    present_target: Floats  # (rows,) the target in each row itself, whatever the horizon
    stopped: Bools  # (rows,) where the plant was not running, or nothing shows how it was
    expressions: Mapping[str, Expression]
    eligible: tuple[str, ...]  # the measured and derived tags that may become inputs
    units: Mapping[str, str]
    dropped: Mapping[str, str]  # rows and tags that were ruled out, with the cause
    off_plc: frozenset[str]  # the tags that a gateway cannot read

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
        return [*self.own_past, *self.recipe.manipulated]

    def earliest_lag(self, tag: str) -> int:
        """A target's present row is the answer itself, unless the answer lies ahead."""
        return int(tag in self.own_past and not self.horizon)

    def __getitem__(self, part: slice) -> "Dataset":
        others = {tag: values[part] for tag, values in self.other_targets.items()}
        return replace(
            self,
            rows=self.rows[part],
            target=self.target[part],
            other_targets=others,
            present_target=self.present_target[part],
            stopped=self.stopped[part],
        )

    def with_recipe(self, recipe: Recipe) -> "Dataset":
        """For a recipe that differs only in how the model is made."""
        return replace(self, recipe=recipe)

    def without_suspect_spans(self) -> "Dataset":
        """Without the targets from when the analyser was plainly not measuring, and from the hold-off after."""
        if self.recipe.keep_suspect or self.recipe.reference:
            return self
        present, times, dropped = self.present_target.copy(), self.rows.time, dict(self.dropped)
        others = (
            self.rows.values[:, [i for i, tag in enumerate(self.tags) if tag != self.recipe.target]]
            if self.own_past
            else self.rows.values
        )
        for start, stop, cause in suspect_spans(self.present_target, others):
            present[start : times.searchsorted(times[stop - 1] + (self.recipe.hold_off or 0), side="right")] = np.nan
            dropped[f"{format_stamp(int(times[start]))} to {format_stamp(int(times[stop - 1]))}"] = (
                f"the target was {cause}"
            )
        lost = times[np.isnan(present) & np.isfinite(self.present_target)]
        return replace(
            self,
            target=np.where(np.isin(times + self.horizon, lost), np.nan, self.target),
            present_target=present,
            stopped=self.stopped | np.isin(times, lost),
            dropped=dropped,
        )

    def cleaned(self) -> "Dataset":
        """Without the targets that are no measurement. This is for learning: a score counts every one."""
        others = {tag: self._cleaned(values) for tag, values in self.other_targets.items()}
        return replace(self, target=self._cleaned(self.target), other_targets=others)

    def ahead(self, tag: str) -> Floats:
        """What a forecast of an input should give at each row."""
        return self._cleaned(at_times(self.rows.time, self.column(tag), self.rows.time + self.horizon))

    def column(self, tag: str) -> Floats:
        if tag in self.expressions:
            return self.expressions[tag]({source: self.column(source) for source in self.expressions[tag].tags})
        return self.rows.values[:, self.tags.index(tag)]

    def running(self, tag: str) -> Floats:
        """A tag's column, without the rows in which the plant was stopped."""
        return np.where(self.stopped, np.nan, self.column(tag)) if self.stopped.any() else self.column(tag)

    def inputs(self, tags: Sequence[str]) -> tuple[Input, ...]:
        """Describe these tags, and then the measured tags behind any derived ones."""
        sources = [source for tag in tags if tag in self.expressions for source in self.expressions[tag].tags]
        return tuple(self._input(tag) for tag in dict.fromkeys([*tags, *sources]))

    def checked(self, inputs: Sequence[Input], part: slice = slice(None)) -> tuple[Rows, Flags]:
        rows, measured = self.rows[part], [self.tags.index(entry.tag) for entry in inputs if entry.expression is None]
        return RangeCheck(inputs)(Rows(rows.time, rows.values[:, measured], rows.cover[:, measured]))

    def blocks(self) -> list[slice]:
        """For work that would take too much memory on all rows at once."""
        return [slice(start, start + BLOCK_ROWS) for start in range(0, len(self.rows), BLOCK_ROWS)]

    def feature_pieces(self, inputs: Sequence[Input], features: Sequence[Feature]) -> Iterator[Floats]:
        """(rows, features) a piece at a time, exactly as the sensor computes them; NaN where an input has failed."""
        names = [entry.tag for entry in inputs]
        history = DelayBuffer(Windows(features, names, self.grid.period), len(names), self.grid.period, self.hold)
        columns = [names.index(feature.tag) for feature in features]
        for means, flags in (piece for part in self.blocks() for piece in history.push(*self.checked(inputs, part))):
            yield np.where(flags[:, columns] & FAILED, np.nan, means) if flags.max() >= FAILED else means

    def feature_values(self, inputs: Sequence[Input], features: Sequence[Feature], rows: Ints | None = None) -> Floats:
        """For every row, or only for these."""
        wanted, pieces, done = np.zeros(len(self.rows), bool), [], 0
        wanted[slice(None) if rows is None else rows] = True
        for piece in self.feature_pieces(inputs, features):
            pieces.append(piece[wanted[done : (done := done + len(piece))]])
        return np.concatenate(pieces)

    def design_matrix(
        self,
        tags: Sequence[str],
        features: Sequence[Feature],
        others: Mapping[str, Floats],
        most_rows: int = MAX_DATASET_ROWS,
    ) -> DesignMatrix:
        """The rows that the sensor would estimate and that have every target, scaled as the recipe says."""
        rows = self._with_targets(others, most_rows)
        x = self.feature_values(self.inputs(tags), features, rows)
        rows, x = rows[whole := np.isfinite(x).all(axis=1)], x[whole]
        if len(rows) < MIN_TARGET_ROWS:
            raise InputError(f"only {len(rows)} rows hold the target and all of {list(tags)}; leave patchy tags out.")
        kept = {tag: values[rows] for tag, values in others.items()}
        return scaled_matrix(tuple(features), x, self.target[rows], rows, self.recipe.scaling, kept)

    def rough_matrix(
        self, tags: Sequence[str], features: Sequence[Feature], most_rows: int = MAX_DATASET_ROWS
    ) -> DesignMatrix:
        """The rows that have a target, standardised, with a failed input at its mean: for comparing many tags."""
        rows = self._with_targets({}, most_rows)
        x = self.feature_values(self.inputs(tags), features, rows)
        return scaled_matrix(tuple(features), x, self.target[rows], rows)

    def _with_targets(self, others: Mapping[str, Floats], most_rows: int) -> Ints:
        rows = np.flatnonzero(np.isfinite([self.target, *others.values()]).all(axis=0))
        return rows[:: -(-len(rows) // most_rows) or 1]

    def _input(self, tag: str) -> Input:
        values = self.running(tag)
        limits = None if self.recipe.clean == "spikes" else plausible_limits(values, self.recipe.clean)
        low, high = trained_range(within(values, limits) if limits else values)
        expression = self.expressions[tag].text if tag in self.expressions else None
        return Input(tag, low, high, unit=self.units.get(tag, ""), expression=expression, limits=limits)

    def _cleaned(self, values: Floats) -> Floats:
        return within(values, plausible_limits(values, self.recipe.clean))

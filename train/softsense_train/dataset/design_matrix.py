"""A design matrix is what a model learns from: scaled features and their target, in the order of time."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Feature
from softsense_train.numerics.splits import forward_folds
from softsense_train.recipe import Scaling


@dataclass(frozen=True)
class SequenceStore:
    """The windows of a recurrent network. They overlap, so each step is stored once and not once for each window."""

    values: Floats  # (places, tags), oldest first
    ends: Ints  # (rows,) the place of each window's newest step
    steps: int


def store_sequences(pieces: Iterable[Floats], tags: int) -> SequenceStore:
    """Store pieces of (rows, steps x tags) windows. One that carries on from the last adds only its newest step."""
    values = []
    steps_added = []
    for piece in pieces:
        windows = np.nan_to_num(piece.reshape(len(piece), -1, tags)[:, ::-1])  # (rows, steps, tags), oldest step first
        is_new = np.ones(windows.shape[:2], bool)
        starts_afresh = (windows[1:, :-1] != windows[:-1, 1:]).any(axis=(1, 2))
        is_new[1:, :-1] = starts_afresh[:, None]
        values.append(windows[is_new])
        steps_added.append(is_new.sum(axis=1))
    return SequenceStore(np.concatenate(values), ends=np.concatenate(steps_added).cumsum() - 1, steps=windows.shape[1])


@dataclass(frozen=True)
class DesignMatrix:
    features: tuple[Feature, ...]
    x: Floats  # (rows, features); with a `store`, only each tag's newest step
    y: Floats  # (rows,)
    rows: Ints  # each row's place in the dataset
    x_scaling: Floats  # (2, features) offsets and scales: scaled = (engineering units - offset) / scale
    y_scaling: Floats  # (2,)
    other_outputs: Mapping[str, Floats] = field(default_factory=dict)  # scaled; for a family that learns several
    high_pass_rows: int = 0  # rows in the trailing mean that a fit should take off, if its family can
    store: SequenceStore | None = None  # for a recurrent family
    explained: Floats | None = None  # (rows,) the part of the target that a signed member gives, and `y` lacks

    @property
    def folds(self) -> list[slice]:
        return forward_folds(len(self.y))

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys(feature.tag for feature in self.features))

    @property
    def whole_y(self) -> Floats:
        """The target with any explained part put back."""
        return self.y if self.explained is None else self.y + self.explained

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, part: slice) -> "DesignMatrix":
        return replace(
            self,
            x=self.x[part],
            y=self.y[part],
            rows=self.rows[part],
            other_outputs={tag: values[part] for tag, values in self.other_outputs.items()},
            store=None if self.store is None else replace(self.store, ends=self.store.ends[part]),
            explained=None if self.explained is None else self.explained[part],
        )

    def of(self, features: Sequence[Feature]) -> "DesignMatrix":
        """Give the same rows with only some of the features."""
        if tuple(features) == self.features:
            return self
        column_of = {feature: column for column, feature in enumerate(self.features)}
        columns = [column_of[feature] for feature in features]
        return replace(self, features=tuple(features), x=self.x[:, columns], x_scaling=self.x_scaling[:, columns])

    def thinned(self, max_rows: int) -> "DesignMatrix":
        """Give at most `max_rows` of the rows, spread evenly."""
        return self[:: math.ceil(len(self.y) / max_rows)]

    def fold_errors(self, estimate: "FoldEstimator", folds: Iterable[slice] | None = None) -> list[Floats]:
        """Cross-validate forward in time, and give the scaled errors of each fold.

        For each fold, `estimate(training, validation)` fits on all earlier rows and estimates the fold's own. It
        gives (rows,) estimates, or (rows, candidates) where one fit serves several; the errors have the same shape.
        """
        errors = []
        for fold in self.folds if folds is None else folds:
            validation = self[fold]
            estimates = estimate(self[: fold.start], validation)
            errors.append(estimates - (validation.y if estimates.ndim == 1 else validation.y[:, None]))
        return errors

    def with_store(self, features: tuple[Feature, ...], store: SequenceStore) -> "DesignMatrix":
        """Widen a matrix of each tag's newest step to whole windows, with every step scaled as the newest is."""
        offset, scale = self.x_scaling
        scaled = SequenceStore((store.values - offset) / scale, store.ends[self.rows], store.steps)
        return replace(self, features=features, x_scaling=np.tile(self.x_scaling, store.steps), store=scaled)

    def sequences(self, rows: Ints | slice = slice(None)) -> Floats:
        """Give the (..., steps, tags) windows of these rows from the store, oldest step first."""
        assert self.store is not None
        places = self.store.ends[rows][..., None] + np.arange(1 - self.store.steps, 1)
        return self.store.values.take(places, axis=0)

    def windows(self) -> Floats:
        """Give (rows, features) as a forward pass takes them."""
        return self.x if self.store is None else self.sequences()[:, ::-1].reshape(len(self.y), -1)


FoldEstimator = Callable[[DesignMatrix, DesignMatrix], Floats]


def scaled_matrix(
    features: tuple[Feature, ...],
    x: Floats,
    y: Floats,
    rows: Ints,
    scaling: Scaling = "standard",
    other_outputs: Mapping[str, Floats] | None = None,
) -> DesignMatrix:
    """Scale values that are in engineering units. A missing feature takes its column's offset, such as its mean."""
    scaled_x, x_scaling = _scaled(x, scaling)
    scaled_y, y_scaling = _scaled(y, scaling)
    return DesignMatrix(
        features=features,
        x=np.nan_to_num(scaled_x, copy=False),
        y=scaled_y,
        rows=rows,
        x_scaling=x_scaling,
        y_scaling=y_scaling,
        other_outputs={tag: _scaled(values, scaling)[0] for tag, values in (other_outputs or {}).items()},
    )


def _scaled(values: Floats, scaling: Scaling) -> tuple[Floats, Floats]:
    """Give the scaled columns, and their offsets and scales. Min-max scaling is to the range from -1 to 1."""
    if scaling == "min-max":
        low = np.nanmin(values, axis=0)
        high = np.nanmax(values, axis=0)
        offset = (low + high) / 2
        scale = (high - low) / 2
    else:
        offset = np.nanmean(values, axis=0)
        scale = np.nanstd(values, axis=0)
    scale = np.where(scale > 1e-12 * np.abs(offset), scale, 1.0)  # A constant's spread is only rounding error.
    return (values - offset) / scale, np.array([offset, scale])

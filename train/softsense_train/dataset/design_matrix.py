"""A regression problem: scaled features and target, in time order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from softsense.arrays import Floats, Ints
from softsense.sensor.spec import Feature
from softsense_train.numerics.splits import forward_folds
from softsense_train.recipe import Scaling


@dataclass(frozen=True)
class SequenceStore:
    """Overlapping windows, stored once."""

    values: Floats  # (places, tags), oldest first
    ends: Ints  # (rows,) the place of each window's newest step
    steps: int


def store_sequences(pieces: Iterable[Floats], tags: int) -> SequenceStore:
    """From pieces of (rows, steps x tags) windows. One that carries on from the last adds only its newest step."""
    values, lengths = [], []
    for piece in pieces:
        windows = np.nan_to_num(piece.reshape(len(piece), -1, tags)[:, ::-1])
        new = np.ones(windows.shape[:2], bool)
        new[1:, :-1] = (windows[1:, :-1] != windows[:-1, 1:]).any(axis=(1, 2))[:, None]
        values.append(windows[new])
        lengths.append(new.sum(axis=1))
    return SequenceStore(np.concatenate(values), np.concatenate(lengths).cumsum() - 1, windows.shape[1])


@dataclass(frozen=True)
class DesignMatrix:
    features: tuple[Feature, ...]
    x: Floats  # (rows, features)
    y: Floats  # (rows,)
    rows: Ints  # each row's place in the study
    x_scaling: Floats  # (2, features): scaled = (engineering units - offset) / scale
    y_scaling: Floats  # (2,)
    other_outputs: Mapping[str, Floats] = field(default_factory=dict)  # scaled; for a family that learns several
    high_pass_rows: int = 0  # rows in the trailing mean that a fit should take off, if its family can
    # A recurrent family's windows overlap, so they are not copied out: `x` then has only each tag's newest row.
    store: SequenceStore | None = None
    explained: Floats | None = None  # (rows,) the part of the target that another member gives, and `y` lacks

    @property
    def folds(self) -> list[slice]:
        return forward_folds(len(self.y))

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys(feature.tag for feature in self.features))

    @property
    def whole_y(self) -> Floats:
        return self.y if self.explained is None else self.y + self.explained

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, part: slice) -> "DesignMatrix":
        others = {tag: values[part] for tag, values in self.other_outputs.items()}
        explained = None if self.explained is None else self.explained[part]
        store = self.store and replace(self.store, ends=self.store.ends[part])
        return replace(
            self,
            x=self.x[part],
            y=self.y[part],
            rows=self.rows[part],
            other_outputs=others,
            store=store,
            explained=explained,
        )

    def of(self, features: Sequence[Feature]) -> "DesignMatrix":
        """With only some of its features."""
        if tuple(features) == self.features:
            return self
        place = {feature: i for i, feature in enumerate(self.features)}
        columns = [place[feature] for feature in features]
        return replace(self, features=tuple(features), x=self.x[:, columns], x_scaling=self.x_scaling[:, columns])

    def sequences(self, rows: Ints | slice = slice(None)) -> Floats:
        """(..., steps, tags): the windows of these rows, oldest step first."""
        assert self.store is not None
        return self.store.values.take(self.store.ends[rows][..., None] + np.arange(1 - self.store.steps, 1), axis=0)

    def windows(self) -> Floats:
        """(rows, features), as a forward pass takes them."""
        return self.x if self.store is None else self.sequences()[:, ::-1].reshape(len(self.y), -1)

    def with_store(self, features: tuple[Feature, ...], store: SequenceStore) -> "DesignMatrix":
        """Widen a problem of each tag's newest row to whole windows, every step scaled as the newest is."""
        scaled = SequenceStore(
            (store.values - self.x_scaling[0]) / self.x_scaling[1], store.ends[self.rows], store.steps
        )
        return replace(self, features=features, x_scaling=np.tile(self.x_scaling, store.steps), store=scaled)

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

    def thinned(self, most_rows: int) -> "DesignMatrix":
        return self[:: -(-len(self.y) // most_rows)]


FoldEstimator = Callable[[DesignMatrix, DesignMatrix], Floats]


def scaled_matrix(
    features: tuple[Feature, ...],
    x: Floats,
    y: Floats,
    rows: Ints,
    scaling: Scaling = "standard",
    other_outputs: Mapping[str, Floats] | None = None,
) -> DesignMatrix:
    """A missing feature takes its column's offset: under standard scaling, its mean."""
    (x, x_scaling), (y, y_scaling) = _scaled(x, scaling), _scaled(y, scaling)
    others = {tag: _scaled(values, scaling)[0] for tag, values in (other_outputs or {}).items()}
    return DesignMatrix(features, np.nan_to_num(x, copy=False), y, rows, x_scaling, y_scaling, others)


def _scaled(values: Floats, scaling: Scaling) -> tuple[Floats, Floats]:
    if scaling == "min-max":  # to [-1, 1]
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        offset, scale = (low + high) / 2, (high - low) / 2
    else:
        offset, scale = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    scale = np.where(scale > 1e-12 * np.abs(offset), scale, 1.0)
    return (values - offset) / scale, np.array([offset, scale])

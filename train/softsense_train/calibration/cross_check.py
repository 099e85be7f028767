"""How the measured inputs move together, and which other tags are worth having as spares for them."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Floats
from softsense.sensor.spec import Relation
from softsense.sensor.validation.cross_check import MAX_ERROR, CrossCheck
from softsense_train.numerics.splits import forward_folds

MAX_RELATION_ROWS = 30_000
MAX_RELATED = 64
SPARES_AN_INPUT, MAX_SPARES = 2, 8  # where one disagrees with its input, a second says which is right
WORTH_WIRING = 0.6  # a spare must leave at most this share of the error in working an input out
RESOLUTION = 1e-4  # of a tag's variance: no two instruments are taken to agree better than this
OUTAGE_ROWS, HARMLESS = 50, 0.1  # of a tag's spread
QUANTILE, MARGIN, MIN_LIMIT = 0.998, 1.3, 5.0


def choose_spares(columns: Mapping[str, Floats], inputs: Sequence[str]) -> list[str]:
    """Of the other tags in `columns`, for each of the `inputs` in turn, those that tell most about it."""
    tags, spares = list(columns), list[str]()
    if not inputs:
        return []
    values = np.column_stack(list(columns.values()))
    values = np.nan_to_num(values - np.nanmean(values, axis=0))
    correlations = _correlations(values)
    for tag in inputs:
        own, known = tags.index(tag), [tags.index(other) for other in (*inputs, *spares) if other != tag]
        explained = correlations[:, known] @ np.linalg.solve(correlations[np.ix_(known, known)], correlations[known])
        left = correlations - explained
        errors = np.sqrt(np.maximum(left[own, own] - left[own] ** 2 / np.maximum(left.diagonal(), 1e-12), 0))
        errors[[own, *known]] = np.inf
        enough = min(WORTH_WIRING * np.sqrt(left[own, own]), MAX_ERROR)
        spares += [tags[i] for i in errors.argsort()[:SPARES_AN_INPUT] if errors[i] < enough]
    return spares[:MAX_SPARES]


def learn_relations(columns: Mapping[str, Floats]) -> tuple[Relation, ...]:
    """Limits come from forward folds, so that they allow for the way in which relations themselves drift."""
    if len(tags := list(columns)[:MAX_RELATED]) < 2:
        return ()
    values = np.column_stack([columns[tag] for tag in tags])
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < 20 * len(tags):
        return ()
    lag, every = min(OUTAGE_ROWS, len(values) // 4), len(values) // MAX_RELATION_ROWS + 1
    values, changes = values[::every], values[lag::every] - values[:-lag:every]
    everything, errors = bytes([1] * len(tags)), []
    for fold in forward_folds(len(values)):
        earlier = CrossCheck(_fitted(tags, values[: fold.start]), ())
        pattern = earlier.pattern(everything)
        errors.append((values[fold] - earlier.mean) / earlier.spread @ pattern.scoring * pattern.error * earlier.spread)
    relations = CrossCheck(fitted := _fitted(tags, values), ())
    error = relations.pattern(everything).error
    scores = np.abs(np.concatenate(errors)) / (error * relations.spread)
    inflation = np.maximum(np.sqrt(np.mean(scores**2, axis=0)), 1)
    limits = np.maximum(MARGIN * np.quantile(scores, QUANTILE, axis=0), MIN_LIMIT)
    # Tags whose levels agree may still go their own ways for as long as an outage lasts.
    changes /= relations.spread
    missed = (changes @ relations.pattern(everything).scoring * error).std(axis=0)
    helps = missed < np.maximum(MAX_ERROR * changes.std(axis=0), HARMLESS)
    return tuple(
        replace(
            own,
            inflation=float(inflation[i]) if helps[i] else None,
            limit=float(limits[i]) if error[i] <= MAX_ERROR else None,
        )
        for i, own in enumerate(fitted)
    )


def _fitted(tags: Sequence[str], values: Floats) -> list[Relation]:
    mean, spread = values.mean(axis=0), values.std(axis=0)
    correlations = _correlations(values - mean).round(9)
    return [
        Relation(tag, float(mean[i]), float(spread[i]) or 1.0, tuple(correlations[i].tolist()))
        for i, tag in enumerate(tags)
    ]


def _correlations(centred: Floats) -> Floats:
    scaled = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    correlations: Floats = scaled.T @ scaled * (1 - RESOLUTION)
    np.fill_diagonal(correlations, 1)
    return correlations

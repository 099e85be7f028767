"""Learning how the measured inputs move together, and which other tags are worth having as spares for them."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Bools, Floats
from softsense.sensor.smoothing import smoothed
from softsense.sensor.spec import Relation
from softsense.sensor.validation.cross_check import MAX_ERROR, CrossCheck
from softsense_train.numerics.splits import forward_folds

MAX_RELATION_ROWS = 30_000  # A correlation gains nothing from more.
MIN_ROWS_A_TAG = 20  # With fewer, the correlations are mostly chance.
MAX_RELATED_TAGS = 64  # The gateway inverts their correlation matrix.
RESOLUTION = 1e-4  # of a tag's variance: no two instruments are taken to agree better than this

SPARES_AN_INPUT = 2  # Where one disagrees with its input, a second says which is right.
MAX_SPARES = 8  # Each is one more tag to wire.
WORTH_WIRING = 0.75  # A spare must leave at most this share of the error in reconstructing an input.

OUTAGE_ROWS = 50  # Reconstruction is judged over an outage of this length.
HARMLESS_ERROR = 0.1  # of a tag's spread
SCORE_QUANTILE = 0.998  # The few scores beyond this may be faults in the history itself.
SCORE_MARGIN = 1.3
MIN_LIMIT = 5.0  # in standard errors, which normal noise passes less than once in a million rows
DRIFT_MARGIN = 1.25  # times the most that the history drifted, since it holds only a few such slow swings
# A history whose swings were all alike has not yet shown its largest. So the limit is also this many times their RMS,
DRIFT_SIGMAS = 3.75
MAX_DRIFT_MARGIN = 1.6  # but never more than this many times the largest.
MIN_DRIFT_LIMIT = 1.0  # A shift of less than one standard error is lost in the tag's usual scatter.


def choose_spares(columns: Mapping[str, Floats], inputs: Sequence[str]) -> list[str]:
    """Give, for each of the `inputs` in turn, the other tags in `columns` that tell most about it."""
    if not inputs:
        return []
    tags = list(columns)
    values = np.column_stack(list(columns.values()))
    correlations = _correlations(np.nan_to_num(values - np.nanmean(values, axis=0)))
    spares: list[str] = []
    for tag in inputs:
        lost = tags.index(tag)
        known = [tags.index(other) for other in (*inputs, *spares) if other != tag]
        # This is the partial covariance: what is left of every tag once the known ones are given.
        explained = correlations[:, known] @ np.linalg.solve(correlations[np.ix_(known, known)], correlations[known])
        partial = correlations - explained
        variance_with_each = partial[lost, lost] - partial[lost] ** 2 / np.maximum(partial.diagonal(), 1e-12)
        error_with_each = np.sqrt(np.maximum(variance_with_each, 0))
        error_with_each[[lost, *known]] = np.inf
        worthwhile = min(WORTH_WIRING * np.sqrt(partial[lost, lost]), MAX_ERROR)
        best = error_with_each.argsort()[:SPARES_AN_INPUT]
        spares += [tags[column] for column in best if error_with_each[column] < worthwhile]
    return spares[:MAX_SPARES]


def learn_relations(columns: Mapping[str, Floats]) -> tuple[Relation, ...]:
    """Give a relation for each tag, or none if there are too few tags or rows.

    The limits come from cross-validation, so that they allow for the way in which relations themselves drift.
    """
    tags = list(columns)[:MAX_RELATED_TAGS]
    if len(tags) < 2:
        return ()
    all_values = np.column_stack([columns[tag] for tag in tags])
    all_values = all_values[np.isfinite(all_values).all(axis=1)]
    if len(all_values) < MIN_ROWS_A_TAG * len(tags):
        return ()
    stride = len(all_values) // MAX_RELATION_ROWS + 1
    values = all_values[::stride]

    relations = _fit_relations(tags, values)
    check = CrossCheck(relations, spares=())
    error = check.with_all_known().error
    signed_scores = _cross_validated_residuals(tags, values) / (error * check.spread)
    scores = np.abs(signed_scores)
    inflation = np.maximum(np.sqrt(np.mean(scores**2, axis=0)), 1)
    limits = np.maximum(SCORE_MARGIN * np.quantile(scores, SCORE_QUANTILE, axis=0), MIN_LIMIT)
    # Each score stands for `stride` rows, so that they are smoothed over as long a time as on the gateway.
    every_row = np.clip(signed_scores, -limits, limits).repeat(stride, axis=0)
    drift = np.abs(smoothed(np.zeros(len(tags)), every_row))
    drift_limits = _drift_limits(drift)
    beats_holding = _beats_holding(check, all_values, stride)
    return tuple(
        replace(
            relation,
            inflation=float(inflation[column]) if beats_holding[column] else None,
            limit=float(limits[column]) if error[column] <= MAX_ERROR else None,
            drift_limit=float(drift_limits[column]),
        )
        for column, relation in enumerate(relations)
    )


def _cross_validated_residuals(tags: Sequence[str], values: Floats) -> Floats:
    """Give how far each tag lay from what the others said, in its own units, by relations from earlier rows only."""
    residuals = []
    for fold in forward_folds(len(values)):
        earlier = CrossCheck(_fit_relations(tags, values[: fold.start]), spares=())
        regressions = earlier.with_all_known()
        scores = (values[fold] - earlier.mean) / earlier.spread @ regressions.scoring
        residuals.append(scores * regressions.error * earlier.spread)
    return np.concatenate(residuals)


def _beats_holding(check: CrossCheck, values: Floats, stride: int) -> Bools:
    """Tell for each tag whether the others can follow it through an outage. Levels may agree where changes do not."""
    lag = min(OUTAGE_ROWS, len(values) // 4)
    changes = (values[lag::stride] - values[:-lag:stride]) / check.spread
    regressions = check.with_all_known()
    reconstruction_error = (changes @ regressions.scoring * regressions.error).std(axis=0)
    holding_error = changes.std(axis=0)
    beats: Bools = reconstruction_error < np.maximum(MAX_ERROR * holding_error, HARMLESS_ERROR)
    return beats


def _drift_limits(drift: Floats) -> Floats:
    """Give each tag's limit from the (rows, tags) sizes of its smoothed score in the history."""
    largest = drift.max(axis=0)
    by_spread = DRIFT_SIGMAS * np.sqrt(np.mean(drift**2, axis=0))
    limits: Floats = np.clip(by_spread, DRIFT_MARGIN * largest, MAX_DRIFT_MARGIN * largest).clip(MIN_DRIFT_LIMIT)
    return limits


def _fit_relations(tags: Sequence[str], values: Floats) -> list[Relation]:
    mean = values.mean(axis=0)
    spread = values.std(axis=0)
    correlations = _correlations(values - mean).round(9)  # which keeps the manifest short
    return [
        Relation(tag, float(mean[column]), float(spread[column]) or 1.0, tuple(correlations[column].tolist()))
        for column, tag in enumerate(tags)
    ]


def _correlations(centred: Floats) -> Floats:
    """Give the correlation matrix of (rows, tags), shrunk just enough that it can always be inverted."""
    scaled = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    correlations: Floats = scaled.T @ scaled * (1 - RESOLUTION)
    np.fill_diagonal(correlations, 1)
    return correlations

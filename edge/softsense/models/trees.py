"""A sum of decision trees, all walked at once."""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models import Forward
from softsense.sensor.spec import Settings

PIECE_ROWS = 128  # so that the (rows, trees) places stay in the processor's cache


def summarised(x: Floats, summary: Floats) -> Floats:
    """Rounded, as a product's last digit depends on how many rows it is taken with, and a threshold would show that."""
    return (x @ summary).astype(np.float32).astype(np.float64)


def load(settings: Settings, arrays: Arrays) -> Forward:
    """Every tree is complete and in heap order: node n leads to 2n, or to 2n + 1 where its feature is over its
    threshold, and node 0 is unused. Arrays: `features`, `thresholds` and `leaves`, each (trees, 2^depth).
    With a `summary` matrix, the trees split on its products with the features.
    """
    trees, width = arrays["leaves"].shape
    features, thresholds = arrays["features"].astype(np.intp).ravel(), arrays["thresholds"].ravel()
    leaves, roots = arrays["leaves"].ravel(), np.arange(trees) * width

    def walk(x: Floats) -> Floats:
        x = summarised(x, arrays["summary"]) if "summary" in arrays else x
        rows, nodes = np.arange(len(x))[:, None] * x.shape[1], np.ones((len(x), trees), np.intp)
        for _ in range(width.bit_length() - 1):
            places = roots + nodes
            nodes = 2 * nodes + (x.take(rows + features.take(places)) > thresholds.take(places))
        total: Floats = leaves.take(roots + nodes - width).sum(axis=1)
        return total

    return lambda x: np.concatenate([walk(x[start : start + PIECE_ROWS]) for start in range(0, len(x), PIECE_ROWS)])

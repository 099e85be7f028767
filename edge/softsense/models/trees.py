"""A sum of decision trees, all walked at once."""

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models import Forward
from softsense.sensor.spec import Settings

PIECE_ROWS = 128  # so that the (rows, trees) places stay in the processor's cache


def summarised(x: Floats, summary: Floats) -> Floats:
    """Give the few sums of the features that the trees split on.

    They are rounded, since a product's last digit depends on how many rows it is taken with, and a threshold would
    show that.
    """
    return (x @ summary).astype(np.float32).astype(np.float64)


def load(settings: Settings, arrays: Arrays) -> Forward:
    """The arrays are `features`, `thresholds` and `leaves`, each (trees, 2^depth), and perhaps a `summary` matrix.

    With `direct` (features,), a linear path runs beside the trees.

    Every tree is complete and in heap order. Node n leads to 2n, or to 2n + 1 where its feature is over its
    threshold, and node 0 is unused. So every row takes the same number of steps through every tree.
    """
    trees, width = arrays["leaves"].shape
    depth = width.bit_length() - 1
    features = arrays["features"].astype(np.intp).ravel()
    thresholds = arrays["thresholds"].ravel()
    leaves = arrays["leaves"].ravel()
    tree_starts = np.arange(trees) * width

    def walk(x: Floats) -> Floats:
        if "summary" in arrays:
            x = summarised(x, arrays["summary"])
        row_starts = np.arange(len(x))[:, None] * x.shape[1]
        nodes = np.ones((len(x), trees), np.intp)
        for _ in range(depth):
            places = tree_starts + nodes
            goes_right = x.take(row_starts + features.take(places)) > thresholds.take(places)
            nodes = 2 * nodes + goes_right
        total: Floats = leaves.take(tree_starts + nodes - width).sum(axis=1)
        return total

    def forward(x: Floats) -> Floats:
        total = np.concatenate([walk(x[start : start + PIECE_ROWS]) for start in range(0, len(x), PIECE_ROWS)])
        return total + x @ arrays["direct"] if "direct" in arrays else total

    return forward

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
    # The nodes of one level of all trees lie side by side, so a node's place leads to twice that, or to one more.
    levels = []
    for level in range(depth):
        nodes = slice(2**level, 2 ** (level + 1))
        levels.append((arrays["features"][:, nodes].astype(np.intp).ravel(), arrays["thresholds"][:, nodes].ravel()))
    root_features, root_thresholds = levels[0]
    left_of_roots = 2 * np.arange(trees)
    leaves = arrays["leaves"].ravel()

    def walk(x: Floats) -> Floats:
        if "summary" in arrays:
            x = summarised(x, arrays["summary"])
        row_starts = np.arange(0, x.size, x.shape[1])[:, None]
        places = left_of_roots + (x.take(root_features, axis=1) > root_thresholds)
        for features, thresholds in levels[1:]:
            cells = features.take(places)
            cells += row_starts
            goes_right = x.take(cells) > thresholds.take(places)
            places += places
            places += goes_right
        total: Floats = np.add.reduce(leaves.take(places), axis=1)
        return total

    def forward(x: Floats) -> Floats:
        pieces = [walk(x[start : start + PIECE_ROWS]) for start in range(0, len(x), PIECE_ROWS)]
        total = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        return total + x @ arrays["direct"] if "direct" in arrays else total

    return forward

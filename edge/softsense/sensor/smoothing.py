"""The exponentially weighted mean (Roberts, 1959), as of each of a block of rows.

One row's figure is mostly noise. Its mean shows a far smaller shift, such as the slow drift of a transmitter.
"""

import numpy as np

from softsense.arrays import Floats

HALF_LIFE_ROWS = 100  # Longer would show a smaller shift, but later.
_KEPT_SHARE = 0.5 ** (1 / HALF_LIFE_ROWS)
_PIECE_ROWS = 1_000  # The powers below stay within a factor of a thousand.
_POWERS = _KEPT_SHARE ** np.arange(1, _PIECE_ROWS + 1)[:, None]
_WEIGHTS = (1 - _KEPT_SHARE) / _POWERS


def smoothed(before: Floats, scores: Floats) -> Floats:
    """Give the weighted mean as of each row of (rows, tags) scores, going on from the (tags,) means `before`.

    The recursion m = k m + (1 - k) x is summed in closed form, since numpy has no recursive filter.
    """
    pieces = []
    for start in range(0, len(scores), _PIECE_ROWS):
        piece = scores[start : start + _PIECE_ROWS]
        rows = len(piece)
        pieces.append(_POWERS[:rows] * (before + np.add.accumulate(piece * _WEIGHTS[:rows])))
        before = pieces[-1][-1]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

"""Names for the kinds of array that pass between modules, and a few cheap ways to make them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Flags = NDArray[np.uint16]  # each bit is one reason to doubt a value
Codes = NDArray[np.uint8]  # quality codes
Arrays = Mapping[str, NDArray[Any]]  # arrays by name, as a model file or the saved state holds them


def as_row(figures: ArrayLike) -> NDArray[Any]:
    """Give one figure for each column as a (1, columns) array.

    A gateway works on single rows, and numpy takes half the time when both arrays have the very same shape.
    """
    return np.array(figures, ndmin=2)


def joined(blocks: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Give the rows of these blocks as one array, which is the block itself if there is only one."""
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def repeated(figure: float | Sequence[float], rows: int) -> NDArray[Any]:
    """Give an array with the same figure, or the same figures, in each row."""
    row = np.array([figure])
    return row if rows == 1 else row.repeat(rows, axis=0)

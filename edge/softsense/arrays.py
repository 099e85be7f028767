"""Names for the kinds of array that pass between modules."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Flags = NDArray[np.uint16]  # each bit is one reason to doubt a value
Codes = NDArray[np.uint8]  # quality codes
Arrays = Mapping[str, NDArray[Any]]  # arrays by name, as a model file or the saved state holds them

"""What every search method provides.

A method is a generator. It yields a population of points in the unit box, and is sent their costs. So it knows nothing
of stopping, or of what a point means.
"""

from collections.abc import Callable, Generator

import numpy as np

from softsense.arrays import Floats

Proposals = Generator[Floats, Floats, None]  # yields (points, dimensions) and receives (points,) costs

# It takes a first (points, dimensions) population, the budget in evaluations, and the source of random numbers.
Propose = Callable[[Floats, int, np.random.Generator], Proposals]

"""Grid search: the finest even grid that the budget pays for."""

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense_train.search.proposals import Proposals

ROOT_ROUNDING = 1e-9  # without it, the cube root of 343 would be rounded down to 6
MAX_CENTRE_ONLY_BUDGET = 8  # a budget this small may buy just the middle of the box; with a larger one that is an error


def propose(first_points: Floats, budget: int, rng: np.random.Generator) -> Proposals:
    """Yield the whole grid as one population, so that patience never ends the search with part of the box unseen."""
    dimensions = first_points.shape[1]
    side = int(budget ** (1 / dimensions) + ROOT_ROUNDING)
    if side < 2 and budget > MAX_CENTRE_ONLY_BUDGET:
        raise InputError(f"a grid over {dimensions} dimensions needs 2^{dimensions} evaluations; use another search.")
    axis = np.linspace(0, 1, side) if side > 1 else np.array([0.5])
    yield np.stack(np.meshgrid(*[axis] * dimensions, indexing="ij"), axis=-1).reshape(-1, dimensions)

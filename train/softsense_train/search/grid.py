"""Grid search: the finest even grid that the budget pays for."""

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense_train.search import Proposals


def propose(first: Floats, budget: int, rng: np.random.Generator) -> Proposals:
    dimensions = first.shape[1]
    if (side := int(budget ** (1 / dimensions) + 1e-9)) < 2 and budget > 2**3:
        raise InputError(f"a grid over {dimensions} dimensions needs 2^{dimensions} evaluations; use another search.")
    axis = np.linspace(0, 1, side) if side > 1 else np.array([0.5])
    # In one population, so that patience never ends it with part of the box unseen.
    yield np.stack(np.meshgrid(*[axis] * dimensions, indexing="ij"), axis=-1).reshape(-1, dimensions)

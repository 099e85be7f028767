"""Particle swarm optimisation, with the constriction constants of Clerc and Kennedy (2002)."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.search.proposals import Proposals

INERTIA = 0.7298  # the constriction factor, chi
ACCELERATION = 1.4962  # c1 and c2, each 2.05 times chi
MAX_SPEED = 0.2  # of the box, in each coordinate


def propose(first_points: Floats, budget: int, rng: np.random.Generator) -> Proposals:
    """Draw each particle, by random amounts, towards its personal best and the best of the swarm."""
    position = first_points
    velocity = np.zeros_like(position)
    personal_best = position.copy()
    personal_best_cost = yield position
    while True:
        global_best = personal_best[personal_best_cost.argmin()]
        r1, r2 = rng.random((2, *position.shape))
        pull = r1 * (personal_best - position) + r2 * (global_best - position)
        velocity = np.clip(INERTIA * velocity + ACCELERATION * pull, -MAX_SPEED, MAX_SPEED)
        position = np.clip(position + velocity, 0, 1)
        cost = yield position
        improved = cost < personal_best_cost
        personal_best[improved] = position[improved]
        personal_best_cost = np.minimum(cost, personal_best_cost)

"""Particle swarm optimisation, with Clerc and Kennedy's constriction constants."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.search import Proposals

INERTIA, PULL = 0.7298, 1.4962
TOP_SPEED = 0.2


def propose(first: Floats, budget: int, rng: np.random.Generator) -> Proposals:
    position, speed = first, np.zeros_like(first)
    own_best, own_cost = position.copy(), (yield position)
    while True:
        to_own, to_swarm = rng.random((2, *position.shape))
        pull = to_own * (own_best - position) + to_swarm * (own_best[own_cost.argmin()] - position)
        speed = np.clip(INERTIA * speed + PULL * pull, -TOP_SPEED, TOP_SPEED)
        position = np.clip(position + speed, 0, 1)
        cost = yield position
        own_best[cost < own_cost] = position[cost < own_cost]
        own_cost = np.minimum(cost, own_cost)

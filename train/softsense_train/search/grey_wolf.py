"""The grey wolf optimiser (Mirjalili, Mirjalili and Lewis, 2014): the pack closes in on its three best."""

import numpy as np

from softsense.arrays import Floats
from softsense_train.search import Proposals

LEADERS = 3


def propose(first: Floats, budget: int, rng: np.random.Generator) -> Proposals:
    # Its steps scale with distance from the origin, which it takes to be the middle of the box.
    pack, leaders, leader_costs = first - 0.5, first[:0], np.empty(0)
    for a in np.linspace(2, 0, -(-budget // len(pack))):
        costs = np.concatenate((leader_costs, (yield pack + 0.5)))
        best = costs.argsort(kind="stable")[:LEADERS]
        leaders, leader_costs = np.concatenate((leaders, pack))[best], costs[best]
        r1, r2 = rng.random((2, LEADERS, *pack.shape))
        steps = a * (2 * r1 - 1) * np.abs(2 * r2 * leaders[:, None] - pack)
        pack = np.clip((leaders[:, None] - steps).mean(axis=0), -0.5, 0.5)

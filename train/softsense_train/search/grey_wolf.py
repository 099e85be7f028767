"""The grey wolf optimiser (Mirjalili, Mirjalili and Lewis, 2014): the pack closes in on its three best points."""

import math

import numpy as np

from softsense.arrays import Floats
from softsense_train.search.proposals import Proposals

LEADERS = 3  # the paper's alpha, beta and delta
CENTRE = 0.5  # steps grow with the distance from the origin, so the method works in a box that is centred on it


def propose(first_points: Floats, budget: int, rng: np.random.Generator) -> Proposals:
    """Move each wolf to the mean of three random points, one near each leader. `a`, `r1` and `r2` are the paper's."""
    pack = first_points - CENTRE
    leaders = first_points[:0]
    leader_costs = np.empty(0)
    for a in np.linspace(2, 0, math.ceil(budget / len(pack))):
        pack_costs = yield pack + CENTRE
        costs = np.concatenate((leader_costs, pack_costs))
        best = costs.argsort(kind="stable")[:LEADERS]
        leaders = np.concatenate((leaders, pack))[best]
        leader_costs = costs[best]
        r1, r2 = rng.random((2, LEADERS, *pack.shape))
        steps = a * (2 * r1 - 1) * np.abs(2 * r2 * leaders[:, None] - pack)
        pack = np.clip((leaders[:, None] - steps).mean(axis=0), -CENTRE, CENTRE)

"""Minimising over the unit box, a population at a time. Each method is a generator: it yields points and is sent
their costs, so it knows nothing of budgets, stopping or what a point means.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from importlib import import_module
from typing import Literal

import numpy as np

from softsense.arrays import Floats

Method = Literal["grid", "mayfly", "pso", "gwo"]
Objective = Callable[[Floats], Floats]  # (points, dimensions) to (points,) costs
Proposals = Generator[Floats, Floats, None]

# Each module has `propose(first, budget, rng) -> Proposals`, `first` being a (points, dimensions) first population.
METHODS = {
    "grid": "softsense_train.search.grid",
    "mayfly": "softsense_train.search.mayfly",
    "pso": "softsense_train.search.particle_swarm",
    "gwo": "softsense_train.search.grey_wolf",
}
POPULATION = 30
MIN_ROUNDS = 8  # on a small budget the population shrinks to leave this many
MIN_PROGRESS = 1e-4  # of the best cost; less does not renew patience


@dataclass(frozen=True)
class Found:
    point: Floats
    cost: float
    progress: tuple[tuple[int, float], ...]  # the evaluations made and the best cost, after each population


def minimise(
    method: Method,
    objective: Objective,
    dimensions: int,
    budget: int,
    seed: int = 0,
    patience: int | None = None,
    start: Floats | None = None,
    judge: Callable[[Floats], float] | None = None,
) -> Found:
    """Evaluate at most `budget` points, and stop early after `patience` of them without progress.

    `start` joins the first population. With a `judge`, each new best point is costed again by it, and its verdict
    alone decides progress and the result: that keeps a long search from fitting the objective's own noise.
    """
    rng = np.random.default_rng(seed)
    first = rng.random((int(np.clip(budget // MIN_ROUNDS, 4, POPULATION)), dimensions))
    point, cost, lowest = first[0], np.inf, np.inf
    if start is not None:
        point = first[0] = start
        cost = judge(start) if judge else np.inf
    proposals: Proposals = import_module(METHODS[method]).propose(first, budget, rng)
    points, spent, renewed, progress = next(proposals), 0, 0, []
    while True:
        points = points[: budget - spent]
        costs = np.nan_to_num(objective(points), nan=np.inf, posinf=np.inf)
        spent += len(points)
        if costs[best := costs.argmin()] < lowest:
            lowest = costs[best]
            if (judged := judge(points[best]) if judge else float(lowest)) < cost:
                renewed = spent if judged + MIN_PROGRESS * abs(judged) < cost else renewed
                point, cost = points[best].copy(), judged
        progress.append((spent, cost))
        if spent >= budget or (patience is not None and spent - renewed >= patience):
            break
        try:
            points = proposals.send(costs)
        except StopIteration:
            break
    return Found(point, cost, tuple(progress))

"""Minimising a cost over the unit box, one population of points at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from softsense.arrays import Floats
from softsense_train.search import grey_wolf, grid, mayfly, particle_swarm
from softsense_train.search.proposals import Propose

Method = Literal["grid", "mayfly", "pso", "gwo"]
Objective = Callable[[Floats], Floats]  # maps (points, dimensions) to (points,) costs

METHODS: dict[str, Propose] = {
    "grid": grid.propose,
    "mayfly": mayfly.propose,
    "pso": particle_swarm.propose,
    "gwo": grey_wolf.propose,
}
MAX_POPULATION = 30  # the size in the MA-RELM paper
MIN_POPULATION = 4  # the grey wolves need three leaders and a follower
MIN_ROUNDS = 8  # on a small budget the population shrinks to leave this many
MIN_PROGRESS = 1e-4  # of the best cost; a smaller gain does not renew the patience


@dataclass(frozen=True)
class Minimum:
    """The best point that a search came to."""

    point: Floats  # (dimensions,)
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
) -> Minimum:
    """Evaluate at most `budget` points, and stop early after `patience` of them without progress.

    A cost of NaN counts as infinite. The (dimensions,) point `start` joins the first population.

    A `judge` gives a second cost for each point that sets a record for the objective. That second cost alone decides
    the progress and the result, which keeps a long search from fitting the objective's noise.
    """
    rng = np.random.default_rng(seed)
    population = int(np.clip(budget // MIN_ROUNDS, MIN_POPULATION, MAX_POPULATION))
    first_points = rng.random((population, dimensions))
    best = _BestSoFar(first_points[0], judge)
    if start is not None:
        first_points[0] = start
        best.start_from(start)

    proposals = METHODS[method](first_points, budget, rng)
    points = next(proposals)
    evaluations = 0
    progress = []
    while True:
        points = points[: budget - evaluations]
        costs = np.nan_to_num(objective(points), nan=np.inf, posinf=np.inf)
        evaluations += len(points)
        best.update(points, costs, evaluations)
        progress.append((evaluations, best.cost))
        out_of_patience = patience is not None and evaluations - best.last_progress >= patience
        if evaluations >= budget or out_of_patience:
            break
        try:
            points = proposals.send(costs)
        except StopIteration:
            break
    return Minimum(point=best.point, cost=best.cost, progress=tuple(progress))


class _BestSoFar:
    """The best point of a search: by the judge if there is one, and otherwise by the objective."""

    def __init__(self, point: Floats, judge: Callable[[Floats], float] | None) -> None:
        self.point = point
        self.cost = np.inf
        self.last_progress = 0  # the evaluations that had been made when the cost last fell by enough
        self._judge = judge
        self._lowest_objective = np.inf

    def start_from(self, point: Floats) -> None:
        self.point = point
        if self._judge:
            self.cost = self._judge(point)

    def update(self, points: Floats, costs: Floats, evaluations: int) -> None:
        leader = costs.argmin()
        if costs[leader] >= self._lowest_objective:
            return
        self._lowest_objective = costs[leader]
        cost = self._judge(points[leader]) if self._judge else float(costs[leader])
        if cost < self.cost:
            if cost + MIN_PROGRESS * abs(cost) < self.cost:
                self.last_progress = evaluations
            self.point = points[leader].copy()
            self.cost = cost

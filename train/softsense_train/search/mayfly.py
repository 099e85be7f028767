"""The mayfly algorithm (Zervoudakis and Tsafarakis, 2020), with the constants of the MA-RELM paper."""

from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats
from softsense_train.search import Proposals

GRAVITY = 0.8  # g
ATTRACTION = 1.5  # a1, a2 and a3
VISIBILITY = 2.0  # beta
DANCE, FLIGHT = 0.8, 1.0
DANCE_DECAY, FLIGHT_DECAY = 0.8, 0.99
TOP_SPEED = 0.1
MUTANT_SHARE, MUTATED_SHARE, MUTATION = 0.05, 0.01, 0.1  # of children; of a mutant's coordinates; their spread


class Swarm(NamedTuple):
    position: Floats
    speed: Floats
    cost: Floats
    own_best: Floats
    own_cost: Floats


def propose(first: Floats, budget: int, rng: np.random.Generator) -> Proposals:
    count, dance, flight = len(first), DANCE, FLIGHT
    hatched = np.concatenate((first, rng.random(first.shape)))
    everyone = _born(hatched, (yield hatched))
    males, females = (_fittest(count, _part(everyone, part)) for part in (slice(count), slice(count, None)))
    best, best_cost = everyone.position[everyone.cost.argmin()], everyone.cost.min()
    while True:
        courting = _pull(males.own_best - males.position) + _pull(best - males.position)
        dancing = dance * rng.uniform(-1, 1, first.shape)
        wandering = flight * rng.uniform(-1, 1, first.shape)
        pushes = (
            np.where((males.cost > best_cost)[:, None], courting, dancing),
            np.where((females.cost > males.cost)[:, None], _pull(males.position - females.position), wandering),
        )
        speed = np.clip(
            GRAVITY * np.concatenate((males.speed, females.speed)) + np.concatenate(pushes), -TOP_SPEED, TOP_SPEED
        )
        position = np.clip(np.concatenate((males.position, females.position)) + speed, 0, 1)
        cost = yield position
        males = _fittest(count, _moved(males, position[:count], speed[:count], cost[:count]))
        females = _fittest(count, _moved(females, position[count:], speed[count:], cost[count:]))

        children = _mate(males.position[: count // 2], females.position[: count // 2], rng)
        brood = _born(children, (yield children))
        males = _fittest(count, males, _part(brood, slice(0, None, 2)))
        females = _fittest(count, females, _part(brood, slice(1, None, 2)))
        for swarm in (males, females):
            if swarm.cost[0] < best_cost:
                best, best_cost = swarm.position[0], swarm.cost[0]
        dance, flight = dance * DANCE_DECAY, flight * FLIGHT_DECAY


def _pull(offset: Floats) -> Floats:
    # The distance is taken per coordinate, as the authors' program does: over hundreds of weights, a Euclidean
    # one would make every attraction zero.
    pull: Floats = ATTRACTION * np.exp(-VISIBILITY * offset**2) * offset
    return pull


def _mate(males: Floats, females: Floats, rng: np.random.Generator) -> Floats:
    share = rng.uniform(-1, 1, males.shape)
    children = np.concatenate((share * males + (1 - share) * females, share * females + (1 - share) * males))
    dimensions = males.shape[1]
    for child in rng.choice(len(children), int(np.ceil(MUTANT_SHARE * len(children))), replace=False):
        changed = rng.choice(dimensions, int(np.ceil(MUTATED_SHARE * dimensions)), replace=False)
        children[child, changed] += rng.normal(0, MUTATION, len(changed))
    rng.shuffle(children)
    return children.clip(0, 1)


def _born(position: Floats, cost: Floats) -> Swarm:
    return Swarm(position, np.zeros_like(position), cost, position, cost)


def _moved(swarm: Swarm, position: Floats, speed: Floats, cost: Floats) -> Swarm:
    own_best = np.where((cost < swarm.own_cost)[:, None], position, swarm.own_best)
    return Swarm(position, speed, cost, own_best, np.minimum(cost, swarm.own_cost))


def _part(swarm: Swarm, part: slice) -> Swarm:
    return Swarm(*(field[part] for field in swarm))


def _fittest(count: int, *swarms: Swarm) -> Swarm:
    joined = Swarm(*(np.concatenate(fields) for fields in zip(*swarms, strict=True)))
    order = joined.cost.argsort(kind="stable")[:count]
    return Swarm(*(field[order] for field in joined))

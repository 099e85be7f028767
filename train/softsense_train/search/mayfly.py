"""The mayfly algorithm (Zervoudakis and Tsafarakis, 2020), with the constants of the MA-RELM paper.

Males fly towards the best points, as in a particle swarm. Each female flies towards the male of her own rank. The
best pairs then mate, and the fittest of each sex survive.
"""

from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats, Ints
from softsense_train.search.proposals import Proposals

GRAVITY = 0.8  # g: the share of its velocity that a mayfly keeps
ATTRACTION = 1.5  # a1, a2 and a3
VISIBILITY = 2.0  # beta: how fast attraction fades with distance
DANCE = 0.8  # the size of the best male's random step
DANCE_DECAY = 0.8  # in each iteration
FLIGHT = 1.0  # the size of the random step of a female who is no worse than her male
FLIGHT_DECAY = 0.99  # in each iteration
MAX_SPEED = 0.1  # of the box, in each coordinate
MUTANT_SHARE = 0.05  # of the children
MUTATED_SHARE = 0.01  # of a mutant's coordinates
MUTATION_SD = 0.1  # of the box


class Swarm(NamedTuple):
    """Some mayflies, one in each row of every array."""

    position: Floats  # (mayflies, dimensions)
    velocity: Floats  # (mayflies, dimensions)
    cost: Floats  # (mayflies,)
    personal_best: Floats  # (mayflies, dimensions) the best position that each has had
    personal_best_cost: Floats  # (mayflies,)


def propose(first_points: Floats, budget: int, rng: np.random.Generator) -> Proposals:
    """Start with `first_points` as the males. Each iteration yields all adults, and then their children."""
    count = len(first_points)
    position = np.concatenate((first_points, rng.random(first_points.shape)))
    cost = yield position
    adults = _hatch(position, cost)
    males = _fittest(count, _take(adults, slice(count)))
    females = _fittest(count, _take(adults, slice(count, None)))
    global_best = position[cost.argmin()]
    global_best_cost = cost.min()
    dance = DANCE
    flight = FLIGHT
    while True:
        male_velocity = _male_velocity(males, global_best, global_best_cost, dance, rng)
        female_velocity = _female_velocity(females, males, flight, rng)
        position = np.concatenate((males.position + male_velocity, females.position + female_velocity)).clip(0, 1)
        cost = yield position
        males = _fittest(count, _moved(males, position[:count], male_velocity, cost[:count]))
        females = _fittest(count, _moved(females, position[count:], female_velocity, cost[count:]))

        position = _mate(males.position[: count // 2], females.position[: count // 2], rng)
        cost = yield position
        children = _hatch(position, cost)
        males = _fittest(count, males, _take(children, slice(0, None, 2)))
        females = _fittest(count, females, _take(children, slice(1, None, 2)))

        for swarm in (males, females):
            if swarm.cost[0] < global_best_cost:
                global_best = swarm.position[0]
                global_best_cost = swarm.cost[0]
        dance *= DANCE_DECAY
        flight *= FLIGHT_DECAY


def _male_velocity(
    males: Swarm, global_best: Floats, global_best_cost: float, dance: float, rng: np.random.Generator
) -> Floats:
    """A male is drawn to his personal best and to the global best. If he is the best, he dances at random."""
    attracted = _attraction(males.personal_best - males.position) + _attraction(global_best - males.position)
    dancing = dance * rng.uniform(-1, 1, males.position.shape)
    return _accelerated(males, np.where((males.cost > global_best_cost)[:, None], attracted, dancing))


def _female_velocity(females: Swarm, males: Swarm, flight: float, rng: np.random.Generator) -> Floats:
    """A female is drawn to her male if he is better than she is. Otherwise she flies at random."""
    attracted = _attraction(males.position - females.position)
    wandering = flight * rng.uniform(-1, 1, females.position.shape)
    return _accelerated(females, np.where((females.cost > males.cost)[:, None], attracted, wandering))


def _accelerated(swarm: Swarm, push: Floats) -> Floats:
    return np.clip(GRAVITY * swarm.velocity + push, -MAX_SPEED, MAX_SPEED)


def _attraction(offset: Floats) -> Floats:
    # The distance is taken per coordinate, as the authors' program does: over hundreds of weights, a Euclidean
    # one would make every attraction zero.
    attraction: Floats = ATTRACTION * np.exp(-VISIBILITY * offset**2) * offset
    return attraction


def _mate(males: Floats, females: Floats, rng: np.random.Generator) -> Floats:
    """Cross each pair of positions into two children, mutate a few, and give them all in random order."""
    share = rng.uniform(-1, 1, males.shape)  # L, in the range that the MA-RELM paper gives
    children = np.concatenate((share * males + (1 - share) * females, share * females + (1 - share) * males))
    dimensions = males.shape[1]
    for mutant in rng.choice(len(children), int(np.ceil(MUTANT_SHARE * len(children))), replace=False):
        coordinates = rng.choice(dimensions, int(np.ceil(MUTATED_SHARE * dimensions)), replace=False)
        children[mutant, coordinates] += rng.normal(0, MUTATION_SD, len(coordinates))
    rng.shuffle(children)
    return children.clip(0, 1)


def _hatch(position: Floats, cost: Floats) -> Swarm:
    return Swarm(
        position=position, velocity=np.zeros_like(position), cost=cost, personal_best=position, personal_best_cost=cost
    )


def _moved(swarm: Swarm, position: Floats, velocity: Floats, cost: Floats) -> Swarm:
    improved = cost < swarm.personal_best_cost
    return Swarm(
        position=position,
        velocity=velocity,
        cost=cost,
        personal_best=np.where(improved[:, None], position, swarm.personal_best),
        personal_best_cost=np.minimum(cost, swarm.personal_best_cost),
    )


def _take(swarm: Swarm, mayflies: slice | Ints) -> Swarm:
    return Swarm(*(field[mayflies] for field in swarm))


def _fittest(count: int, *swarms: Swarm) -> Swarm:
    """Give the best `count` mayflies of all the swarms, best first."""
    joined = Swarm(*(np.concatenate(fields) for fields in zip(*swarms, strict=True)))
    return _take(joined, joined.cost.argsort(kind="stable")[:count])

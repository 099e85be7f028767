"""Following the advice, against well-tuned PI loops on the simulated scrubber and SCR. docs/advice.md has the results.

    python benchmarks/advice.py [--plant scr] [--seeds 10] [--first-seed 0]

Each seed has a day of history under PI control with operators' moves, on which its model is trained. Every controller
then meets the same next day, with the same disturbances, noise, bounds and rate limit. This is simulation only.
"""

import argparse
from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from softsense import InputError, Upkeep
from softsense.bundle import Bundle
from softsense.sensor.advice.settings import AdviceSettings
from softsense.sensor.estimates import AdviceState
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.upkeep import AnalyserSettings
from softsense.times import DAY, HOUR, MINUTE
from softsense_train import Recipe, train
from softsense_train.simulator import PERIOD, START, draw, simulate
from softsense_train.simulator.closed_loop import dosing_of, read_instruments, run_closed_loop
from softsense_train.simulator.control import PiController, pi_with_operators, usual_pi

HISTORY_ROWS = DAY // PERIOD
SCORED_ROWS = DAY // PERIOD
SETTLING_ROWS = HOUR // PERIOD  # Every controller has taken over this long before it is scored.
ROWS = HISTORY_ROWS + SETTLING_ROWS + SCORED_ROWS
AHEAD = 5 * MINUTE
TUNING_SEEDS = range(1_000, 1_004)
INLET = {"scrubber": "inlet_so2", "scr": "inlet_nox"}
FOLLOWS_THE_DOSE = {"scrubber": (), "scr": ("ammonia_slip",)}

SETPOINTS = np.linspace(0.2, 1.0, 17)  # of the limit
LOOP_GAINS = (0.15, 0.3, 0.45, 0.6, 0.8, 1.0, 1.3, 1.7, 2.2, 3.0)
INTEGRAL_TIMES = (0.4, 0.6, 0.85, 1.3, 2.2, 4.0, 7.0, 14.0, 30.0)  # of the plant's response time
FEED_FORWARDS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4)  # per cent of dose, for one per cent of gas flow or inlet


class Tuning(NamedTuple):
    loop_gain: float
    integral_time: float
    from_gas_flow: float = 0.0
    from_inlet: float = 0.0


class Outcome(NamedTuple):
    """Each field is a number, or an array with one for each run."""

    over: np.ndarray  # the share of the time over the limit
    reagent: np.ndarray  # the mean dose


def outcome(name: str, seed: int, control, rows: int = ROWS) -> Outcome:
    signals, plant = draw(name, rows, seed=seed)
    readings, truth = run_closed_loop(plant, read_instruments(signals, plant), control(signals, plant))
    dosing = dosing_of(plant)
    return Outcome((truth[-SCORED_ROWS:] > dosing.limit).mean(axis=0), readings[dosing.tag][-SCORED_ROWS:].mean(axis=0))


def trained(name: str, seed: int) -> Bundle:
    history = simulate(name, ROWS, seed=seed, control=pi_with_operators)
    dosing = dosing_of(draw(name, 2)[1])
    recipe = Recipe(
        target=history.target,
        manipulated={dosing.tag: "-"},
        exclude=FOLLOWS_THE_DOSE[name],
        valid_when=f"{dosing.purge_tag} == 0" if dosing.purge_tag else None,
        ahead=AHEAD,
    )
    return train(history.table[:HISTORY_ROWS], recipe).bundle


def following_advice(bundle: Bundle, states: Counter, signals, plant):
    """Set each advised dose. While there is none, the plant's usual PI loop goes on from where the dose is."""
    dosing = dosing_of(plant)
    fallback = usual_pi(signals, plant)
    upkeep = Upkeep(
        analyser=AnalyserSettings(plant.target, valid_when=f"{dosing.purge_tag} == 0" if dosing.purge_tag else ""),
        limit=LimitSettings(high=dosing.limit),
        advice=AdviceSettings(
            input=dosing.tag, low=dosing.low, high=dosing.high, rate=dosing.max_move * MINUTE / PERIOD
        ),
    )
    try:
        sensor = bundle.sensor(upkeep=upkeep)
    except InputError as error:
        print(f"    {error}")
        states["refused"] += SCORED_ROWS
        return fallback

    def controller(row: int, readings: Mapping[str, float]) -> float:
        fallback(row, readings)
        if row >= HISTORY_ROWS:
            advice = sensor.take(START + row * PERIOD, [readings[tag] for tag in sensor.tags]).advice
            state = AdviceState(advice.state[-1])
            states[state.name.lower()] += row >= ROWS - SCORED_ROWS
            if state != AdviceState.WITHHELD:
                fallback.dose = advice.dose[-1]
        return fallback.dose

    return controller


def pi_loops(inlet: str, tunings: list[Tuning], signals, plant):
    """Run each tuning at each setpoint, side by side."""
    dosing = dosing_of(plant)
    loop_gain, integral_time, from_gas_flow, from_inlet = np.repeat(tunings, len(SETPOINTS), axis=0).T
    setpoints = np.tile(SETPOINTS, len(tunings)) * dosing.limit
    loop = PiController(signals, plant, setpoints, loop_gain, integral_time * dosing.response_time)
    last_loads = []

    def controller(row: int, readings: Mapping[str, float]) -> np.ndarray:
        loads = np.log([readings["gas_flow"], readings[inlet]])
        gas_change, inlet_change = loads - last_loads.pop() if last_loads else (0, 0)
        last_loads.append(loads)
        return loop(row, readings, loop.dose * np.expm1(from_gas_flow * gas_change + from_inlet * inlet_change))

    return controller


def over_at_equal_reagent(name: str, seeds, tunings: list[Tuning], reagent: float, rows: int) -> np.ndarray:
    """Give the (tunings, seeds) time over the limit, at the setpoint with which all seeds together use this reagent."""
    outcomes = np.array([outcome(name, seed, partial(pi_loops, INLET[name], tunings), rows) for seed in seeds])
    over, used = outcomes.reshape(len(seeds), 2, len(tunings), -1).transpose(1, 2, 0, 3)
    shares = []
    for by_seed, by_setpoint in zip(over, used.mean(axis=1), strict=True):
        order = by_setpoint.argsort()
        # A loop that swings so much that it uses more at every setpoint is out of the race.
        shares.append([np.interp(reagent, by_setpoint[order], one[order], left=1.0) for one in by_seed])
    return np.array(shares)


def tuned_loops(name: str, relative_reagent: float) -> dict[str, Tuning]:
    """Search on seeds of their own for the least time over the limit, with this much of the usual loop's reagent."""
    rows = SETTLING_ROWS + SCORED_ROWS
    reagent = relative_reagent * np.mean([outcome(name, seed, usual_pi, rows).reagent for seed in TUNING_SEEDS])

    def best(tunings: list[Tuning]) -> Tuning:
        return tunings[over_at_equal_reagent(name, TUNING_SEEDS, tunings, reagent, rows).mean(axis=1).argmin()]

    gains = list(product(LOOP_GAINS, INTEGRAL_TIMES))
    plain = best([Tuning(*pair) for pair in gains])
    fed_forward = best([Tuning(*plain[:2], *pair) for pair in product(FEED_FORWARDS, repeat=2)])
    return {"PI": plain, "PI with feed-forward": best([Tuning(*pair, *fed_forward[2:]) for pair in gains])}


def compare(name: str, seeds: range) -> None:
    print(name)
    states = Counter()
    advised = []
    for seed in seeds:
        advised.append(outcome(name, seed, partial(following_advice, trained(name, seed), states)))
        print(f"  seed {seed}: {advised[-1].over:.2%} over the limit, mean dose {advised[-1].reagent:.5g}", flush=True)
    over, reagent = np.transpose(advised)
    print(f"  advice: {over.mean():.2%} over the limit, mean dose {reagent.mean():.5g}")
    print("   ", ", ".join(f"{state} {rows / states.total():.1%}" for state, rows in states.items()))

    usual = np.mean([outcome(name, seed, usual_pi).reagent for seed in seeds])
    loops = tuned_loops(name, reagent.mean() / usual)
    shares = over_at_equal_reagent(name, seeds, list(loops.values()), reagent.mean(), ROWS)
    for (label, tuning), by_seed in zip(loops.items(), shares, strict=True):
        print(f"  {label}, with the same reagent: {by_seed.mean():.2%} over the limit; {tuning}")
        print(f"    advice has {over.mean() / by_seed.mean():.2f} of that, and less in {(over < by_seed).sum()} seeds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plant", choices=INLET, action="append")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for plant_name in arguments.plant or INLET:
        compare(plant_name, range(arguments.first_seed, arguments.first_seed + arguments.seeds))

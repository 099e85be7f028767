"""The wet limestone scrubber of a 600 MW unit. Its target is the outlet SO2, which is inlet SO2 x exp(-transfer units).

The numbers are plausible, but are fitted to no real unit. Each signal has the unit that its tag is given below.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from softsense.arrays import Floats
from softsense_train.simulator.signals import (
    DAYS,
    HOURS,
    MINUTES,
    Dosing,
    Level,
    Measured,
    Plant,
    Process,
    Response,
    Signals,
)

DEAD_TIMES = {"inlet_so2": 60.0, "gas_flow": 40.0, "spray_flow": 90.0, "ph": 150.0}  # seconds
ANALYSER_LAG = 20  # seconds
PUMP_LAG = 20  # seconds

# The nominal point.
NOMINAL_SULPHUR = 3.5e6  # gas flow times inlet SO2, in g/h
NOMINAL_SLURRY_FEED = 28  # m3/h, which just neutralises that sulphur
NOMINAL_PH = 5.5
NOMINAL_LIQUID_TO_GAS = 14  # litres of spray for each m3 of gas
NOMINAL_TRANSFER_UNITS = 4.4  # which remove 98.8% of the SO2

LIQUID_TO_GAS_EXPONENT = 0.45  # more spray helps less and less
MAX_PH_EFFECT = 0.22  # the share of the transfer units that the pH can add or take away


def scrubber(signals: Signals) -> Plant:
    load = signals.load(330, 600)
    gas_flow = 3.2 * signals.lag(load, 30) + 250 + signals.wander(45, 3 * MINUTES)
    so2_of_coal = signals.lag(signals.steps(1500, 2600, every=1.5 * HOURS), 10 * MINUTES)
    inlet_so2 = so2_of_coal + signals.wander(130, 5 * MINUTES)
    spray_setpoint = signals.lag(signals.steps(17_500, 20_500, every=25 * MINUTES), PUMP_LAG)
    spray_flow = 12 * signals.lag(load, 8 * MINUTES) + spray_setpoint + signals.wander(350, 3 * MINUTES)

    # The feed follows the sulphur late, and is trimmed by hand. The pH follows the feed that is left over.
    sulphur = gas_flow * inlet_so2 / NOMINAL_SULPHUR
    feed_trim = signals.lag(signals.steps(-4, 4, every=30 * MINUTES), 30)
    slurry_feed = NOMINAL_SLURRY_FEED * signals.lag(sulphur, 6 * MINUTES) + feed_trim
    excess_feed = slurry_feed - NOMINAL_SLURRY_FEED * sulphur
    ph = NOMINAL_PH + 0.035 * signals.lag(excess_feed, 12 * MINUTES) + signals.wander(0.09, 8 * MINUTES)
    density = 1120 + signals.wander(12, 3 * HOURS)
    inlet_temperature = 105 + 0.045 * signals.lag(load, 15 * MINUTES) + signals.daily(2)

    acting = {"inlet_so2": inlet_so2, "gas_flow": gas_flow, "spray_flow": spray_flow, "ph": ph}
    delayed = {tag: signals.delay(acting[tag], dead_time) for tag, dead_time in DEAD_TIMES.items()}
    fouling = signals.wander(0.02, 10 * DAYS)  # drift that no tag shows
    mixing = signals.wander(0.015, 15 * MINUTES)
    outlet_so2 = _outlet_so2(delayed, fouling, mixing)

    tags = {
        "load": Measured(load, noise=1.0, unit="MW"),
        "gas_flow": Measured(gas_flow, noise=6.0, unit="km3/h"),
        "inlet_so2": Measured(inlet_so2, noise=10.0, unit="mg/m3"),
        "inlet_temperature": Measured(inlet_temperature, noise=0.2, unit="degC"),
        "spray_flow": Measured(spray_flow, noise=50.0, unit="m3/h"),
        "slurry_feed": Measured(slurry_feed, noise=0.2, unit="m3/h"),
        "ph": Measured(ph, noise=0.008, unit="pH"),
        "slurry_density": Measured(density, noise=1.0, unit="kg/m3"),
        "tower_level": Measured(9.5 + signals.wander(0.25, 2 * HOURS), noise=0.02, unit="m"),
        "outlet_so2": Measured(signals.lag(outlet_so2, ANALYSER_LAG), noise=0.4, unit="mg/m3"),
    }
    dosing = Dosing(
        tag="spray_flow",
        low=9_000,
        high=42_000,
        max_move=3_000 * signals.period / MINUTES,
        limit=35,
        gain=0.0025,
        response_time=130,
        first_dose=NOMINAL_LIQUID_TO_GAS * gas_flow[0],
        start=partial(_process, signals, delayed, fouling, mixing),
    )
    return Plant(tags, target="outlet_so2", dead_times=DEAD_TIMES, dosing=dosing)


def _outlet_so2(delayed: Mapping[str, Level], fouling: Level, mixing: Level) -> Level:
    """Give the SO2 that the spray lets through, from the acting tags after their dead times."""
    liquid_to_gas = delayed["spray_flow"] / delayed["gas_flow"]
    spray_factor = (liquid_to_gas / NOMINAL_LIQUID_TO_GAS) ** LIQUID_TO_GAS_EXPONENT
    ph_effect = MAX_PH_EFFECT * np.tanh(delayed["ph"] - NOMINAL_PH)
    transfer_units = NOMINAL_TRANSFER_UNITS * spray_factor * (1 + ph_effect + fouling)
    return delayed["inlet_so2"] * np.exp(-transfer_units + mixing)


def _process(signals: Signals, delayed: Mapping[str, Floats], fouling: Floats, mixing: Floats) -> Process:
    """Give the same scrubber with its spray flow set by a controller."""
    pumps = Response(signals, time_constant=PUMP_LAG)
    tower = Response(signals, dead_time=DEAD_TIMES["spray_flow"])
    analyser = Response(signals, time_constant=ANALYSER_LAG)

    def step(row: int, dose: Level) -> dict[str, Level]:
        spray_flow = pumps(dose)
        acting = {tag: values[row] for tag, values in delayed.items()} | {"spray_flow": tower(spray_flow)}
        return {"spray_flow": spray_flow, "outlet_so2": analyser(_outlet_so2(acting, fouling[row], mixing[row]))}

    return step

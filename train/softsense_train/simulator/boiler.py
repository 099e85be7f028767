"""A 660 MW pulverised-coal boiler. Its target is the NOx at the SCR inlet, from fuel nitrogen and from flame heat.

The numbers are plausible, but are fitted to no real unit. Each signal has the unit that its tag is given below.
"""

from collections.abc import Mapping

import numpy as np

from softsense.arrays import Floats
from softsense_train.simulator.signals import DAYS, HOURS, MINUTES, Measured, Plant, Signals

DEAD_TIMES = {"coal_flow": 120.0, "oxygen": 50.0, "overfire_air": 80.0, "burner_tilt": 180.0}  # seconds
ANALYSER_LAG = 25  # seconds

COAL_PER_MW = 0.37  # t/h
AIR_PER_COAL = 9.6  # t/t, with no excess air
OXYGEN_IN_AIR = 21  # %

# The nominal point, and the NOx of each kind that is made there.
NOMINAL_COAL_FLOW = 185  # t/h
NOMINAL_OXYGEN = 3.8  # %
NOMINAL_FLAME = 1750  # K
NOMINAL_FUEL_NOX = 215  # mg/m3
NOMINAL_THERMAL_NOX = 75  # mg/m3

FUEL_NOX_EXPONENT = 0.6  # of the oxygen at the burners
ACTIVATION_TEMPERATURE = 22_000  # K, in the Arrhenius law for thermal NOx
MIN_OXYGEN = 0.1  # %; keeps the powers of oxygen real


def boiler(signals: Signals) -> Plant:
    demand = signals.load(340, 660)
    coal_flow = COAL_PER_MW * demand + signals.wander(4, 3 * MINUTES)
    load = signals.lag(coal_flow, 4 * MINUTES) / COAL_PER_MW
    oxygen_curve = 6.4 - 0.0052 * signals.lag(demand, MINUTES)  # less excess air at a higher load
    oxygen_trim = signals.lag(signals.steps(-0.5, 0.5, every=35 * MINUTES), 40)
    oxygen = oxygen_curve + oxygen_trim + signals.wander(0.22, 2 * MINUTES)
    overfire_air = signals.lag(signals.steps(25, 75, every=30 * MINUTES), 15) + signals.wander(2, 3 * MINUTES)
    burner_tilt = signals.lag(signals.steps(-15, 15, every=45 * MINUTES), 15) + signals.wander(1.2, 3 * MINUTES)
    ambient = 15 + signals.daily(6) + signals.wander(2, DAYS)

    acting = {"coal_flow": coal_flow, "oxygen": oxygen, "overfire_air": overfire_air, "burner_tilt": burner_tilt}
    nox = _nox(signals, {tag: signals.delay(acting[tag], dead_time) for tag, dead_time in DEAD_TIMES.items()})
    combustion_air = AIR_PER_COAL * signals.lag(coal_flow, 30) * OXYGEN_IN_AIR / (OXYGEN_IN_AIR - oxygen)

    tags = {
        "load": Measured(load, noise=1.0, unit="MW"),
        "coal_flow": Measured(coal_flow, noise=0.6, unit="t/h"),
        "total_air": Measured(combustion_air + signals.wander(25, HOURS), noise=12.0, unit="t/h"),
        "oxygen": Measured(oxygen, noise=0.03, unit="%"),
        "overfire_air": Measured(overfire_air, noise=0.2, unit="%"),
        "burner_tilt": Measured(burner_tilt, noise=0.1, unit="deg"),
        "steam_pressure": Measured(9 + 0.024 * load + signals.wander(0.2, 10 * MINUTES), noise=0.03, unit="MPa"),
        "furnace_draught": Measured(-80 + signals.wander(20, 30), noise=4.0, unit="Pa"),
        "ambient_temperature": Measured(ambient, noise=0.1, unit="degC"),
        "nox": Measured(signals.lag(nox, ANALYSER_LAG), noise=2.0, unit="mg/m3"),
    }
    return Plant(tags, target="nox", dead_times=DEAD_TIMES)


def _nox(signals: Signals, delayed: Mapping[str, Floats]) -> Floats:
    """Give fuel NOx plus thermal NOx, from the acting tags after their dead times."""
    # More coal, and burners that are tilted up, make the flame hotter.
    flame = NOMINAL_FLAME + 1.1 * (delayed["coal_flow"] - NOMINAL_COAL_FLOW) + 2.2 * delayed["burner_tilt"]
    # Overfire air goes past the burners, and so leaves them less oxygen.
    burner_oxygen = delayed["oxygen"] * (1.25 - 0.005 * delayed["overfire_air"])
    coal_nitrogen = 1 + signals.wander(0.03, 7 * DAYS) + signals.wander(0.008, HOURS)  # drift that no tag shows
    fuel_nox = NOMINAL_FUEL_NOX * coal_nitrogen * _relative_oxygen(burner_oxygen) ** FUEL_NOX_EXPONENT
    arrhenius = np.exp(ACTIVATION_TEMPERATURE * (1 / NOMINAL_FLAME - 1 / flame))
    thermal_nox = NOMINAL_THERMAL_NOX * arrhenius * np.sqrt(_relative_oxygen(delayed["oxygen"]))
    nox: Floats = fuel_nox + thermal_nox
    return nox


def _relative_oxygen(oxygen: Floats) -> Floats:
    return np.maximum(oxygen, MIN_OXYGEN) / NOMINAL_OXYGEN

"""A 600 MW unit's wet limestone scrubber: outlet SO2 = inlet SO2 x exp(-transfer units)."""

import numpy as np

from softsense_train.simulator.signals import DAYS, HOURS, MINUTES, Measured, Plant, Signals

DEAD_TIMES = {"inlet_so2": 60.0, "gas_flow": 40.0, "spray_flow": 90.0, "ph": 150.0}


def scrubber(s: Signals) -> Plant:
    load = s.load(330, 600)
    gas_flow = 3.2 * s.lag(load, 30) + 250 + s.wander(45, 3 * MINUTES)
    inlet_so2 = s.lag(s.steps(1500, 2600, 1.5 * HOURS), 10 * MINUTES) + s.wander(130, 5 * MINUTES)
    spray_flow = 12 * s.lag(load, 8 * MINUTES) + s.lag(s.steps(17_500, 20_500, 25 * MINUTES), 20)
    spray_flow += s.wander(350, 3 * MINUTES)
    sulphur = gas_flow * inlet_so2 / 3.5e6
    slurry_feed = 28 * s.lag(sulphur, 6 * MINUTES) + s.lag(s.steps(-4, 4, 30 * MINUTES), 30)
    ph = 5.5 + 0.035 * s.lag(slurry_feed - 28 * sulphur, 12 * MINUTES) + s.wander(0.09, 8 * MINUTES)
    density = 1120 + s.wander(12, 3 * HOURS)

    acting = {"inlet_so2": inlet_so2, "gas_flow": gas_flow, "spray_flow": spray_flow, "ph": ph}
    late = {tag: s.delay(acting[tag], dead_time) for tag, dead_time in DEAD_TIMES.items()}
    liquid_to_gas = late["spray_flow"] / late["gas_flow"]
    fouling = s.wander(0.02, 10 * DAYS)  # drift that no tag shows
    transfer_units = 4.4 * (liquid_to_gas / 14) ** 0.45 * (1 + 0.22 * np.tanh(late["ph"] - 5.5) + fouling)
    outlet_so2 = s.lag(late["inlet_so2"] * np.exp(-transfer_units + s.wander(0.015, 15 * MINUTES)), 20)

    tags = {
        "load": Measured(load, 1.0, "MW"),
        "gas_flow": Measured(gas_flow, 6.0, "km3/h"),
        "inlet_so2": Measured(inlet_so2, 10.0, "mg/m3"),
        "inlet_temperature": Measured(105 + 0.045 * s.lag(load, 15 * MINUTES) + s.daily(2), 0.2, "degC"),
        "spray_flow": Measured(spray_flow, 50.0, "m3/h"),
        "slurry_feed": Measured(slurry_feed, 0.2, "m3/h"),
        "ph": Measured(ph, 0.008, "pH"),
        "slurry_density": Measured(density, 1.0, "kg/m3"),
        "tower_level": Measured(9.5 + s.wander(0.25, 2 * HOURS), 0.02, "m"),
        "outlet_so2": Measured(outlet_so2, 0.4, "mg/m3"),
    }
    return Plant(tags, "outlet_so2", DEAD_TIMES)

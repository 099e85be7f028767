"""A 660 MW pulverised-coal boiler: NOx at the SCR inlet, from fuel nitrogen and from flame temperature."""

import numpy as np

from softsense_train.simulator.signals import DAYS, HOURS, MINUTES, Measured, Plant, Signals

DEAD_TIMES = {"coal_flow": 120.0, "oxygen": 50.0, "overfire_air": 80.0, "burner_tilt": 180.0}


def boiler(s: Signals) -> Plant:
    demand = s.load(340, 660)
    coal_flow = 0.37 * demand + s.wander(4, 3 * MINUTES)
    load = s.lag(coal_flow, 4 * MINUTES) / 0.37
    oxygen = 6.4 - 0.0052 * s.lag(demand, MINUTES) + s.lag(s.steps(-0.5, 0.5, 35 * MINUTES), 40)
    oxygen += s.wander(0.22, 2 * MINUTES)
    overfire_air = s.lag(s.steps(25, 75, 30 * MINUTES), 15) + s.wander(2, 3 * MINUTES)
    burner_tilt = s.lag(s.steps(-15, 15, 45 * MINUTES), 15) + s.wander(1.2, 3 * MINUTES)
    ambient = 15 + s.daily(6) + s.wander(2, DAYS)

    acting = {"coal_flow": coal_flow, "oxygen": oxygen, "overfire_air": overfire_air, "burner_tilt": burner_tilt}
    late = {tag: s.delay(acting[tag], dead_time) for tag, dead_time in DEAD_TIMES.items()}
    flame = 1750 + 1.1 * (late["coal_flow"] - 185) + 2.2 * late["burner_tilt"]  # kelvin
    burner_air = late["oxygen"] * (1.25 - 0.005 * late["overfire_air"])
    coal_nitrogen = 1 + s.wander(0.03, 7 * DAYS) + s.wander(0.008, HOURS)  # drift that no tag shows
    from_fuel = 215 * coal_nitrogen * (np.maximum(burner_air, 0.1) / 3.8) ** 0.6
    from_heat = 75 * np.exp(22_000 * (1 / 1750 - 1 / flame)) * np.sqrt(np.maximum(late["oxygen"], 0.1) / 3.8)

    tags = {
        "load": Measured(load, 1.0, "MW"),
        "coal_flow": Measured(coal_flow, 0.6, "t/h"),
        "total_air": Measured(9.6 * s.lag(coal_flow, 30) * 21 / (21 - oxygen) + s.wander(25, HOURS), 12.0, "t/h"),
        "oxygen": Measured(oxygen, 0.03, "%"),
        "overfire_air": Measured(overfire_air, 0.2, "%"),
        "burner_tilt": Measured(burner_tilt, 0.1, "deg"),
        "steam_pressure": Measured(9 + 0.024 * load + s.wander(0.2, 10 * MINUTES), 0.03, "MPa"),
        "furnace_draught": Measured(-80 + s.wander(20, 30), 4.0, "Pa"),
        "ambient_temperature": Measured(ambient, 0.1, "degC"),
        "nox": Measured(s.lag(from_fuel + from_heat, 25), 2.0, "mg/m3"),
    }
    return Plant(tags, "nox", DEAD_TIMES)

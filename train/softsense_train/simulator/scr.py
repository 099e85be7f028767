"""The selective catalytic reduction (SCR) behind the simulated boiler. Its target is the NOx at the stack.

Ammonia is stored on the catalyst, and the NOx reacts with what is stored (the Eley-Rideal mechanism). What the catalyst
cannot hold slips through. The numbers are plausible, but are fitted to no real unit.
"""

from functools import partial

import numpy as np

from softsense.arrays import Floats
from softsense_train.simulator.boiler import DEAD_TIMES as BOILER_DEAD_TIMES
from softsense_train.simulator.boiler import boiler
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

# All of these are in seconds.
VALVE_LAG = 15
INJECTION_DELAY = 20  # through the dilution air and the injection grid
SAMPLE_LINE_DELAY = 60  # of both NOx analysers, which draw gas through a heated line
ANALYSER_LAG = 30
BLOW_BACK_EVERY = 2 * HOURS
BLOW_BACK_LENGTH = 4 * MINUTES
MAX_CATALYST_STEP = 10  # well under the catalyst's time constant, for Euler's method

GAS_PER_AIR = 0.82  # km3 of flue gas for each tonne of air
AMMONIA_PER_NOX = 17 / 46 / 1000  # kg/h of ammonia for each g/h of NOx, which is counted as NO2
NOMINAL_GAS_FLOW = 1_800  # km3/h
NOMINAL_TRANSFER_UNITS = 4.5  # of a catalyst that is fully covered with ammonia
STORAGE = 3.0  # kg of ammonia on that catalyst, which gives a time constant of about 90 s
SLIP_AT_HALF_COVER = 1.2  # mg/m3
USUAL_OUTLET = 40  # mg/m3


def scr(signals: Signals) -> Plant:
    upstream = boiler(signals).tags
    inlet_nox = upstream["nox"].true
    gas_flow = GAS_PER_AIR * upstream["total_air"].true
    temperature = 290 + 0.12 * signals.lag(upstream["load"].true, 10 * MINUTES) + signals.wander(2, HOURS)
    activity = 1 + 0.002 * (temperature - 350) + signals.wander(0.03, 7 * DAYS)
    transfer_units = NOMINAL_TRANSFER_UNITS * activity * np.sqrt(NOMINAL_GAS_FLOW / gas_flow)
    useful_share = 1 + signals.wander(0.01, 30 * MINUTES)  # The grid spreads the ammonia unevenly, which no tag shows.
    start = partial(_process, signals, inlet_nox, gas_flow, transfer_units, useful_share)

    # Without a controller, the dose follows the inlet analyser, and is trimmed by hand.
    inlet_reading = signals.lag(signals.delay(inlet_nox, SAMPLE_LINE_DELAY), ANALYSER_LAG)
    by_ratio = AMMONIA_PER_NOX * gas_flow * (inlet_reading - USUAL_OUTLET)
    doses = by_ratio * signals.steps(0.96, 1.04, every=30 * MINUTES)
    process = start()
    rows = [process(row, dose) for row, dose in enumerate(doses.tolist())]
    moved = {tag: np.array([values[tag] for values in rows]) for tag in rows[0]}
    seconds = np.arange(signals.rows) * signals.period
    blow_back = seconds % BLOW_BACK_EVERY >= BLOW_BACK_EVERY - BLOW_BACK_LENGTH

    tags = {
        **{tag: upstream[tag] for tag in ("load", "coal_flow", "oxygen", "overfire_air", "burner_tilt")},
        "gas_flow": Measured(gas_flow, noise=10.0, unit="km3/h"),
        "inlet_nox": Measured(inlet_reading, noise=2.0, unit="mg/m3"),
        "catalyst_temperature": Measured(temperature, noise=0.3, unit="degC"),
        "ammonia_flow": Measured(moved["ammonia_flow"], noise=0.5, unit="kg/h"),
        "ammonia_slip": Measured(moved["ammonia_slip"], noise=0.15, unit="mg/m3"),
        "blow_back": Measured(blow_back.astype(float), noise=0.0, unit=""),
        "outlet_nox": Measured(moved["outlet_nox"], noise=0.6, unit="mg/m3"),
    }
    dosing = Dosing(
        tag="ammonia_flow",
        low=40,
        high=450,
        max_move=40 * signals.period / MINUTES,
        limit=50,
        gain=1.3,
        response_time=210,
        first_dose=doses[0],
        start=start,
        purge_tag="blow_back",
    )
    dead_times = {tag: dead_time + SAMPLE_LINE_DELAY for tag, dead_time in BOILER_DEAD_TIMES.items()}
    dead_times |= {"gas_flow": SAMPLE_LINE_DELAY, "ammonia_flow": INJECTION_DELAY + SAMPLE_LINE_DELAY}
    return Plant(tags, target="outlet_nox", dead_times=dead_times, dosing=dosing)


def _process(
    signals: Signals, inlet_nox: Floats, gas_flow: Floats, transfer_units: Floats, useful_share: Floats
) -> Process:
    """Give the reactor, whose state is the share of the catalyst that is covered with ammonia."""
    valve = Response(signals, time_constant=VALVE_LAG)
    grid = Response(signals, dead_time=INJECTION_DELAY)
    analyser = Response(signals, SAMPLE_LINE_DELAY, ANALYSER_LAG)
    steps = int(np.ceil(signals.period / MAX_CATALYST_STEP))
    cover_per_flow = signals.period / steps / HOURS / STORAGE
    cover = np.log(inlet_nox[0] / USUAL_OUTLET) / transfer_units[0]

    def step(row: int, dose: Level) -> dict[str, Level]:
        nonlocal cover
        ammonia_flow = valve(dose)
        injected = useful_share[row] * grid(ammonia_flow)
        # Slip rises steeply as the catalyst fills. Taking it at the end of each step is stable, and gives a quadratic.
        slipping = cover_per_flow * SLIP_AT_HALF_COVER * gas_flow[row] / 1000
        for _ in range(steps):
            removed = -inlet_nox[row] * np.expm1(-transfer_units[row] * cover)
            without_slip = cover + cover_per_flow * (injected - AMMONIA_PER_NOX * gas_flow[row] * removed)
            half_sum = (1 + without_slip + slipping) / 2
            cover = half_sum - np.sqrt(half_sum**2 - without_slip)
        return {
            "ammonia_flow": ammonia_flow,
            "ammonia_slip": SLIP_AT_HALF_COVER * cover / (1 - cover),
            "outlet_nox": analyser(inlet_nox[row] * np.exp(-transfer_units[row] * cover)),
        }

    return step

"""Turns what has been heard into rows, worst first. A row is `good` only on fresh word from a living gateway."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from softsense.fleet.heard import Estimate, Gateway, Moment, SensorStatus, Status, stamp_or_none
from softsense.sinks.health import LastReference
from softsense.times import SECOND

MAX_STATUS_AGE = 90 * SECOND  # A gateway sends its status every 30 s, so two have then been missed.

WORST_FIRST = (
    *("no_broker", "offline", "silent", "unreadable"),
    *("alarm", "expired", "bad", "pre_alarm", "waiting", "uncertain", "problem", "good"),
)


class Row(Struct, frozen=True, kw_only=True):
    """One sensor, or a gateway of which no sensor is known. docs/fleet.md explains the states."""

    state: str
    gateway: str
    sensor: str | None = None
    value: float | None = None
    unit: str | None = None
    quality: str = "bad"
    reasons: tuple[str, ...] = ()
    alarm: str | None = None
    version: str | None = None
    model: str | None = None
    model_age_days: int | None = None
    last_reference: LastReference | None = None
    problems: tuple[str, ...] = ()


def rows_of(gateways: Mapping[str, Gateway], now: Moment, *, connected: bool = True) -> list[Row]:
    rows: list[Row] = []
    for name, gateway in gateways.items():
        absence = _absence(gateway, now) if connected else "no_broker"
        rows += _gateway_rows(name, gateway, absence, now)
    return sorted(rows, key=lambda row: (WORST_FIRST.index(row.state), row.gateway, row.sensor or ""))


def _absence(gateway: Gateway, now: Moment) -> str | None:
    """Give the state that says why the gateway cannot be believed, or None if it can."""
    status = gateway.status
    if gateway.status_heard is None:
        return "waiting"
    if status is None:
        return "unreadable"
    if not status.online:
        return "offline"
    if now.monotonic - gateway.status_heard.monotonic > MAX_STATUS_AGE:
        return "silent"
    sent = stamp_or_none(status.time)
    if sent is None:  # A gateway that has not yet scanned says only that it is online.
        return "waiting"
    # A broker that was restarted may retain the last status of a gateway that has died since.
    return "silent" if abs(now.wall - sent) > MAX_STATUS_AGE else None


def _gateway_rows(name: str, gateway: Gateway, absence: str | None, now: Moment) -> Iterator[Row]:
    status = gateway.last_online or Status(online=False)
    problems = () if absence else _link_problems(status)
    sensors = dict.fromkeys([*status.sensors, *gateway.estimates])
    if not sensors:
        state = absence or ("problem" if problems else "good")
        yield Row(state=state, gateway=name, version=status.version, problems=problems)
    for sensor in sensors:
        health = status.sensors.get(sensor, SensorStatus())
        heard = gateway.estimates.get(sensor)
        has_limit = bool(health.alarm or (heard and heard.estimate.limit))
        sensor_problems = (*problems, health.problem) if health.problem and not absence else problems
        estimate = heard.estimate if heard and heard.is_valid(now) and not absence else None
        if estimate:
            state = _state_of(estimate, sensor_problems)
        elif heard:
            state = absence or "expired"
        else:
            state = absence or ("unreadable" if sensor in gateway.estimates else "waiting")
        no_alarm = "unknown" if has_limit else None
        yield Row(
            state=state,
            gateway=name,
            sensor=sensor,
            value=estimate.value if estimate and estimate.quality != "bad" else None,
            unit=heard.estimate.unit if heard else None,
            quality=estimate.quality if estimate else "bad",
            reasons=estimate.reasons if estimate else (),
            alarm=estimate.limit.alarm if estimate and estimate.limit else no_alarm,
            version=status.version,
            model=health.model,
            model_age_days=health.model_age_days,
            last_reference=health.last_reference,
            problems=sensor_problems,
        )


def _state_of(estimate: Estimate, problems: tuple[str, ...]) -> str:
    """The words are stripped, because their patterns let a line break through at the end."""
    states = [estimate.quality.strip()]
    alarm = estimate.limit.alarm.strip() if estimate.limit else "normal"
    if alarm != "normal":
        states.append("uncertain" if alarm == "unknown" else alarm)
    if problems:
        states.append("problem")
    return min(states, key=WORST_FIRST.index)


def _link_problems(status: Status) -> tuple[str, ...]:
    problems = [f"{name}: some tags have no value" for name, source in status.sources.items() if not source.ok]
    problems += [f"{kind}: {sink.failure}" for kind, sink in status.sinks.items() if sink.failure]
    return tuple(problems)

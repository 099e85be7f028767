"""Checks the ways out to SCADA and to controllers: on paper, or on request by sending a marked test value."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from msgspec import structs

from softsense.commission.checks.certificates import check_secret, check_validity
from softsense.commission.checks.marked_estimate import marked_estimate
from softsense.commission.checks.models import LoadedModel
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.config.load import Config
from softsense.gateway.running_sinks import RunningSinks
from softsense.settings.record import Record
from softsense.sinks import Context, Message
from softsense.sinks.controller import write_back
from softsense.sinks.health import SinkHealth
from softsense.sources import Source
from softsense.sources.modbus.tags import BYTES_SWAPPED
from softsense.times import SECOND, Duration

TEST_VALUE_VALID_FOR = 3 * SECOND  # The value expires soon after the test has ended.
REPEAT_SECONDS = 0.5  # It is repeated well before it expires.
WATCHED_SCANS = 2  # A gateway that writes a block changes its heartbeat at every scan.
ANSWER_SECONDS = 3.0  # This is enough to miss an echo, and to connect again.


def context_for(config: Config, tried: Sequence[LoadedModel], sources: Mapping[str, Source]) -> Context:
    """Make a context for sinks that run without a gateway. No source has a thread here, so its jobs run at once."""
    return Context(
        gateway_name=config.gateway.name,
        state_dir=config.state_dir,
        scan=config.gateway.scan,
        tags=[],
        sensors={model.name: model.bundle for model in tried},
        sources=sources,
        submit=lambda source, key, job: job(),
        add_lab_result=lambda sensor, sample_time, value: Future(),
        offers={model.name: model.offer for model in tried if model.offer},
    )


def check_write_back(config: Config, context: Context) -> Iterator[Finding]:
    """Check where the blocks would be written, without writing them."""
    settings = config.sinks.get("write_back")
    if not isinstance(settings, write_back.Settings):
        return
    unopened_sources = config.sources.keys() - context.sources.keys()
    if any(target.source in unopened_sources for target in settings.sensors.values()):
        return  # That source has its own finding, and its places are not known.
    try:
        write_back.check_targets(settings.sensors, context.sources)
    except InputError as error:
        yield Finding("output", "write_back", "fail", str(error), "correct that sensor in [write_back]")
    else:
        yield Finding("output", "write_back", "pass", "its blocks overlap no tag; only --loop-test writes to them")


def check_integer_orders(config: Config) -> Iterator[Finding]:
    """A device that swaps the bytes of a float may swap those of every register. Only a person can tell."""
    for kind in ("modbus_server", "write_back"):
        for sensor, rules in getattr(config.sinks.get(kind), "sensors", {}).items():
            if rules.address is not None and rules.order in BYTES_SWAPPED and rules.integer_order is None:
                detail = f"the value of {sensor} goes as {rules.order}, but its quality, heartbeat and age go unswapped"
                remedy = 'set integer_order = "BA" if the PLC reads a good quality as 512, and "AB" if it reads 2'
                yield Finding("output", kind, "warn", detail, remedy)


def check_opcua_server(config: Config) -> Iterator[Finding]:
    """Check that the server has a certificate in date, and that some client could connect."""
    settings: Any = config.sinks.get("opcua_server")
    if settings is None:
        return
    from softsense.sinks.opcua.trust import read_identity  # These need the opcua extra.
    from softsense.sources.opcua.certificates import certificates_in

    try:
        identity = read_identity(settings)
    except InputError as error:
        yield Finding("output", "opcua_server", "fail", str(error))
        return
    if identity is None:
        return
    yield check_validity(Path(settings.cert_file).name, identity.certificate)
    yield from check_secret(Path(settings.key_file))
    if not certificates_in(settings.trusted_dir):
        remedy = f"put the certificate of the DCS in {settings.trusted_dir}"
        yield Finding("output", "opcua_server", "warn", "it trusts no client, so none can connect", remedy)


def loop_test(config: Config, context: Context, sensor: str, value: float, duration: int) -> list[Finding]:
    """Send a value through the gateway's sinks for `duration` ms, and give a finding for each sink.

    The value goes as uncertain, so that no controller that heeds the quality acts on it.
    """
    test_settings = _sinks_for_test(config, sensor)
    if not test_settings:
        return [Finding("loop test", sensor, "fail", "no output carries it", "add [mqtt], or a controller's block")]
    if _has_other_writer(test_settings.get("write_back"), context):
        detail = "it was not run, since the heartbeat of its block in the PLC is changing"
        return [Finding("loop test", sensor, "fail", detail, "stop the gateway that writes that block")]
    unit = context.sensors[sensor].spec.output.unit
    with TemporaryDirectory() as folder:  # The test value must never reach the real spool.
        try:
            sinks = RunningSinks(replace(config, sinks=test_settings), replace(context, state_dir=Path(folder)))
        except InputError as error:
            return [Finding("loop test", sensor, "fail", str(error))]
        deadline = time.monotonic() + duration / SECOND  # A sink may have taken seconds to open.
        with closing(sinks):
            while time.monotonic() < deadline:
                sinks.publish([_test_message(sensor, value, unit)])
                sinks.on_scan(round(wall_ms()), np.empty(0))
                time.sleep(REPEAT_SECONDS)
            _await_answers(sinks)
            return [_judge_sink(kind, sink.health(), sensor, value) for kind, sink in sinks.by_kind.items()]


def _has_other_writer(settings: Record | None, context: Context) -> bool:
    """Watch the heartbeat of the block to test. A gateway in another folder, or on another machine, may write it."""
    if not isinstance(settings, write_back.Settings):
        return False
    (target,) = settings.sensors.values()
    source = context.sources[target.source]
    heartbeats = set()
    for _ in range(math.ceil(WATCHED_SCANS * max(context.scan / SECOND, 1) / REPEAT_SECONDS) + 1):
        heartbeat = source.read_heartbeat(target)
        if math.isfinite(heartbeat):
            heartbeats.add(heartbeat)
        if len(heartbeats) > 1:
            return True
        time.sleep(REPEAT_SECONDS)
    return False


def _await_answers(sinks: RunningSinks) -> None:
    """Give a broker the time to take or refuse the test values that are still on their way."""
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline and any(sink.health().backlog for sink in sinks.by_kind.values()):
        time.sleep(REPEAT_SECONDS)


def _sinks_for_test(config: Config, sensor: str) -> dict[str, Record]:
    """Give the settings of the sinks that carry this sensor out of the gateway, changed to suit the test."""
    sinks: dict[str, Record] = {}
    settings: Any
    for kind, settings in config.sinks.items():
        if kind == "mqtt":  # No sensor is running that could take a lab result.
            sinks[kind] = structs.replace(settings, accept_lab=(), history_delay=Duration(0))
        elif kind == "sparkplug":
            sinks[kind] = structs.replace(settings, history_delay=Duration(0))
        elif kind in ("opcua_server", "web"):
            sinks[kind] = settings
        elif kind in ("modbus_server", "write_back") and sensor in settings.sensors:
            # The uncertain test value must get through, and must not be held once the test is over.
            rules = structs.replace(settings.sensors[sensor], when_uncertain="pass", when_bad="fallback")
            rules = structs.replace(rules, lead=Duration(0))  # It has no forecast.
            sinks[kind] = structs.replace(settings, sensors={sensor: rules})
    return sinks


def _test_message(sensor: str, value: float, unit: str) -> Message:
    now = time.monotonic()
    payload = marked_estimate(value, unit, TEST_VALUE_VALID_FOR)
    return Message(sensor, payload, created=now, expires=now + TEST_VALUE_VALID_FOR / SECOND)


def _judge_sink(kind: str, health: SinkHealth, sensor: str, value: float) -> Finding:
    if health.problem or health.backlog:
        detail = health.problem or "it was not acknowledged"
        return Finding("loop test", kind, "fail", detail, "fix that link, and try again")
    detail = f"{value:g} went out for {sensor} as uncertain; confirm that it was seen at the far end"
    return Finding("loop test", kind, "pass", detail)

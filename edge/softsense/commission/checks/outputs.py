"""The ways out to SCADA and controllers: checked on paper, or on request by a marked test value."""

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

from softsense.commission.checks.models import Tried
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.config.load import Config
from softsense.gateway.running_sinks import RunningSinks
from softsense.sinks import Context, Message, Payload
from softsense.sinks.controller import write_back
from softsense.sources import Source
from softsense.times import SECOND, format_stamp

VALID_FOR = 3 * SECOND
REPEAT_EVERY = 0.5


def context_for(config: Config, tried: Sequence[Tried], sources: Mapping[str, Source]) -> Context:
    """No source has a thread here, so a job for one is run at once."""
    bundles, gateway = {own.name: own.bundle for own in tried}, config.gateway
    return Context(
        gateway.name, config.state_dir, gateway.scan, [], bundles, sources, lambda *job: job[2](), lambda *_: Future()
    )


def check_write_back(config: Config, context: Context) -> Iterator[Finding]:
    settings: Any = config.sinks.get("write_back")
    if settings and not any(
        own.source in config.sources.keys() - context.sources.keys() for own in settings.sensors.values()
    ):
        try:
            write_back.WriteBack(settings, context)  # which writes nothing until it is fed
            yield Finding("output", "write_back", "pass", "its blocks overlap no tag; only --loop-test writes to them")
        except InputError as error:
            yield Finding("output", "write_back", "fail", str(error), "give the block a place of its own")


def loop_test(config: Config, context: Context, sensor: str, value: float, duration: int) -> list[Finding]:
    """Through the gateway's own sinks, as uncertain, so that no controller that heeds the quality acts on it."""
    sinks = {kind: own for kind, settings in config.sinks.items() if (own := _for_test(kind, settings, sensor))}
    if not sinks:
        return [Finding("loop test", sensor, "fail", "no output carries it", "add [mqtt], or a controller's block")]
    unit, deadline = context.sensors[sensor].spec.output.unit, time.monotonic() + duration / SECOND
    with TemporaryDirectory() as folder:  # the test value must never reach the real spool
        try:
            outlets = RunningSinks(replace(config, sinks=sinks), replace(context, state_dir=Path(folder)))
        except InputError as error:
            return [Finding("loop test", sensor, "fail", str(error))]
        with closing(outlets):
            while time.monotonic() < deadline:
                message = _marked(sensor, value, unit)
                for sink in outlets.sinks.values():
                    sink.publish([message])
                    sink.beat(round(wall_ms()), np.empty(0))
                time.sleep(REPEAT_EVERY)
            health = {kind: sink.health() for kind, sink in outlets.sinks.items()}
    sent = f"{value:g} went out for {sensor} as uncertain; confirm that it was seen at the far end"
    return [
        Finding(
            "loop test", kind, "fail", own.get("problem", "it was not acknowledged"), "mend that link, and try again"
        )
        if own.get("problem") or own.get("backlog")
        else Finding("loop test", kind, "pass", sent)
        for kind, own in health.items()
    ]


def _for_test(kind: str, settings: Any, sensor: str) -> Any:
    if kind in ("modbus_server", "write_back") and sensor in settings.sensors:
        rules = structs.replace(settings.sensors[sensor], when_uncertain="pass", when_bad="fallback")
        return structs.replace(settings, sensors={sensor: rules})
    return structs.replace(settings, accept_lab=()) if kind == "mqtt" else settings if kind == "sparkplug" else None


def _marked(sensor: str, value: float, unit: str) -> Message:
    stamp, now = round(wall_ms()), time.monotonic()
    payload = Payload(
        time=format_stamp(stamp),
        valid_until=format_stamp(stamp + VALID_FOR),
        seq=-1,
        value=value,
        low=value,
        high=value,
        raw=value,
        unit=unit,
        quality="uncertain",
        reasons=("loop_test",),
        model="loop_test",
    )
    return Message(sensor, payload, now, now + VALID_FOR / SECOND)

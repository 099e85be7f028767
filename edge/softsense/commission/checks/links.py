"""Reading every source for a few seconds, and saying what to do about whatever does not answer."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Floats
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.config.load import Config
from softsense.sources import Source
from softsense.sources.modbus.source import ModbusSource
from softsense.times import SECOND

READS, PAUSE = 4, 0.25
LONGEST_WAIT = 15.0  # for a device, or for the first message on a topic
USUAL_UNITS = (1, 255, 0, 2, 3, 4, 247)

# By a part of the cause; the first that matches.
REMEDIES = {
    "cannot connect to /": "check device, that this user is in its group (dialout), and that nothing else has it",
    "cannot connect": "check host and port, the cable, and that the device's Modbus server is switched on",
    "closed the connection": "check protocol; the device may also allow few connections, or only listed addresses",
    "no valid reply": "check unit and protocol; on a serial line also baud, parity, stop_bits, and A and B",
    "cannot reach unit": "check unit, and the bridge's serial settings",
    "illegal address": "check table and address; an I/O list's 40001 is holding 0",
    "illegal function": "the device has no such table; try the other one",
    "NaN": "check order and type, and the instrument itself",
    "BadNodeIdUnknown": "check the node's namespace index and spelling",
    "BadUserAccessDenied": "check username and password, and that this user may read it",
    "BadIdentityToken": "check username and password, or user_cert_file",
    "ertificate": "check server_cert_file, and have the server trust the gateway's certificate",
    "BadSecurity": "have the server trust the gateway's certificate, and check that it offers this security policy",
    "the server says": "the server has no good value for it; look at the instrument",
    "opc.tcp": "check url and security, and that the server is running",
    "nothing new within": "check topic, and that its publisher is running; retained messages do not count",
    "no good number": "check field",
    "": "check the device, and this source's settings",
}


@dataclass
class Heard:
    """What one source gave."""

    name: str
    source: Source | None = None  # None where it cannot be asked for more
    stamps: list[int] = field(default_factory=list)
    samples: dict[str, Floats] = field(default_factory=dict)
    problems: Mapping[str, str] = field(default_factory=dict)
    seconds: float | None = None  # that a read takes
    findings: list[Finding] = field(default_factory=list)

    @property
    def down(self) -> bool:
        """Whether the fault is the link's, rather than any one tag's."""
        causes = set(self.problems.values())
        return bool(causes) and len(self.problems) == len(self.samples) and not any(map(_is_of_a_tag, causes))


def remedy_for(cause: str) -> str:
    return next(remedy for part, remedy in REMEDIES.items() if part in cause)


def listen(config: Config, name: str, running: Any, record: int) -> Heard:
    """`running` is the status of a gateway that is using this config, if one is. `record` is for how long to read."""
    tags, settings = list(config.tags_of(name)), config.sources[name]
    heard = Heard(name, samples={tag: np.full(1, np.nan) for tag in tags})
    if running and settings.protocol in ("modbus-rtu", "modbus-rtu-over-tcp"):
        return _through_gateway(heard, running)
    try:
        heard.source = config.open_source(name)
    except InputError as error:
        heard.findings.append(Finding("link", name, "fail", str(error)))
        return heard
    patience = max((getattr(own, "max_age", 0) for own in config.tags_of(name).values()), default=0) / SECOND
    _read(heard, heard.source, min(patience, LONGEST_WAIT), record, config.gateway.scan)
    heard.findings += _judge(heard, config)
    return heard


def _read(heard: Heard, source: Source, patience: float, record: int, scan: int) -> None:
    rows, spent, began = list[dict[str, float]](), [], time.monotonic()
    while True:
        time.sleep(-wall_ms() % scan / SECOND if record else PAUSE * bool(rows))
        heard.stamps.append(round(wall_ms() / scan) * scan)
        start = time.monotonic()
        rows.append({tag: value for i, own in source.read() for tag, value in zip(source.groups[i], own, strict=True)})
        spent.append((now := time.monotonic()) - start)
        waited = now - began >= (patience if source.problems() else 0)
        if now - began >= record / SECOND and waited and (len(rows) >= READS or now - began > LONGEST_WAIT / 3):
            break
    heard.samples = {tag: np.array([row[tag] for row in rows]) for tag in heard.samples}
    heard.problems, heard.seconds = source.problems(), median(spent[1:] or spent)  # the first also connects


def _judge(heard: Heard, config: Config) -> Iterator[Finding]:
    if not heard.down:
        detail = f"{len(heard.samples) - len(heard.problems)} of {len(heard.samples)} tags answer"
        yield Finding("link", heard.name, "pass", detail)
        return
    cause, heard.seconds = next(iter(heard.problems.values())), None
    if isinstance(heard.source, ModbusSource) and "unit" in cause:
        tag, deadline = next(iter(config.tags_of(heard.name).values())), time.monotonic() + LONGEST_WAIT / 2
        for unit in (own for own in USUAL_UNITS if own or config.sources[heard.name].protocol == "modbus-tcp"):
            if time.monotonic() < deadline and np.isfinite(heard.source.try_tags([replace(tag, unit=unit)])[0]):  # type: ignore[list-item]
                remedy = f"unit {unit} answers; if that is the right device, set it"
                yield Finding("link", heard.name, "fail", cause, remedy, f"unit = {unit}")
                return
    yield Finding("link", heard.name, "fail", cause, remedy_for(cause))


def _through_gateway(heard: Heard, running: Any) -> Heard:
    known = running["sources"].get(heard.name, {"problems": {}})
    heard.samples = {tag: np.array([running["tags"].get(tag)], float) for tag in heard.samples}
    heard.problems = {tag: cause for cause, tags in known["problems"].items() for tag in tags if tag in heard.samples}
    detail = "a serial line has one master, so these are the running gateway's values, read by the config that it has"
    heard.findings.append(Finding("link", heard.name, "warn", detail, "stop the gateway for a full check of this link"))
    if heard.down:
        cause = next(iter(heard.problems.values()))
        heard.findings.append(Finding("link", heard.name, "fail", cause, remedy_for(cause)))
    return heard


def _is_of_a_tag(cause: str) -> bool:
    return any(part in cause for part in ("answered", "NaN", "the server says", "number", "nothing new"))

"""Reading every source for a few seconds, and saying what to do about a link that does not answer."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from softsense.arrays import Floats
from softsense.commission.checks.remedies import read_remedy
from softsense.commission.findings import Finding
from softsense.commission.modbus_settings import CURABLE, find_settings
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.config.load import Config
from softsense.settings.toml import as_toml, key_path
from softsense.sources import Source
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.modbus.source import BROADCAST_UNIT, ModbusSource
from softsense.sources.modbus.tags import Tag
from softsense.times import SECOND

MIN_READS = 4  # the first also connects, and several are needed to see whether a value leaps about
PAUSE = 0.25  # seconds between reads, unless they are recorded
MAX_MESSAGE_WAIT = 15.0  # seconds to wait for the first message on a topic
MAX_TIME_FOR_READS = 5.0  # seconds after which a slow or silent device gets fewer than `MIN_READS`
MAX_UNIT_SEARCH = 7.5  # seconds for trying other unit ids, each of which may cost a timeout
USUAL_UNITS = (1, 255, 0, 2, 3, 4, 247)
SERIAL_PROTOCOLS = ("modbus-rtu", "modbus-rtu-over-tcp")  # a serial line has only one master
# With these faults the link is open, so the unit id may be what is wrong.
FAULTS_OF_A_UNIT = {
    FaultKind.NO_REPLY,
    FaultKind.BRIDGE_CANNOT_REACH_UNIT,
    FaultKind.WRONG_REPLY_LENGTH,
    FaultKind.WRONG_REPLY_FUNCTION,
    FaultKind.STILL_BOOTING,
}


@dataclass
class SourceCheck:
    """What one source gave, and what the checks made of it."""

    name: str
    source: Source | None = None  # None where it cannot be asked for more
    stamps: list[int] = field(default_factory=list)  # of the reads
    samples: dict[str, Floats] = field(default_factory=dict)  # by tag, of shape (reads,), with NaN for a failure
    faults: Mapping[str, Fault] = field(default_factory=dict)  # by tag, in the last read
    read_seconds: float | None = None  # how long a read takes, if the link works
    findings: list[Finding] = field(default_factory=list)

    @property
    def link_fault(self) -> Fault | None:
        """The first fault, if every tag failed because of the link. Otherwise it is None."""
        faults = list(self.faults.values())
        if faults and len(faults) == len(self.samples) and all(fault.of_link for fault in faults):
            return faults[0]
        return None


def check_link(config: Config, name: str, status: Mapping[str, Any] | None, record_for: int) -> SourceCheck:
    """Read one source, and judge its link. The caller closes the source.

    `status` is that of the gateway that is running, if one is. `record_for` is how many milliseconds to
    keep reading, or zero for a short check.
    """
    tags = config.tags_of(name)
    check = SourceCheck(name, samples={tag: np.full(1, np.nan) for tag in tags})
    if status and config.sources[name].protocol in SERIAL_PROTOCOLS:
        _take_from_gateway(check, config, status)
        return check
    try:
        check.source = config.open_source(name)
    except InputError as error:
        check.findings.append(Finding("link", name, "fail", str(error)))
        return check
    longest_wait = max((tag.max_wait for tag in tags.values()), default=0) / SECOND
    _take_samples(check, check.source, min(longest_wait, MAX_MESSAGE_WAIT), record_for, config.gateway.scan)
    fault = check.link_fault
    cures = _find_cures(check, config)
    if cures or fault:
        check.read_seconds = None
    if cures:
        check.findings += cures
    elif fault:
        check.findings.append(_dead_link(config, name, fault))
    else:
        answering = len(check.samples) - len(check.faults)
        check.findings.append(Finding("link", name, "pass", f"{answering} of {len(check.samples)} tags answer"))
    return check


def _take_samples(check: SourceCheck, source: Source, patience: float, record_for: int, scan: int) -> None:
    """Read again and again, and fill in `check`. While any tag has no value, go on for `patience` seconds."""
    rows: list[dict[str, float]] = []
    durations = []
    began = time.monotonic()
    while True:
        if record_for:
            time.sleep((-wall_ms() % scan) / SECOND)  # until the next scan, as the gateway would
        elif rows:
            time.sleep(PAUSE)
        check.stamps.append(round(wall_ms() / scan) * scan)
        read_began = time.monotonic()
        rows.append(_read_row(source))
        now = time.monotonic()
        durations.append(now - read_began)
        elapsed = now - began
        recorded = elapsed >= record_for / SECOND
        waited = not source.faults() or elapsed >= patience
        enough_reads = len(rows) >= MIN_READS or elapsed > MAX_TIME_FOR_READS
        if recorded and waited and enough_reads:
            break
    check.samples = {tag: np.array([row[tag] for row in rows]) for tag in check.samples}
    check.faults = source.faults()
    check.read_seconds = median(durations[1:] or durations)  # the first read also connects


def _read_row(source: Source) -> dict[str, float]:
    row: dict[str, float] = {}
    for group, values in source.read():
        row.update(zip(source.groups[group], values, strict=True))
    return row


def _dead_link(config: Config, name: str, fault: Fault) -> Finding:
    return Finding("link", name, "fail", fault.text, remedy=read_remedy(fault, config.sources[name]))


def _find_cures(check: SourceCheck, config: Config) -> list[Finding]:
    """Try other settings on a Modbus device that does not answer properly, and give a finding for each one needed."""
    source = check.source
    failed = [name for name, fault in check.faults.items() if fault.kind in CURABLE | FAULTS_OF_A_UNIT]
    if not isinstance(source, ModbusSource) or not failed:
        return []
    fault = check.faults[failed[0]]
    tags = {name: tag for name, tag in config.tags_of(check.name).items() if isinstance(tag, Tag)}
    unit_of = {name: source.settings.unit_or_default(tag.unit) for name, tag in tags.items()}
    unit = unit_of[failed[0]]
    unit_tags = [tag for name, tag in tags.items() if unit_of[name] == unit]
    source.close()  # the search needs the serial port, and many devices take only one connection
    changes = find_settings(source.settings, unit_tags) if fault.kind in CURABLE else {}
    remedy = f"it answers once this line is in [{key_path('sources', check.name)}]"
    if len(changes) > 1:
        remedy += f"; it needs {' and '.join(changes)} together"
    if not changes and check.link_fault and fault.kind in FAULTS_OF_A_UNIT:
        other_unit = _find_answering_unit(source, unit_tags[0], asked=set(unit_of.values()))
        if other_unit is not None:
            changes = {"unit": other_unit}
            remedy = f"unit {other_unit} answers; if that is the right device, set it"
    return [
        Finding("link", check.name, "fail", fault.text, remedy=remedy, line=f"{key} = {as_toml(value)}")
        for key, value in changes.items()
    ]


def _find_answering_unit(source: ModbusSource, tag: Tag, asked: Collection[int]) -> int | None:
    """Return the first of the usual unit ids from which the tag can be read, except for those already `asked`."""
    deadline = time.monotonic() + MAX_UNIT_SEARCH
    for unit in USUAL_UNITS:
        if time.monotonic() >= deadline:
            break
        if unit in asked or (unit == BROADCAST_UNIT and source.settings.protocol in SERIAL_PROTOCOLS):
            continue
        (value,) = source.try_tags([replace(tag, unit=unit)])
        if np.isfinite(value):
            return unit
    return None


def _take_from_gateway(check: SourceCheck, config: Config, status: Mapping[str, Any]) -> None:
    """Fill in `check` from the status of the running gateway, which has the serial line."""
    check.samples = {tag: np.array([status["tags"].get(tag)], float) for tag in check.samples}
    faults = status["faults"]
    check.faults = {tag: msgspec.convert(faults[tag], Fault) for tag in check.samples if tag in faults}
    detail = "a serial line has one master, so these are the running gateway's values, read by the config that it has"
    remedy = "stop the gateway for a full check of this link"
    check.findings.append(Finding("link", check.name, "warn", detail, remedy=remedy))
    fault = check.link_fault
    if fault:
        check.findings.append(_dead_link(config, check.name, fault))

"""Running all the checks of a site. The findings are in the order of a signal's way through it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from softsense.commission.checks import certificates, machine, outputs
from softsense.commission.checks.brokers import check_broker
from softsense.commission.checks.links import SourceCheck, check_link
from softsense.commission.checks.models import LoadedModel, check_recording, check_scan_time, load_models, run_trial
from softsense.commission.checks.upkeep import check_upkeep
from softsense.commission.checks.values import check_overlaps, check_values, trained_ranges
from softsense.commission.checks.web_page import check_web_page
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.gateway.control_port import NotRunning, ask_gateway
from softsense.mqtt.settings import BrokerSettings
from softsense.sinks import Context
from softsense.text.table import as_cell_text
from softsense.times import format_stamp


@dataclass(frozen=True)
class LoopTest:
    """A request to send a marked value for one sensor through every output."""

    sensor: str
    value: float
    duration: int  # milliseconds


@dataclass(frozen=True)
class SiteReport:
    findings: list[Finding]
    sources: Sequence[SourceCheck]

    @property
    def passed(self) -> bool:
        return _none_failed(self.findings)

    def recording(self) -> Iterator[Sequence[object]]:
        """Yield what was read as the lines of a CSV file: a header, and then one line for each time stamp."""
        columns = {}
        for check in self.sources:
            for tag, samples in check.samples.items():
                cells = [value if math.isfinite(value) else None for value in samples.tolist()]
                # A source that was not read has one sample and no stamp.
                columns[tag] = dict(zip(check.stamps, cells, strict=False))
        yield ["time", *map(as_cell_text, columns)]
        for stamp in sorted({stamp for check in self.sources for stamp in check.stamps}):
            yield [format_stamp(stamp), *(column.get(stamp) for column in columns.values())]


def check_site(config: Config, record_for: int = 0, loop_test: LoopTest | None = None) -> SiteReport:
    """Run every check. With `record_for`, the sources are read for that many milliseconds.

    Unless there is a `loop_test`, nothing is written to any device and no estimate is published.
    """
    status = _gateway_status(config)
    if status and loop_test:
        raise InputError("a loop test would be mixed up with the running gateway's estimates; stop the gateway first.")
    models, model_findings = load_models(config)
    checks, broker_findings = _check_connections(config, models, status, record_for)
    open_sources = {check.name: check.source for check in checks if check.source}
    try:
        samples = {tag: values for check in checks for tag, values in check.samples.items()}
        trials = [run_trial(model, samples) for model in models]
        read_seconds = {check.name: check.read_seconds for check in checks if check.read_seconds}
        context = outputs.context_for(config, models, open_sources)
        findings = [
            Finding("config", config.path.name, "pass", f"tags: {len(config.tags)}; sensors: {len(config.sensors)}"),
            *model_findings,
            *check_upkeep(config, models),
            *(finding for check in checks for finding in check.findings),
            *check_overlaps(config, models),
            check_scan_time(config, read_seconds, sum(trial.seconds for trial in trials)),
            *check_recording(models, record_for),
            machine.check_clock(models),
            *machine.check_memory_cap(),
            machine.check_disk(config),
            *certificates.check_files(config),
            *broker_findings,
        ]
        if not status:  # a running gateway has its ports itself
            findings += machine.check_ports(config)
        findings += outputs.check_opcua_server(config)
        findings += outputs.check_integer_orders(config)
        findings += outputs.check_write_back(config, context)
        findings += check_web_page(config)
        findings += [trial.finding for trial in trials]
        if loop_test:
            findings += _run_loop_test(config, context, loop_test, findings)
    finally:
        for source in open_sources.values():
            source.close()
    return SiteReport(findings, checks)


def _gateway_status(config: Config) -> Mapping[str, Any] | None:
    """Give the status of the gateway on this config's state folder, or None if none is running there.

    A draft may lie beside the config that is running, and then shares its serial lines, ports and controllers.
    """
    try:
        status: Mapping[str, Any] = ask_gateway(config, "status", any_config=True)
    except NotRunning:
        return None
    return status


def _check_connections(
    config: Config, models: Sequence[LoadedModel], status: Mapping[str, Any] | None, record_for: int
) -> tuple[list[SourceCheck], list[Finding]]:
    """Check every source with its tags, and every broker. They run side by side, because each mostly waits."""
    entries = trained_ranges(models)

    def check_source(name: str) -> SourceCheck:
        check = check_link(config, name, status, record_for)
        check.findings += check_values(config, check, entries)
        return check

    with ThreadPoolExecutor(len(config.sources) + len(config.sinks)) as pool:
        brokers = [
            pool.submit(check_broker, config, kind, settings, status)
            for kind, settings in config.sinks.items()
            if isinstance(settings, BrokerSettings)
        ]
        checks = list(pool.map(check_source, config.sources))
    return checks, [finding for broker in brokers for finding in broker.result()]


def _run_loop_test(config: Config, context: Context, test: LoopTest, earlier: Sequence[Finding]) -> list[Finding]:
    if not _none_failed(earlier):
        return [Finding("loop test", test.sensor, "fail", "it was not run", remedy="fix the other failures first")]
    return outputs.loop_test(config, context, test.sensor, test.value, test.duration)


def _none_failed(findings: Sequence[Finding]) -> bool:
    return all(finding.result != "fail" for finding in findings)

"""All the checks of a site, in the order of a signal's way through it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from softsense.commission.checks import certificates, machine, models, outputs
from softsense.commission.checks.brokers import check_broker
from softsense.commission.checks.links import Heard, listen
from softsense.commission.checks.values import check_overlaps, check_values, trained_ranges
from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.gateway.control_port import NotRunning, ask_gateway
from softsense.mqtt.settings import BrokerSettings
from softsense.text.table import as_cell_text
from softsense.times import format_stamp


@dataclass(frozen=True)
class LoopTest:
    sensor: str
    value: float
    duration: int


@dataclass(frozen=True)
class Survey:
    findings: list[Finding]
    heard: Sequence[Heard]

    @property
    def passed(self) -> bool:
        return all(own.result != "fail" for own in self.findings)

    def recording(self) -> Iterator[Sequence[object]]:
        """What was read, as the lines of a CSV file."""
        columns = {
            tag: dict(zip(own.stamps, np.where(np.isfinite(values), values, None).tolist(), strict=False))  # type: ignore[call-overload]
            for own in self.heard
            for tag, values in own.samples.items()
        }
        yield ["time", *map(as_cell_text, columns)]
        for stamp in sorted({stamp for own in self.heard for stamp in own.stamps}):
            yield [format_stamp(stamp), *(column.get(stamp) for column in columns.values())]


def survey(config: Config, record: int = 0, loop_test: LoopTest | None = None) -> Survey:
    """Unless there is a `loop_test`, nothing is written to any device and no estimate is published."""
    running: Any = None
    with suppress(NotRunning, InputError):  # a draft may lie beside the config that is running
        running = ask_gateway(config, "status")
    if running and loop_test:
        raise InputError("a loop test would be mixed up with the running gateway's estimates; stop the gateway first.")
    tried, found = models.load_models(config)
    entries = trained_ranges(tried)

    def read_and_check(name: str) -> Heard:
        heard = listen(config, name, running, record)
        heard.findings += check_values(config, heard, entries)
        return heard

    with ThreadPoolExecutor(len(config.sources) + len(config.sinks)) as pool:
        brokers = [
            pool.submit(check_broker, kind, own, config.gateway.name, bool(running))
            for kind, own in config.sinks.items()
            if isinstance(own, BrokerSettings)
        ]
        heard = list(pool.map(read_and_check, config.sources))
    sources = {own.name: own.source for own in heard if own.source}
    try:
        samples = {tag: values for own in heard for tag, values in own.samples.items()}
        trials, context = [models.trial(own, samples) for own in tried], outputs.context_for(config, tried, sources)
        found = [
            Finding("config", config.path.name, "pass", f"tags: {len(config.tags)}; sensors: {len(config.sensors)}"),
            *found,
            *(finding for own in heard for finding in own.findings),
            *check_overlaps(config, tried),
            *models.budget(
                config, {own.name: own.seconds for own in heard if own.seconds}, sum(own for _, own in trials)
            ),
            *models.check_recording(tried, record),
            machine.check_clock(tried),
            machine.check_disk(config),
            *certificates.check_files(config),
            *(finding for own in brokers for finding in own.result()),
            *([] if running else machine.check_ports(config)),
            *outputs.check_write_back(config, context),
            *(finding for finding, _ in trials),
        ]
        if loop_test and Survey(found, heard).passed:
            found += outputs.loop_test(config, context, loop_test.sensor, loop_test.value, loop_test.duration)
        elif loop_test:
            found.append(
                Finding("loop test", loop_test.sensor, "fail", "it was not run", "mend the other failures first")
            )
    finally:
        for source in sources.values():
            source.close()
    return Survey(found, heard)

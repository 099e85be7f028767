"""`softsense commission`"""

import math
import platform
from collections import Counter
from hashlib import sha256
from pathlib import Path

import click

from softsense import __version__
from softsense.cli.options import FILE, INTERVAL, check_outputs, config_argument, json_option, json_text
from softsense.commission.checks.run import LoopTest, survey
from softsense.commission.findings import Finding
from softsense.files import write_lines
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.config.load import Config, load_config
from softsense.text.html_page import Section, write_page
from softsense.text.table import format_cell, format_table
from softsense.times import format_stamp

HEADS = ["Result", "Check", "Of", "Found"]


@click.command()
@config_argument
@json_option
@click.option("--report", type=FILE, help="Write the acceptance report to print and sign, such as acceptance.html.")
@click.option("--record", type=(INTERVAL, FILE), metavar="DURATION FILE", help="Read for longer, for `reconcile`.")
@click.option(
    "--loop-test", type=(str, float), metavar="SENSOR VALUE", help="Then send a marked value to SCADA and PLC."
)
@click.option("--loop-for", type=INTERVAL, default="30s", show_default=True, help="For this long.")
def command(
    config: Path,
    json: bool,
    report: Path | None,
    record: tuple[int, Path] | None,
    loop_test: tuple[str, float] | None,
    loop_for: int,
) -> None:
    """Check everything that CONFIG depends on, and show a trial estimate. The exit status is 1 if a check fails.

    Without --loop-test, it writes to no device and publishes no estimate. It can run beside the gateway.
    """
    settings = load_config(config)
    hashes = _hashes(settings)
    check_outputs([own for own in (report, record and record[1]) if own], [config, *map(settings.locate, hashes)])
    if loop_test:
        settings.sensor(loop_test[0])
        if not math.isfinite(loop_test[1]):
            raise click.BadParameter("its VALUE must be a finite number", param_hint="--loop-test")
    found = survey(settings, record[0] if record else 0, LoopTest(*loop_test, loop_for) if loop_test else None)
    if record:
        write_lines(record[1], found.recording())
    counts = Counter(own.result for own in found.findings)
    counted = f"{counts['fail']} failed, {counts['warn']} warned, {counts['pass']} passed"
    verdict = f"{'Passed' if found.passed else 'Failed'}: {counted}."
    if report:
        _write_report(report, settings, found.findings, found.passed, verdict, hashes)
    result = {"passed": found.passed, "checks": found.findings, "sha256": hashes}
    click.echo(json_text(result) if json else _as_text(found.findings, verdict))
    raise SystemExit(0 if found.passed else 1)


def _hashes(config: Config) -> dict[str, str | None]:
    hashes: dict[str, str | None] = {}
    for written in [config.path.name, *(own.model for own in config.sensors.values())]:
        try:
            hashes[written] = sha256(config.locate(written).read_bytes()).hexdigest()
        except (OSError, ValueError):
            hashes[written] = None
    return hashes


def _as_text(findings: list[Finding], verdict: str) -> str:
    head, *lines = format_table(
        HEADS, [[own.result.upper(), own.check, own.subject, own.detail] for own in findings]
    ).split("\n")
    advised = [
        "\n".join([line, *(f"        {format_cell(more)}" for more in (own.remedy, own.line) if more)])
        for line, own in zip(lines, findings, strict=True)
    ]
    return "\n".join([head, *advised, "", verdict])


def _write_report(
    path: Path, config: Config, findings: list[Finding], passed: bool, verdict: str, hashes: dict[str, str | None]
) -> None:
    site = [[format_stamp(round(wall_ms())), platform.node(), platform.machine(), __version__]]
    rows = [[own.result.upper(), own.check, own.subject, own.detail, f"{own.remedy} {own.line}"] for own in findings]
    sections = [
        Section("Where and when", ["Time", "Host", "Processor", "softsense"], site),
        Section("Files", ["Name", "SHA-256"], list(hashes.items())),
        Section("Checks", [*HEADS, "Remedy"], rows),
    ]
    write_page(path, f"Acceptance of the gateway {config.gateway.name}", passed, verdict, sections)

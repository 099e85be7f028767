"""`softsense commission` checks a site, and prints or writes the findings."""

import math
import platform
from collections import Counter
from hashlib import sha256
from pathlib import Path

import click

from softsense import __version__
from softsense.cli.options import FILE, INTERVAL, config_argument, json_option, json_text
from softsense.cli.outputs import ACCEPTANCE_REPORT, check_outputs, tag_table
from softsense.commission.checks.run import LoopTest, SiteReport, check_site
from softsense.commission.findings import Finding
from softsense.files import write_lines
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.config.load import Config, load_config
from softsense.text.html_page import Section, write_page
from softsense.text.table import format_cell, format_table
from softsense.times import format_stamp

HEADS = ["Result", "Check", "Of", "Found"]
ADVICE_INDENT = " " * 8  # puts a remedy below the second column


@click.command()
@config_argument
@json_option
@click.option("--report", type=FILE, help="Write the acceptance report to print and sign, such as acceptance.html.")
@click.option(
    "--record",
    type=(INTERVAL, FILE),
    metavar="DURATION FILE",
    help="Record the tags for this long into this file, for `reconcile`.",
)
@click.option(
    "--loop-test",
    type=(str, float),
    metavar="SENSOR VALUE",
    help="After the checks, send this test value to SCADA and the PLC.",
)
@click.option("--loop-for", type=INTERVAL, default="30s", show_default=True, help="How long the loop test lasts.")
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
    hashes = _file_hashes(settings)
    record_for, recording = record or (0, None)
    outputs = [(report, ACCEPTANCE_REPORT)] if report else []
    if recording:
        outputs.append((recording, tag_table(settings.tags, from_gateway=True)))
    check_outputs(outputs, [config, *map(settings.locate, hashes)])
    test = _loop_test(settings, *loop_test, loop_for) if loop_test else None
    site = check_site(settings, record_for, test)
    if recording:
        write_lines(recording, site.recording())
    if report:
        _write_report(report, settings, site, hashes)
    if json:
        click.echo(json_text({"passed": site.passed, "checks": site.findings, "sha256": hashes}))
    else:
        click.echo(_as_text(site))
    raise SystemExit(0 if site.passed else 1)


def _loop_test(config: Config, sensor: str, value: float, duration: int) -> LoopTest:
    config.sensor(sensor)  # raises if there is no such sensor
    if not math.isfinite(value):
        raise click.BadParameter("its VALUE must be a finite number", param_hint="--loop-test")
    return LoopTest(sensor, value, duration)


def _file_hashes(config: Config) -> dict[str, str | None]:
    """Return the SHA-256 of the config and of each model, by path as written. It is None for an unreadable file."""
    hashes: dict[str, str | None] = {}
    for written in [config.path.name, *(sensor.model for sensor in config.sensors.values())]:
        try:
            hashes[written] = sha256(config.locate(written).read_bytes()).hexdigest()
        except (OSError, ValueError):
            hashes[written] = None
    return hashes


def _verdict(site: SiteReport) -> str:
    counts = Counter(finding.result for finding in site.findings)
    outcome = "Passed" if site.passed else "Failed"
    return f"{outcome}: {counts['fail']} failed, {counts['warn']} warned, {counts['pass']} passed."


def _cells(finding: Finding) -> list[str]:
    return [finding.result.upper(), finding.check, finding.subject, finding.detail]


def _as_text(site: SiteReport) -> str:
    """Lay out the findings as a table, with each remedy and suggested line below its finding."""
    head, *rows = format_table(HEADS, [_cells(finding) for finding in site.findings]).split("\n")
    lines = [head]
    for row, finding in zip(rows, site.findings, strict=True):
        lines.append(row)
        lines += [ADVICE_INDENT + format_cell(advice) for advice in (finding.remedy, finding.line) if advice]
    return "\n".join([*lines, "", _verdict(site)])


def _write_report(path: Path, config: Config, site: SiteReport, hashes: dict[str, str | None]) -> None:
    where_and_when = [format_stamp(round(wall_ms())), platform.node(), platform.machine(), __version__]
    rows = [[*_cells(finding), f"{finding.remedy} {finding.line}"] for finding in site.findings]
    sections = [
        Section("Where and when", ["Time", "Host", "Processor", "softsense"], [where_and_when]),
        Section("Files", ["Name", "SHA-256"], list(hashes.items())),
        Section("Checks", [*HEADS, "Remedy"], rows),
    ]
    title = f"Acceptance of the gateway {config.gateway.name}"
    write_page(path, title, passed=site.passed, verdict=_verdict(site), sections=sections)

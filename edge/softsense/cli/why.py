"""`softsense why` says what has moved an estimate."""

from pathlib import Path

import click

from softsense.cli.options import config_argument, json_option, json_text
from softsense.cli.recording import flushed_recording
from softsense.errors import InputError, choose_from
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.config.load import Config, load_config
from softsense.gateway.why.change import Explanation, explain_change
from softsense.sinks import Payload
from softsense.text.reasons import PlainReason
from softsense.text.table import Cell, format_cell, format_table
from softsense.times import parse_past_time

PART_NAMES = {
    "correction": "(the correction by references)",
    "model": "(the change of model)",
    "rest": "(not shown by the recorded tags)",
}
REST_NOTE = (
    "The recording holds means of the tags, and may lack some. "
    "For an exact split, set `every` under [recorder] to the scan time."
)


@click.command()
@config_argument
@click.option("--sensor", help="The sensor to explain, if there are several.")
@click.option(
    "--since", required=True, metavar="WHEN", help="Explain the change since then, such as 10min or '2027-01-05 08:00'."
)
@json_option
def command(config: Path, sensor: str | None, since: str, json: bool) -> None:
    """Say what has moved an estimate since a time: each input, and the correction. This needs a [recorder]."""
    settings = load_config(config)
    name = sensor or _only_sensor(settings)
    stamp = _stamp_of(since)
    flushed_recording(settings)
    explanation = explain_change(settings, name, stamp)
    click.echo(json_text(explanation) if json else _as_text(explanation))


def _only_sensor(config: Config) -> str:
    if not config.sensors:
        raise InputError(f"{config.path} has no sensor, so there is no estimate to explain.")
    if len(config.sensors) > 1:
        raise InputError(f"give --sensor; {choose_from(config.sensors)}.")
    return next(iter(config.sensors))


def _stamp_of(since: str) -> int:
    try:
        return parse_past_time(since, round(wall_ms()))
    except InputError as error:
        raise InputError(f"--since: {error}.") from None


def _as_text(explanation: Explanation) -> str:
    before = explanation.before
    now = explanation.now
    lines = [
        *_describe("Before", before, explanation.reasons_before),
        *_describe("Now" if explanation.is_current else "Last (it has expired)", now, explanation.reasons_now),
        "",
    ]
    if explanation.change is None:
        lines.append("A bad estimate has no value, so there is no change to explain.")
        return "\n".join(map(format_cell, lines))
    if before.model != now.model:
        lines.append(f"Model {now.model} has replaced model {before.model}. The inputs are judged by the new one.")
    lines.append(f"{explanation.sensor} has moved by {_signed(explanation.change)} {now.unit}".rstrip() + ".")
    rows: list[list[Cell]] = [[part.tag or PART_NAMES[part.kind], _signed(part.change)] for part in explanation.parts]
    notes = [REST_NOTE] if any(part.kind == "rest" for part in explanation.parts) else []
    return "\n".join([*map(format_cell, lines), "", format_table(["Because of", "Change"], rows), *notes])


def _describe(title: str, estimate: Payload, reasons: list[PlainReason]) -> list[str]:
    value = "no value" if estimate.value is None else f"{format_cell(estimate.value)} {estimate.unit}".rstrip()
    lines = [f"{title}, at {estimate.time}: {value}, {estimate.quality}"]
    return lines + [f"  {reason.meaning} {reason.remedy}" for reason in reasons]


def _signed(change: float) -> str:
    return f"+{format_cell(change)}" if change > 0 else format_cell(change)

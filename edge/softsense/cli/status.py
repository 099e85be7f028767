"""`softsense status` shows the running gateway's sensors, links and tags."""

import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from softsense.cli.asking import ask
from softsense.cli.options import config_argument, json_option, json_text
from softsense.gateway.config.load import Config, load_config
from softsense.gateway.control_port import Snapshot
from softsense.gateway.sensors.messages import STATE_LOST
from softsense.sinks import LimitReport
from softsense.text.reasons import in_plain_words
from softsense.text.table import format_cell, format_table
from softsense.times import SECOND, format_duration

Row = list[str | float | None]

REFRESH_SECONDS = 1  # The gateway looks at its health no more often than this.
SENSOR_HEADS = [
    "Sensor",
    "Value",
    "Unit",
    "Quality",
    "Reasons",
    "Model",
    "Days since its data",
    "Bias",
    "Last reference",
]
LIMIT_HEADS = ["Limit of", *(name.replace("_", " ").capitalize() for name in LimitReport.__struct_fields__)]
FORECAST_HEADS = ["Forecast of", "Ahead", "Value", "Low", "High", "Quality"]
ADVICE_HEADS = ["Advice for", "State", "Input", "Advised dose", "Present dose", "Unit"]
SHADOW_HEADS = [
    "Shadow of",
    "Model",
    "Value",
    "Quality",
    "RMS difference",
    "References",
    "Its RMSE",
    "The live model's",
]


@click.command()
@config_argument
@click.option("--once", is_flag=True, help="Print once, even on a terminal.")
@json_option
def command(config: Path, once: bool, json: bool) -> None:
    """Show the gateway that is running CONFIG on this machine. The exit status is 1 if there is none."""
    settings = load_config(config)
    keeps_refreshing = sys.stdout.isatty() and not (once or json)
    with suppress(KeyboardInterrupt):
        while True:
            answer = ask(settings, "status")
            text = _as_json(answer) if json else _as_text(settings, msgspec.convert(answer, Snapshot))
            if not keeps_refreshing:
                click.echo(text)
                return
            click.clear()
            click.echo(text)
            time.sleep(REFRESH_SECONDS)


def _as_json(answer: dict[str, object]) -> str:
    """The typed faults are for `commission`. Scripts find the same causes under `sources`."""
    return json_text({key: value for key, value in answer.items() if key != "faults"})


def _as_text(config: Config, snapshot: Snapshot) -> str:
    parts = [
        f"{config.gateway.name} at {snapshot.time}: {snapshot.overruns} overruns, {snapshot.clock_steps} clock steps",
        _sensor_table(snapshot),
    ]
    parts += [f"{name}: {format_cell(sensor.problem)}" for name, sensor in snapshot.sensors.items() if sensor.problem]
    parts += _reasons_in_words(snapshot, config)
    parts += _outlook_tables(snapshot)
    if any(sensor.shadow for sensor in snapshot.sensors.values()):
        parts.append(_shadow_table(snapshot))
    parts += [_link_table(snapshot), _tag_table(snapshot)]
    return "\n\n".join(parts)


def _reasons_in_words(snapshot: Snapshot, config: Config) -> list[str]:
    """Tell what each reason means and what to do. Where a person can end it, give the command that does."""
    paragraphs = []
    for name, sensor in snapshot.sensors.items():
        accept = shlex.join(["softsense", "accept", str(config.path), name])
        commands = {f"step:{tag}": f"{accept} {shlex.quote(tag)}" for tag in sensor.standing_steps}
        if STATE_LOST in sensor.reasons:
            commands[STATE_LOST] = f"{accept} --lost-state"
        lines = []
        for reason in dict.fromkeys([*sensor.reasons, *commands]):
            plain = in_plain_words(reason)
            ending = f" To accept it, run: {commands[reason]}" if reason in commands else ""
            lines.append(format_cell(f"{name}: {plain.meaning} {plain.remedy}{ending}"))
        if lines:
            paragraphs.append("\n".join(lines))
    return paragraphs


def _outlook_tables(snapshot: Snapshot) -> list[str]:
    """Give a table each of the limits, the ends of the forecasts and the advice, if some sensor has one."""
    limits: list[Row] = []
    forecasts: list[Row] = []
    advice: list[Row] = []
    for name, sensor in snapshot.sensors.items():
        estimate = snapshot.estimates[name]
        if sensor.alarm:
            limit = estimate.limit if estimate and estimate.limit else LimitReport(alarm=sensor.alarm)
            limits.append([name, *msgspec.structs.astuple(limit)])
        if estimate and estimate.forecast:
            end = estimate.forecast[-1]
            lead = format_duration(round(end.lead_s * SECOND))
            forecasts.append([name, lead, end.value, end.low, end.high, end.quality])
        if estimate and estimate.advice:
            advice.append([name, *msgspec.structs.astuple(estimate.advice)])
    tables = [(LIMIT_HEADS, limits), (FORECAST_HEADS, forecasts), (ADVICE_HEADS, advice)]
    return [format_table(heads, rows) for heads, rows in tables if rows]


def _sensor_table(snapshot: Snapshot) -> str:
    rows = []
    for name, sensor in snapshot.sensors.items():
        estimate = snapshot.estimates[name]
        rows.append(
            [
                name,
                estimate.value if estimate else None,
                estimate.unit if estimate else None,
                sensor.quality,
                " ".join(sensor.reasons),
                sensor.model,
                sensor.model_age_days,
                sensor.bias,
                sensor.last_reference.time if sensor.last_reference else None,
            ]
        )
    return format_table(SENSOR_HEADS, rows)


def _shadow_table(snapshot: Snapshot) -> str:
    rows: list[Row] = []
    for name, sensor in snapshot.sensors.items():
        shadow = sensor.shadow
        if shadow:
            scores = [shadow.rms_difference, shadow.references, shadow.rmse, shadow.live_rmse]
            rows.append([name, shadow.model, shadow.value, shadow.quality, *scores])
    return format_table(SHADOW_HEADS, rows)


def _link_table(snapshot: Snapshot) -> str:
    """List the sources, each with its first problem, and then the sinks."""
    rows: list[Row] = []
    for name, source in snapshot.sources.items():
        state = "ok" if source.ok else "failing"
        rows.append([name, state, "", "", next(iter(source.problems), "")])
    for kind, sink in snapshot.sinks.items():
        state = "failing" if sink.connected is False else "ok"  # A sink that has no link gives None.
        details = ["" if detail is None else detail for detail in (sink.backlog, sink.dropped, sink.problem)]
        rows.append([kind, state, *details])
    return format_table(["Link", "State", "Backlog", "Dropped", "Problem"], rows)


def _tag_table(snapshot: Snapshot) -> str:
    causes: dict[str, str] = {}
    for source in snapshot.sources.values():
        for cause, tags in source.problems.items():
            causes |= dict.fromkeys(tags, cause)
    rows: list[Row] = [[tag, value, causes.get(tag, "")] for tag, value in snapshot.tags.items()]
    return format_table(["Tag", "Value", "Problem"], rows)

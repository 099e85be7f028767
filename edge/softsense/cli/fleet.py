"""`softsense fleet` shows every gateway and sensor on a broker, worst first."""

import shutil
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from typing import Any

import click

from softsense.cli.options import INTERVAL, json_option, json_text
from softsense.fleet.listener import FleetListener
from softsense.fleet.rows import Row
from softsense.mqtt.settings import BrokerSettings
from softsense.settings.toml import convert
from softsense.text.table import Cell, format_cell, format_table
from softsense.times import SECOND

REFRESH_SECONDS = 1.0  # This is also enough for the retained statuses to come.
MAX_CELL_CHARACTERS = 60  # One long name must not widen every line.
HEADS = [
    "State",
    "Gateway",
    "Sensor",
    "Value",
    "Unit",
    "Alarm",
    "Version",
    "Days since its data",
    "Last reference",
    "Why",
]
WHY = {
    "no_broker": "the broker cannot be heard",
    "offline": "the gateway has stopped, or lost its link",
    "silent": "its status is old; check the gateway and both clocks",
    "unreadable": "its message cannot be read",
    "expired": "the estimate is too old; check the gateway and both clocks",
    "waiting": "no estimate or no status has come yet",
}


@click.command()
@click.argument("host", default="127.0.0.1")
@click.option("--port", type=int, help="By default 1883, or 8883 with TLS.")
@click.option("--tls", is_flag=True, default=None, help="On by itself with port 8883 or any certificate.")
@click.option("--ca-file", metavar="FILE", help="Trust this authority instead of the system's.")
@click.option("--cert-file", metavar="FILE", help="Log in with this certificate.")
@click.option("--key-file", metavar="FILE")
@click.option("--username")
@click.option("--password-file", metavar="FILE")
@click.option("--password-env", metavar="NAME", help="The environment variable that holds the password.")
@click.option("--allow-unencrypted-password", is_flag=True)
@click.option("--once", is_flag=True, help="Print once, even on a terminal.")
@click.option("--wait", type=INTERVAL, default="35s", show_default=True, help="The longest wait before printing once.")
@json_option
def command(once: bool, wait: int, json: bool, **broker: Any) -> None:
    """Show the gateways that publish to the MQTT broker HOST. It only reads.

    The exit status is 1 if the broker cannot be reached, or no gateway is heard.
    """
    settings = convert({key: value for key, value in broker.items() if value is not None}, BrokerSettings)
    settings.tls_context()  # These two refuse a file that cannot be used.
    settings.password()
    with closing(FleetListener(settings)) as listener:
        if sys.stdout.isatty() and not (once or json):
            _keep_showing(listener)
            return
        rows = _await_everyone(listener, wait)
    if listener.problem:
        host, port = settings.address
        raise click.ClickException(format_cell(f"the broker {host}:{port} cannot be heard: {listener.problem}"))
    if not rows:
        raise click.ClickException("no gateway was heard. May this user read softsense/+/status on this broker?")
    click.echo(json_text({"rows": rows, "dropped": listener.heard.dropped}) if json else _as_text(listener, rows))


def _keep_showing(listener: FleetListener) -> None:
    """Only the lines that fit are shown, so that the worst never scroll out of sight."""
    with suppress(KeyboardInterrupt):
        while True:
            listener.listen(REFRESH_SECONDS)
            columns, height = shutil.get_terminal_size()
            lines = _as_text(listener, listener.rows()).split("\n")
            shown: list[str] = []
            for line in lines:
                height -= len(line) // columns + 1
                if height < 2:
                    shown.append(f"and {len(lines) - len(shown)} more lines; --once prints them all")
                    break
                shown.append(line)
            click.clear()
            click.echo("\n".join(shown))


def _await_everyone(listener: FleetListener, wait: int) -> list[Row]:
    """Estimates are not retained, so each must be waited for. A gateway repeats them every 30 s by default."""
    deadline = time.monotonic() + wait / SECOND
    while True:
        listener.listen(REFRESH_SECONDS)
        rows = listener.rows()
        is_complete = rows and all(row.state != "waiting" for row in rows)
        if is_complete or listener.problem or time.monotonic() >= deadline:
            return rows


def _as_text(listener: FleetListener, rows: list[Row]) -> str:
    counts = ", ".join(f"{count} {state}" for state, count in Counter(row.state for row in rows).items())
    lines = [f"At {time.strftime('%H:%M:%S')}: {counts or 'no gateway has been heard'}"]
    if listener.problem:
        lines.append(format_cell(f"THE BROKER CANNOT BE HEARD: {listener.problem}"))
    if listener.heard.dropped:
        lines.append(f"THE TABLE IS NOT COMPLETE: {listener.heard.dropped} messages found no room")
    return "\n".join([*lines, "", format_table(HEADS, [_cells(row) for row in rows])])


def _cells(row: Row) -> list[Cell]:
    state = row.state if row.state == "good" else row.state.upper()
    reference = row.last_reference.time if row.last_reference else None
    why = WHY.get(row.state) or "; ".join([*row.reasons, *row.problems])
    cells = [state, row.gateway, row.sensor, row.value, row.unit, row.alarm, row.version, row.model_age_days]
    return [_shortened(format_cell(cell)) for cell in (*cells, reference, why)]


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_CELL_CHARACTERS else f"{text[: MAX_CELL_CHARACTERS - 3]}..."

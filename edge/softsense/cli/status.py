"""`softsense status`"""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from softsense.cli.options import FILE
from softsense.gateway.config import load_config
from softsense.gateway.status_port import ask_gateway
from softsense.text_table import format_table


@click.command()
@click.argument("config", type=FILE, default="gateway.toml")
@click.option("--once", is_flag=True, help="Print once, even on a terminal.")
@click.option("--json", "json", is_flag=True, help="Print JSON once, for scripts.")
def command(config: Path, once: bool, json: bool) -> None:
    """Show the gateway that is running CONFIG on this machine. The exit status is 1 if there is none."""
    settings, live = load_config(config), sys.stdout.isatty() and not (once or json)
    with suppress(KeyboardInterrupt):
        while status := ask_gateway(settings.locate(settings.gateway.state_dir)):
            if live:
                click.clear()
            click.echo(
                msgspec.json.format(msgspec.json.encode(status)) if json else _as_text(settings.gateway.name, status)
            )
            if not live:
                return
            time.sleep(1)
        raise click.ClickException(f"no gateway is running {config}; start one with `softsense run {config}`.")


def _as_text(name: str, status: Any) -> str:
    causes = {
        tag: cause for own in status["sources"].values() for cause, tags in own["problems"].items() for tag in tags
    }
    estimates = [(sensor, status["estimates"][sensor] or {}, own) for sensor, own in status["sensors"].items()]
    links = [
        [source, "ok" if own["ok"] else "failing", "", "", next(iter(own["problems"]), "")]
        for source, own in status["sources"].items()
    ]
    links += [
        [
            sink,
            "ok" if own.get("connected", True) else "failing",
            own.get("backlog", ""),
            own.get("dropped", ""),
            own.get("problem", ""),
        ]
        for sink, own in status["sinks"].items()
    ]
    parts = [
        f"{name} at {status['time']}: {status['overruns']} overruns, {status['clock_steps']} clock steps",
        format_table(
            ["Sensor", "Value", "Unit", "Quality", "Reasons"],
            [
                [sensor, last.get("value"), last.get("unit"), own["quality"], " ".join(own["reasons"])]
                for sensor, last, own in estimates
            ],
        ),
        format_table(["Link", "State", "Backlog", "Dropped", "Problem"], links),
        format_table(
            ["Tag", "Value", "Problem"], [[tag, value, causes.get(tag, "")] for tag, value in status["tags"].items()]
        ),
    ]
    return "\n\n".join(parts)

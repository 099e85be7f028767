"""`softsense status`"""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from softsense.cli.asking import ask
from softsense.cli.options import config_argument, json_option, json_text
from softsense.gateway.config.load import load_config
from softsense.text.table import format_cell, format_table

SHADOW_HEADS = {
    "Shadow of": "",
    "Model": "model",
    "Value": "value",
    "Quality": "quality",
    "RMS difference": "rms_difference",
    "References": "references",
    "Its RMSE": "rmse",
    "The live model's": "live_rmse",
}


@click.command()
@config_argument
@click.option("--once", is_flag=True, help="Print once, even on a terminal.")
@json_option
def command(config: Path, once: bool, json: bool) -> None:
    """Show the gateway that is running CONFIG on this machine. The exit status is 1 if there is none."""
    settings, live = load_config(config), sys.stdout.isatty() and not (once or json)
    with suppress(KeyboardInterrupt):
        while status := ask(settings, "status"):
            if live:
                click.clear()
            click.echo(json_text(status) if json else _as_text(settings.gateway.name, status))
            if not live:
                return
            time.sleep(1)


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
    shadows = [
        [sensor, *(own["shadow"][key] for key in SHADOW_HEADS.values() if key)]
        for sensor, _, own in estimates
        if "shadow" in own
    ]
    parts = [
        f"{name} at {status['time']}: {status['overruns']} overruns, {status['clock_steps']} clock steps",
        format_table(
            ["Sensor", "Value", "Unit", "Quality", "Reasons", "Model", "Days old", "Bias", "Last reference"],
            [
                [
                    sensor,
                    last.get("value"),
                    last.get("unit"),
                    own["quality"],
                    " ".join(own["reasons"]),
                    own["model"],
                    own["model_age_days"],
                    own["bias"],
                    (own["last_reference"] or {}).get("time"),
                ]
                for sensor, last, own in estimates
            ],
        ),
        *(f"{sensor}: {format_cell(own['problem'])}" for sensor, _, own in estimates if "problem" in own),
        *([format_table(list(SHADOW_HEADS), shadows)] if shadows else []),
        format_table(["Link", "State", "Backlog", "Dropped", "Problem"], links),
        format_table(
            ["Tag", "Value", "Problem"], [[tag, value, causes.get(tag, "")] for tag, value in status["tags"].items()]
        ),
    ]
    return "\n\n".join(parts)

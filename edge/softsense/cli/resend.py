"""`softsense resend` publishes recorded estimates again, for a SCADA that has missed them."""

from pathlib import Path

import click

from softsense.cli.options import config_argument, local_time
from softsense.cli.recording import flushed_recording, stamps_between
from softsense.errors import InputError
from softsense.gateway.config.load import load_config
from softsense.sinks.mqtt.resend import Resender
from softsense.sinks.mqtt.sink import Settings
from softsense.sinks.recorder import file as recording
from softsense.times import parse_stamp


@click.command()
@config_argument
@click.option(
    "--from",
    "first",
    metavar="TIME",
    required=True,
    callback=local_time,
    help="Start at this time, such as '2027-01-05 08:00'.",
)
@click.option(
    "--to",
    "last",
    metavar="TIME",
    callback=local_time,
    help="End at this time. By default, end at the newest estimate.",
)
@click.option("--sensor", help="Send only this sensor. By default, all are sent.")
def command(config: Path, first: int, last: int | None, sensor: str | None) -> None:
    """Publish recorded estimates again, on the MQTT history topics. The gateway may be running."""
    settings = load_config(config)
    broker = settings.sinks.get("mqtt")
    if not isinstance(broker, Settings):
        raise InputError(f"{config} has no [mqtt]; `softsense export` writes the estimates as CSV.")
    if sensor:
        settings.sensor(sensor)  # This refuses an unknown name.
    recording_path = flushed_recording(settings)
    span = stamps_between(first, last)
    estimates = (
        (name, payload)
        for batch in recording.batches(recording_path)
        for name, payload in batch.estimates
        if sensor in (None, name) and parse_stamp(payload.time) in span
    )
    resender = Resender(broker, settings.gateway.name)
    resender.send(estimates)
    if not resender.sent:
        raise InputError("the recording has no estimate from that time; check --from and --to.")
    click.echo(f"The broker has taken {resender.sent:,} estimates.")

"""`softsense deploy`"""

from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from softsense.bundle import Bundle, check_successor
from softsense.cli.options import FILE
from softsense.errors import InputError
from softsense.gateway.config.load import Config, load_config
from softsense.gateway.control_port import NotRunning, ask_gateway
from softsense.gateway.reload.runtime import make_running_sensor
from softsense.gateway.sensors.model_files import ModelFiles, load_trusted


@click.command()
@click.argument("config", type=FILE)
@click.argument("sensor")
@click.argument("model", type=FILE, required=False)
@click.option("--rollback", is_flag=True, help="Go back to the model that the last deploy replaced.")
def command(config: Path, sensor: str, model: Path | None, rollback: bool) -> None:
    """Check MODEL, and make it SENSOR's without a restart. The one that it replaces is kept as *.previous."""
    if rollback == bool(model):
        raise click.UsageError("Give either MODEL or --rollback.")
    settings = load_config(config)
    place = settings.locate(settings.sensor(sensor).model)
    previous = place.with_name(f"{place.name}.previous")
    new, old = load_trusted(settings, model or previous), None
    with suppress(InputError):  # the one that the gateway runs, which is not that in the file if it refuses that
        old = (
            ModelFiles(settings)
            .use(
                sensor,
                settings.sensors[sensor].model,
                partial(make_running_sensor, settings, sensor, columns=settings.columns),
            )
            .bundle
        )
    if new.spec.verdict == "no_skill" and not rollback:
        raise InputError(f"{model} has no skill, so it would never read good; nothing was changed.")
    _check(settings, place, old, new)
    if old and old.id != new.id:
        old.save(previous)
    new.save(place)
    try:
        running, problem = ask_gateway(settings, "models").get(sensor, (None, "it has no such sensor yet"))
    except NotRunning:
        click.echo(f"Model {new.id} is in {place}, and will run when the gateway starts.")
        return
    if running != new.id:
        if old:
            old.save(place)
        raise click.ClickException(f"the gateway did not take it: {problem or 'run `softsense reload` first.'}")
    click.echo(f"{sensor} now runs model {new.id}.")


def _check(config: Config, place: Path, old: Bundle | None, new: Bundle) -> None:
    """Against every sensor that shares the file."""
    for name, own in config.sensors.items():
        if config.locate(own.model) == place:
            with config.blaming("sensors", name):
                make_running_sensor(config, name, new, config.columns)
                if old:
                    check_successor(old, new)

"""`softsense deploy` checks a model, and puts it in the place of a sensor's present one."""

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
    live_path = settings.locate(settings.sensor(sensor).model)
    previous_path = live_path.with_name(f"{live_path.name}.previous")
    new = load_trusted(settings, model or previous_path)
    old = _model_in_use(settings, sensor)
    if not new.spec.has_skill and not rollback:
        raise InputError(f"{model} has no skill, so it would never read good; nothing was changed.")
    _check_replacement(settings, live_path, old, new)

    if old and old.id != new.id:
        old.save(previous_path)
    new.save(live_path)
    try:
        running_models = ask_gateway(settings, "models")
    except NotRunning:
        click.echo(f"Model {new.id} is in {live_path}, and will run when the gateway starts.")
        return
    running_id, problem = running_models.get(sensor, (None, "it has no such sensor yet"))
    if running_id != new.id:
        if old:
            old.save(live_path)
        raise click.ClickException(f"the gateway did not take it: {problem or 'run `softsense reload` first.'}")
    click.echo(f"{sensor} now runs model {new.id}.")


def _model_in_use(config: Config, sensor: str) -> Bundle | None:
    """Give the model that the gateway runs. If it refuses the one in the file, that is the last good one."""
    make = partial(make_running_sensor, config, sensor, columns=config.columns)
    try:
        return ModelFiles(config).use(sensor, config.sensors[sensor].model, make).bundle
    except InputError:
        return None


def _check_replacement(config: Config, live_path: Path, old: Bundle | None, new: Bundle) -> None:
    """Raise `InputError` unless the new model suits every sensor that shares the file."""
    for name, settings in config.sensors.items():
        if config.locate(settings.model) == live_path:
            with config.blaming("sensors", name):
                make_running_sensor(config, name, new, config.columns)
                if old:
                    check_successor(old, new)

"""`softsense deploy` checks a model, and puts it in the place of a sensor's present one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path

import click

from softsense.bundle import Bundle, load
from softsense.cli.options import FILE
from softsense.errors import InputError
from softsense.files import sole_writer, write_file
from softsense.gateway.config.load import Config, load_config
from softsense.gateway.control_port import NotRunning, ask_gateway
from softsense.gateway.reload.runtime import make_running_sensor, model_in_use
from softsense.gateway.sensors.model_files import check_takeover, load_trusted


@click.command()
@click.argument("config", type=FILE)
@click.argument("sensor")
@click.argument("model", type=FILE, required=False)
@click.option("--rollback", is_flag=True, help="Go back to the model that the last deploy replaced.")
def command(config: Path, sensor: str, model: Path | None, rollback: bool) -> None:
    """Check MODEL, and switch SENSOR to it without a restart. The old model is kept as *.previous."""
    if rollback == bool(model):
        raise click.UsageError("Give either MODEL or --rollback.")
    settings = load_config(config)
    live_path = settings.locate(settings.sensor(sensor).model)
    with sole_writer(live_path):
        new = load_trusted(settings, model or _beside(live_path, "previous"))
        old = model_in_use(settings, sensor)
        if not new.spec.has_skill and not rollback:
            raise InputError(f"{model} has no skill, so it would never read good; nothing was changed.")
        _check_replacement(settings, live_path, old, new)
        with _on_trial(live_path, old, new):
            outcome = _have_gateway_take(settings, sensor, new, live_path)
        click.echo(outcome)


@contextmanager
def _on_trial(live_path: Path, old: Bundle | None, new: Bundle) -> Iterator[None]:
    """Put the new model in place, and put every file back if the block fails. A kill at any point loses no model."""
    content_before = _content_of(live_path)
    waiting = _beside(live_path, f"previous-{old.id}") if old and old.id != new.id else None
    with ExitStack() as undo:
        if old and waiting:
            old.save(waiting)
            undo.callback(waiting.unlink)
        refused_id = _refused_id(live_path, old, new)
        if content_before and refused_id:
            refused_path = _beside(live_path, f"refused-{refused_id}")
            if not refused_path.exists():
                write_file(refused_path, content_before)
                undo.callback(refused_path.unlink)
        new.save(live_path)
        undo.callback(_put_back, live_path, content_before, new)
        yield
        undo.pop_all()
    if waiting:
        waiting.replace(_beside(live_path, "previous"))


def _refused_id(live_path: Path, old: Bundle | None, new: Bundle) -> str | None:
    """Name what lies in the live file but does not run, since the file may be its only copy.

    A file that does not load is named by its hash. It may be a sound model that needs a newer release or an extra.
    """
    try:
        present = load(live_path)
    except InputError:
        return sha256(_content_of(live_path) or b"").hexdigest()[: len(new.id)]
    return None if present.id in (new.id, old and old.id) else present.id


def _put_back(live_path: Path, content: bytes | None, new: Bundle) -> None:
    if _content_of(live_path) != new.packed():  # Somebody has copied another file there meanwhile.
        return
    if content is None:
        live_path.unlink()
    else:
        write_file(live_path, content)


def _have_gateway_take(config: Config, sensor: str, new: Bundle, live_path: Path) -> str:
    """Give the words of success, or raise if the gateway runs any other model."""
    try:
        running_models = ask_gateway(config, "models")
    except NotRunning:
        return f"Model {new.id} is in {live_path}, and will run when the gateway starts."
    running_id, problem = running_models.get(sensor, (None, "it has no such sensor yet"))
    if running_id != new.id:
        raise click.ClickException(f"the gateway did not take it: {problem or 'run `softsense reload` first.'}")
    return f"{sensor} now runs model {new.id}."


def _beside(live_path: Path, ending: str) -> Path:
    return live_path.with_name(f"{live_path.name}.{ending}")


def _content_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def _check_replacement(config: Config, live_path: Path, old: Bundle | None, new: Bundle) -> None:
    """Raise `InputError` unless the new model suits every sensor that shares the file."""
    for name, settings in config.sensors.items():
        if config.locate(settings.model) == live_path:
            with config.blaming("sensors", name):
                make_running_sensor(config, name, new, config.columns)
                if old:
                    check_takeover(old, new)

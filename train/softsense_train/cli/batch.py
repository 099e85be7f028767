"""`softsense batch`"""

from pathlib import Path

import click

from softsense.cli.options import FILE, check_outputs
from softsense.errors import InputError
from softsense.text_table import Cell, format_table
from softsense_train.cli.options import cluster_option
from softsense_train.fleet import read_orders, train_many
from softsense_train.jobs import cluster
from softsense_train.products import paths_beside
from softsense_train.progress import progress_bars


@click.command()
@click.argument("sensors", type=FILE)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder to write to.")
@cluster_option
def command(sensors: Path, out: Path, address: str | None) -> None:
    """Train each sensor that the TOML file SENSORS lists. The exit status is 1 if one fails or has no skill."""
    orders, lines = read_orders(sensors), dict[str, list[Cell]]()
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be made: {error.strerror}.") from None
    for name, order in orders.items():
        check_outputs(paths_beside(out / f"{name}.model"), [sensors, *order.data])
    with progress_bars(), cluster(address):
        for name, found in train_many(orders):
            if isinstance(found, str):
                lines[name] = [name, None, None, f"failed: {found}"]
                continue
            found.save(out / f"{name}.model")
            rmse = training.scores["model"].rmse if (training := found.bundle.manifest.training) else None
            lines[name] = [name, found.bundle.id, rmse, found.bundle.spec.verdict]
    click.echo(format_table(["Sensor", "Model", "RMSE", "Verdict"], [lines[name] for name in orders]))
    raise SystemExit(0 if all(line[-1] in ("usable", "weak") for line in lines.values()) else 1)

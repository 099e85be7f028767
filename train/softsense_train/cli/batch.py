"""`softsense batch`"""

from pathlib import Path

import click

from softsense.cli.options import FILE, check_outputs
from softsense.errors import InputError
from softsense.text.table import Cell, format_table
from softsense_train.cli.options import cluster_option, tell
from softsense_train.parallel import cluster
from softsense_train.progress import progress_bars
from softsense_train.report.outputs import paths_beside
from softsense_train.tools.batch import read_list, train_many


@click.command()
@click.argument("sensors", type=FILE)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder to write to.")
@cluster_option
def command(sensors: Path, out: Path, address: str | None) -> None:
    """Train each sensor that the TOML file SENSORS lists. The exit status is 1 if one fails or has no skill."""
    listed, lines = read_list(sensors), dict[str, list[Cell]]()
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be made: {error.strerror}.") from None
    for name, wanted in listed.items():
        check_outputs(paths_beside(out / f"{name}.model"), [sensors, *wanted.data])
    usable, warnings = 0, list[str]()
    with progress_bars(), cluster(address):
        for name, found in train_many(listed):
            if isinstance(found, str):
                lines[name] = [name, None, None, None, f"failed: {found}"]
                continue
            found.save(out / f"{name}.model")
            training, verdict = found.bundle.manifest.training, found.bundle.spec.verdict
            assert training is not None
            usable, warnings = (
                usable + (verdict != "no_skill"),
                warnings + [f"{name}: {own}" for own in training.warnings],
            )
            lines[name] = [
                name,
                found.bundle.id,
                training.scores["model"].rmse,
                len(training.warnings),
                verdict.replace("_", " "),
            ]
    tell(warnings, "Warning")
    click.echo(format_table(["Sensor", "Model", "RMSE", "Warnings", "Verdict"], [lines[name] for name in listed]))
    raise SystemExit(0 if usable == len(listed) else 1)

"""`softsense batch` trains many sensors from one list."""

from pathlib import Path

import click

from softsense.bundle import Bundle
from softsense.cli.options import FILE
from softsense.cli.outputs import check_outputs
from softsense.errors import InputError
from softsense.text.table import Cell, format_table
from softsense_train.cli.destination import Destination
from softsense_train.cli.options import cluster_option, print_notes
from softsense_train.parallel import cluster
from softsense_train.progress import progress_bars
from softsense_train.tools.batch import Failure, read_list, train_many


@click.command()
@click.argument("sensors", type=FILE)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder to write to.")
@cluster_option
def command(sensors: Path, out: Path, address: str | None) -> None:
    """Train each sensor that the TOML file SENSORS lists. The exit status is 1 if one fails or has no skill."""
    entries = read_list(sensors)
    _make_folder(out)
    inputs = [sensors, *dict.fromkeys(path for entry in entries.values() for path in entry.inputs)]
    destinations = {name: Destination(out / f"{name}.model", inputs) for name in entries}
    check_outputs([output for destination in destinations.values() for output in destination.outputs], inputs)
    written = []
    rows: dict[str, list[Cell]] = {}
    warnings = []
    usable = 0
    with progress_bars(), cluster(address):
        for name, outcome in train_many(entries):
            if isinstance(outcome, Failure):
                rows[name] = [name, None, None, None, f"failed: {outcome.cause}"]
                continue
            written += destinations[name].save(outcome).sentences
            rows[name], sensor_warnings = _row_and_warnings(name, outcome.bundle)
            warnings += sensor_warnings
            if outcome.bundle.spec.has_skill:
                usable += 1
    for sentence in written:
        click.echo(sentence, err=True)
    print_notes(warnings, label="Warning")
    click.echo(format_table(["Sensor", "Model", "RMSE", "Warnings", "Verdict"], [rows[name] for name in entries]))
    raise SystemExit(0 if usable == len(entries) else 1)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}.") from None


def _row_and_warnings(name: str, bundle: Bundle) -> tuple[list[Cell], list[str]]:
    """Give a trained sensor's row of the summary, and its warnings with its name before each."""
    training = bundle.manifest.training
    assert training is not None
    verdict = bundle.spec.verdict.replace("_", " ")
    row: list[Cell] = [name, bundle.id, training.scores["model"].rmse, len(training.warnings), verdict]
    return row, [f"{name}: {warning}" for warning in training.warnings]

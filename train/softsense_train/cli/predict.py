"""`softsense predict` replays history through a model."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from softsense.arrays import Floats, Ints
from softsense.bundle import load
from softsense.cli.options import DURATION, FILE, INTERVAL
from softsense.cli.outputs import PREDICTED_ESTIMATES, REPLAY_REPORT, check_outputs
from softsense.errors import InputError, choose_from
from softsense.files import write_file
from softsense.gateway.config.load import SensorSettings, load_config
from softsense.sensor.correction.references import Reference
from softsense.sensor.estimates import QUALITY_WORDS, Estimates
from softsense.sensor.expression import Expression
from softsense.sensor.sensor import Sensor
from softsense.text.table import format_cell
from softsense.times import format_stamp
from softsense_train.cli.options import data_argument, print_notes, read_for_model, read_options
from softsense_train.dataset.derived_target import with_derived_target
from softsense_train.evaluation.replay import ScoredReplay, score_replay
from softsense_train.historian.lab_results import read_references
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.table import Table
from softsense_train.historian.time_spans import ALL_TIME, parse_span
from softsense_train.progress import progress_bars
from softsense_train.replaying import after_their_rows, measured_at, predict, replayed, save_estimates, sensor_for


@click.command()
@click.argument("model", type=FILE)
@data_argument
@click.option("--out", type=FILE, required=True, help="The CSV file to write.")
@click.option("--report", type=FILE, help="Write an HTML page with the trend, the error and the interval's coverage.")
@click.option("--from", "first", metavar="TIME", default="", help="Give and score the estimates from this time on.")
@click.option(
    "--to", "last", metavar="TIME", default="", help="End at this time. A date alone includes that whole day."
)
@click.option("--reference", type=FILE, help="Correct the estimates with these lab results: time,value,reported.")
@click.option("--ahead", type=DURATION, help="Forecast this far ahead. The model must be trained with --ahead.")
@click.option("--explain", is_flag=True, help="Add a column with each input's effect.")
@click.option("--update-every", type=INTERVAL, help="Estimate this often. It must divide the model's period.")
@click.option("--config", type=FILE, help="Apply the checks, analyser, correction and limit of this gateway.toml.")
@click.option("--sensor", "sensor_name", help="The sensor in that config, if it has several.")
@read_options
def command(
    model: Path,
    data: tuple[Path, ...],
    out: Path,
    report: Path | None,
    first: str,
    last: str,
    reference: Path | None,
    ahead: int | None,
    explain: bool,
    update_every: int | None,
    config: Path | None,
    sensor_name: str | None,
    reading: ReadOptions,
) -> None:
    """Replay DATA through MODEL, just as the gateway would have run it.

    If DATA has the target, the estimates are scored. Rows from the training period get a separate score.
    """
    outputs = [(out, PREDICTED_ESTIMATES), *([(report, REPLAY_REPORT)] if report else [])]
    check_outputs(outputs, [model, *data, reference, config, reading.tags])
    span = parse_span(f"{first}..{last}", reading) if first or last else ALL_TIME
    upkeep = _sensor_settings(config, sensor_name) if config else None
    if upkeep and not update_every:
        update_every = upkeep.update_every or None
    bundle = load(model)
    table = read_for_model(data, reading, bundle)
    references, notes = _read_lab_results(reference, reading, table, bundle.spec.output.tag) if reference else ([], [])
    print_notes([*table.notes, *notes])

    lead = ahead or 0
    horizon = bundle.spec.horizon + lead
    sensor = sensor_for(bundle, table, references, update_every, upkeep, ahead=lead, explain=explain)
    with progress_bars():
        estimates = replayed(sensor, table).at_lead(lead)
    estimates = _within(estimates, span, table)
    save_estimates(estimates, out, horizon, bundle.id)

    click.echo(f"Wrote {len(estimates):,} estimates to {out}: {_quality_shares(estimates)}.")
    fates = sensor.correction.status_counts
    if fates:
        click.echo(f"References: {', '.join(f'{count:,} {fate}' for fate, count in fates.most_common())}.")

    # A score is of the model's own rows, and no row may have been corrected by its own measurement.
    held_back = after_their_rows(references, sensor.grid)
    if update_every or held_back != references:
        estimates = _within(predict(bundle, table, held_back, upkeep=upkeep, ahead=lead), span, table)
    replay = score_replay(sensor.spec, estimates, _measured(sensor, table, references, estimates.time + horizon))
    for line in _score_lines(bundle.spec.output.tag, replay):
        click.echo(line)
    if upkeep and upkeep.analyser and not horizon:
        click.echo("The analyser corrected these estimates, so a score against its own readings is too good.")
    if report:
        from softsense_train.report.replay import render_replay  # Its libraries take a second to load.

        write_file(report, render_replay(bundle, estimates, replay, horizon))
        click.echo(f"Wrote {report}.")


def _sensor_settings(path: Path, name: str | None) -> SensorSettings:
    """Give a sensor's settings from a gateway's config. The name may be left out if there is only one sensor."""
    config = load_config(path)
    if name is None and len(config.sensors) != 1:
        raise InputError(f"{path} has {len(config.sensors)} sensors; give --sensor, and {choose_from(config.sensors)}.")
    return config.sensor(name or next(iter(config.sensors)))


def _read_lab_results(path: Path, reading: ReadOptions, table: Table, target: str) -> tuple[list[Reference], list[str]]:
    """Give the references and the notes on them, with one more note if none is from the table's time."""
    references, notes = read_references(path, reading, target)
    if references and not any(table.times[0] <= reference.time <= table.times[-1] for reference in references):
        notes.append(f"no sample in {path} was taken during {table.name}, so nothing is corrected.")
    return references, notes


def _quality_shares(estimates: Estimates) -> str:
    shares = np.bincount(estimates.quality, minlength=len(QUALITY_WORDS)) / len(estimates)
    return ", ".join(f"{share:.1%} {word}" for word, share in zip(QUALITY_WORDS, shares, strict=True))


def _within(estimates: Estimates, span: tuple[int, int], table: Table) -> Estimates:
    rows = slice(int(estimates.time.searchsorted(span[0])), int(estimates.time.searchsorted(span[1], side="right")))
    if rows.start == rows.stop:
        first, last = map(format_stamp, table.times[[0, -1]].tolist())
        raise InputError(f"no row lies between --from and --to; {table.name} is from {first} to {last}.")
    return estimates[rows]


def _measured(sensor: Sensor, table: Table, references: list[Reference], times: Ints) -> Floats:
    """Give what was measured at these times: the target's column, or else the lab results."""
    spec = sensor.spec
    source = table
    expression = Expression(spec.output.expression) if spec.output.expression else None
    if expression and not table.find(spec.output.tag) and all(map(table.find, expression.tags)):
        source = with_derived_target(table, spec.output.tag, expression)
    if not source.find(spec.output.tag):
        if not references:
            return np.full(len(times), np.nan)
        results = dict(sorted({reference.time: reference.value for reference in references}.items()))
        source = Table(np.array(list(results)), (spec.output.tag,), np.array(list(results.values()))[:, None])
    return measured_at(source, spec.output.tag, spec.grid, times)


def _score_lines(target: str, replay: ScoredReplay) -> Iterator[str]:
    parts = {
        "new to the model": replay.new,
        "from the time that it was trained on, so the score is too good": replay.trained_on,
    }
    for kind, part in parts.items():
        if part and part.scored.any():
            score = part.scores()["model"]
            figures = {"RMSE": score.rmse, "MAE": score.mae, "bias": score.bias, "R2": score.r2}
            listed = ", ".join(f"{name} {format_cell(figure)}" for name, figure in figures.items())
            yield (
                f"Against the measured {format_cell(target)}: {listed}. The interval held {part.covered():.0%}. "
                f"These {part.scored.sum():,} rows are {kind}."
            )

"""`softsense audit` tests estimates against runs of a reference method, and writes a page to print."""

from hashlib import sha256
from pathlib import Path

import click

from softsense.cli.options import FILE, json_option, json_text
from softsense.cli.outputs import AUDIT_REPORT, check_outputs
from softsense.text.html_page import Section, write_page
from softsense.text.table import Cell, format_cell, format_table
from softsense.times import format_stamp
from softsense_train.cli.options import read_options
from softsense_train.historian.options import ReadOptions
from softsense_train.tools.audit.files import read_estimates, read_runs
from softsense_train.tools.audit.statistics import Audit, audit

POSITIVE = click.FloatRange(0, 1e100, min_open=True)  # the upper end keeps infinity out
METHOD = (
    "With d the reference less the estimate over n runs, cc = t(0.975, n - 1) sd(d) / sqrt(n), and relative accuracy = "
    "100 (|mean d| + cc) / the mean reference, or / the limit where the mean is under half of it. The sensor is biased "
    "if mean d > cc, and its bias factor is then 1 + mean d / the mean estimate. F is the estimates' variance over the "
    "references', whose sd is taken to be at least 5 ppm and 3% of the span. "
    "These are PS-16-style statistics, not a certification."
)
# Each line of the statistics, and the field of `Level` that it shows.
STATISTICS = {
    "Runs": "runs",
    "Mean reference": "mean_reference",
    "Mean d": "mean_difference",
    "sd(d)": "sd_difference",
    "cc": "confidence_coefficient",
    "Relative accuracy, %": "relative_accuracy",
    "Criterion": "criterion",
    "Met": "accurate",
    "Biased": "biased",
    "Bias factor": "bias_factor",
    "sd(reference), with its floor": "sd_reference",
    "F": "f",
    "Its limit at 95%": "f_critical",
}


@click.command()
@click.argument("estimates", type=FILE)
@click.option("--reference", type=FILE, required=True, help="A CSV file of the reference runs: time,end,value,level.")
@click.option("--limit", type=POSITIVE, help="The emission limit, in the estimates' unit.")
@click.option(
    "--per-ppm", type=POSITIVE, help="The value of 1 ppm in that unit. Without it, the strictest test applies."
)
@click.option("--span", type=POSITIVE, help="The measuring span, in that unit. By default it is the highest run.")
@click.option("--out", type=FILE, default="audit.html", show_default=True, help="The report to print.")
@json_option
@read_options
def command(
    estimates: Path,
    reference: Path,
    limit: float | None,
    per_ppm: float | None,
    span: float | None,
    out: Path,
    json: bool,
    reading: ReadOptions,
) -> None:
    """Test ESTIMATES, from `export` or `predict`, against reference runs. The exit status is 1 if they fail."""
    check_outputs([(out, AUDIT_REPORT)], [estimates, reference, reading.tags])
    times, values = read_estimates(estimates, reading)
    outcome = audit(times, values, read_runs(reference, reading), limit, per_ppm, span)
    verdict = "Passed." if outcome.passed else f"Failed: {'; '.join(outcome.failures)}."
    statistics = _statistics_section(outcome)
    given = {"Emission limit": limit, "One ppm": per_ppm, "Span": span}
    sections = [statistics, _runs_section(outcome), _given_section([estimates, reference], given)]
    write_page(out, "PS-16-style audit", passed=outcome.passed, verdict=verdict, sections=sections)
    if json:
        click.echo(json_text(outcome))
    else:
        click.echo(f"{format_table(statistics.heads, statistics.rows)}\n\n{format_cell(verdict)} Wrote {out}.")
    raise SystemExit(0 if outcome.passed else 1)


def _statistics_section(outcome: Audit) -> Section:
    rows: list[list[Cell]] = []
    for label, field in STATISTICS.items():
        rows.append([label, *(_as_cell(getattr(level, field)) for level in outcome.levels)])
    rows.append(["Correlation, all runs", *(outcome.correlation for _ in outcome.levels)])
    return Section("Statistics", ["Level", *(level.level for level in outcome.levels)], rows, METHOD)


def _runs_section(outcome: Audit) -> Section:
    rows: list[list[Cell]] = [
        [run.level, format_stamp(run.start), format_stamp(run.end), run.reference, run.estimate] for run in outcome.runs
    ]
    text = "A run is left out unless the sensor read good for 90% of its time."
    return Section("Runs", ["Level", "From", "To", "Reference", "Estimate"], rows, text)


def _given_section(files: list[Path], values: dict[str, float | None]) -> Section:
    """List what the audit was given. The hashes tie the printed page to the very files."""
    rows: list[list[Cell]] = [[path.name, sha256(path.read_bytes()).hexdigest()] for path in files]
    rows += [[name, value] for name, value in values.items()]
    return Section("Given", ["", "SHA-256, or value"], rows)


def _as_cell(statistic: Cell) -> Cell:
    if isinstance(statistic, bool):
        return "yes" if statistic else "no"
    return statistic

"""`softsense audit`"""

from hashlib import sha256
from pathlib import Path

import click

from softsense.cli.options import FILE, check_outputs, json_option, json_text
from softsense.text.html_page import Section, write_page
from softsense.text.table import Cell, format_cell, format_table
from softsense.times import format_stamp
from softsense_train.cli.options import read_options
from softsense_train.historian.options import ReadOptions
from softsense_train.tools.audit.files import read_estimates, read_runs
from softsense_train.tools.audit.statistics import Audit, audit

POSITIVE = click.FloatRange(0, 1e100, min_open=True)
METHOD = (
    "With d the reference less the estimate over n runs, cc = t(0.975, n - 1) sd(d) / sqrt(n), and relative accuracy = "
    "100 (|mean d| + cc) / the mean reference, or / the limit where the mean is under half of it. The sensor is biased "
    "if mean d > cc. These are PS-16-style statistics, not a certification."
)


@click.command()
@click.argument("estimates", type=FILE)
@click.option("--reference", type=FILE, required=True, help="The reference method's runs: time,end,value,level.")
@click.option("--limit", type=POSITIVE, help="The emission limit, in the estimates' unit.")
@click.option("--per-ppm", type=POSITIVE, help="One ppm in that unit. Without it, the strictest criterion applies.")
@click.option("--out", type=FILE, default="audit.html", show_default=True, help="The report to print.")
@json_option
@read_options
def command(
    estimates: Path,
    reference: Path,
    limit: float | None,
    per_ppm: float | None,
    out: Path,
    json: bool,
    reading: ReadOptions,
) -> None:
    """Test ESTIMATES, from `export` or `predict`, against reference runs. The exit status is 1 if they fail."""
    check_outputs([out], [estimates, reference])
    found = audit(*read_estimates(estimates, reading), read_runs(reference, reading), limit, per_ppm)
    verdict = "Passed." if found.passed else f"Failed: {'; '.join(found.failures)}."
    given: list[list[Cell]] = [[path.name, sha256(path.read_bytes()).hexdigest()] for path in (estimates, reference)]
    given += [["Emission limit", limit], ["One ppm", per_ppm]]
    sections = [statistics := _statistics(found), _runs(found), Section("Given", ["", "SHA-256, or value"], given)]
    write_page(out, "PS-16-style audit", found.passed, verdict, sections)
    text = f"{format_table(statistics.heads, statistics.rows)}\n\n{format_cell(verdict)} Wrote {out}."
    click.echo(json_text(found) if json else text)
    raise SystemExit(0 if found.passed else 1)


def _statistics(found: Audit) -> Section:
    lines = {
        "Runs": "runs",
        "Mean reference": "mean_reference",
        "Mean d": "mean_difference",
        "sd(d)": "sd_difference",
        "cc": "confidence_coefficient",
        "Relative accuracy, %": "relative_accuracy",
        "Criterion": "criterion",
        "Met": "accurate",
        "Biased": "biased",
        "F": "f",
        "Its limit at 95%": "f_critical",
    }
    rows = [[label, *(_cell(getattr(own, name)) for own in found.levels)] for label, name in lines.items()]
    rows.append(["Correlation, all runs", *(found.correlation for _ in found.levels)])
    return Section("Statistics", ["Level", *(own.level for own in found.levels)], rows, METHOD)


def _runs(found: Audit) -> Section:
    rows: list[list[Cell]] = [
        [run.level, format_stamp(run.start), format_stamp(run.end), run.reference, run.estimate] for run in found.runs
    ]
    text = "A run has no estimate, and is left out, unless the sensor read good for nine tenths of it."
    return Section("Runs", ["Level", "From", "To", "Reference", "Estimate"], rows, text)


def _cell(figure: Cell) -> Cell:
    return ("yes" if figure else "no") if isinstance(figure, bool) else figure

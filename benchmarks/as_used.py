"""The speed of default settings with everything on, each figure beside its rival and its target.

    python benchmarks/as_used.py [gateway] [thingsboard] [predict] [train] [thousand] [--thingsboard PYTHON]

With no names it runs them all, in under eight minutes. `gateway` gives two lines: CPU and memory. `predict` and `train`
need `lightgbm`, whose threads spin on a busy machine, so use a quiet one.

PYTHON is that of an environment with thingsboard-gateway 3.8.5, pymodbus 3.9.2 and pyserial-asyncio. Since that gateway
would call home and run pip, it is measured only where there is no network but loopback:

    unshare -n sh -c 'ip link set lo up; python benchmarks/...'
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import thingsboard
from bench_site import delays, good_share, measure, ours, running, site, watch
from timing import SOFTSENSE, fastest, process

from softsense.text.table import format_table
from softsense_train import simulate

NAMES = ("gateway", "thingsboard", "predict", "train", "thousand")
SENSORS = 10
SCANS_A_ROW = 4
QUICK_SCAN = 250  # ms, so a row is a second
SECONDS = 60  # of measuring: a whole number of rows at either scan time, and one flush of the recorder
MIN_GOOD_SHARE = 0.9  # A gateway whose estimates are not good does other work, and its cost would mean nothing.
PREDICT_ROWS = 500_000
TRAIN_ROWS = 50_000
MANY_SENSORS = 1_000
SECONDS_OF_MANY = 20
HERE = Path(__file__).parent


class Line(NamedTuple):
    what: str
    figure: str
    target: str
    is_met: bool
    method: str  # the measurements that the figure comes from


def usual_site(scan):
    """Give a site of 200 tags and 10 default models, with four scans a row, and with analysers and the recorder on."""
    return site(SENSORS, 200, scan, scans_a_row=SCANS_A_ROW, analysers=True, recorder={})


def checked(line, found, expected_estimates):
    """Give the line as it is only if nearly all the estimates came, and read good."""
    good = good_share(found.messages)
    if good >= MIN_GOOD_SHARE and len(found.messages) >= MIN_GOOD_SHARE * expected_estimates:
        return line
    shortfall = f"NOT VALID: {len(found.messages):,} of {expected_estimates:,} estimates came, {good:.0%} good"
    return line._replace(is_met=False, method=f"{line.method}; {shortfall}")


def estimates_due(scan):
    return SENSORS * SECONDS * 1000 // (SCANS_A_ROW * scan)


def beside_rival(scan, rival_command, rival_site, **listening):
    """Measure our gateway and a rival over the same seconds, each with a PLC and a broker of its own."""
    with (
        usual_site(scan) as bench,
        running(ours(bench), bench) as gateway,
        running(rival_command, rival_site, **listening) as rival,
    ):
        found, theirs = measure([gateway, rival], SECONDS, bench.warm_up)
    assert theirs.messages
    return found, theirs


def gateway_lines():
    with usual_site(QUICK_SCAN) as bench:
        script = [sys.executable, HERE / "bare_gateway.py", bench.plc.port, bench.broker.port]
        found, bare = beside_rival(QUICK_SCAN, [*script, QUICK_SCAN / 1000, SCANS_A_ROW], bench)
    ratio = found.cpu / bare.cpu
    cpu = f"{found.cpu:.2f} and {bare.cpu:.2f} ms a row of 1 s; first value in {found.first:.1f} s"
    lines = [
        Line("Gateway: CPU over a bare polling script", f"{ratio:.2f}", "1.4", ratio <= 1.4, cpu),
        Line("Its resident memory", f"{found.memory:.1f} MiB", "55", found.memory <= 55, f"script {bare.memory:.0f}"),
    ]
    return [checked(line, found, estimates_due(QUICK_SCAN)) for line in lines]


def thingsboard_lines(python):
    with usual_site(1000) as bench, thingsboard.granting_no_limits(bench.broker.port):
        found, theirs = beside_rival(1000, thingsboard.command(python, bench, 1000), bench, topic=thingsboard.TOPIC)
    times = theirs.cpu / found.cpu
    method = f"{found.cpu:.2f} and {theirs.cpu:.1f} ms a scan; it has {theirs.memory:.0f} MiB"
    line = Line("The same at a 1 s scan, over ThingsBoard Gateway", f"1/{times:.1f}", "1/15", times >= 15, method)
    return [checked(line, found, estimates_due(1000))]


def desktop_lines(names):
    """Time whole commands, from a CSV file to their output. `predict` uses the models that `train` has left."""
    made = simulate("boiler", PREDICT_ROWS if "predict" in names else TRAIN_ROWS)
    lines = []
    with TemporaryDirectory() as name:
        folder = Path(name)
        softsense = partial(process, folder, SOFTSENSE)
        script = partial(process, folder, sys.executable, HERE / "lagged_trees.py")
        made.table[:TRAIN_ROWS].save(folder / "history.csv")
        train_seconds = fastest(
            softsense("train", "history.csv", "--target", made.target, "--out", "y.model"),
            script("train", "history.csv", made.target),
            rounds=2 if "train" in names else 1,
        )
        if "predict" in names:
            made.table.save(folder / "plant.csv")
            predict_seconds = fastest(
                softsense("predict", "y.model", "plant.csv", "--out", "ours.csv"),
                script("predict", "plant.csv", made.target),
                rounds=2,
            )
            what = f"predict, {PREDICT_ROWS:,} rows: speed over pandas and LightGBM"
            lines.append(speed_line(what, *predict_seconds, target=2))
    if "train" in names:
        what = f"train, {TRAIN_ROWS:,} rows: speed over that script's five fits"
        lines.append(speed_line(what, *train_seconds, target=1, remark=" (long goal 2)"))
    return lines


def speed_line(what, our_seconds, their_seconds, target, remark=""):
    speed = their_seconds / our_seconds
    return Line(
        what, f"{speed:.2f}", f"{target}{remark}", speed >= target, f"{our_seconds:.1f} and {their_seconds:.1f} s"
    )


def thousand_lines():
    """Each sensor has five inputs and an analyser, which gives it a reference with every estimate."""
    with site(MANY_SENSORS, 6 * MANY_SENSORS, 1000, rows=200, analysers=True) as bench:
        found = watch(bench, SECONDS_OF_MANY, bench.warm_up)
    cores = found.cpu / 1000
    median, slowest = delays(found.messages)
    line = Line(
        what=f"{MANY_SENSORS:,} default sensors at 1 s, with references",
        figure=f"{cores:.2f} of a core; 99% within {slowest:.0f} ms",
        target="half a core; 99% within 300 ms",
        is_met=cores <= 0.5 and slowest <= 300,
        method=f"{len(found.messages):,} estimates; median {median:.0f} ms; {found.memory:.0f} MiB",
    )
    return [checked(line, found, MANY_SENSORS * SECONDS_OF_MANY)]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--thingsboard", "thingsboard_python", metavar="PYTHON")
def main(names, thingsboard_python):
    names = names or NAMES
    if thingsboard_python and not thingsboard.has_only_loopback():
        raise click.UsageError("ThingsBoard Gateway may run only where there is no network but loopback; see --help.")
    lines = []
    if "gateway" in names:
        lines += gateway_lines()
    if "thingsboard" in names and thingsboard_python:
        lines += thingsboard_lines(thingsboard_python)
    if "predict" in names or "train" in names:
        lines += desktop_lines(names)
    if "thousand" in names:
        lines += thousand_lines()
    rows = [line._replace(is_met="yes" if line.is_met else "NO") for line in lines]
    print(format_table(["Side by side", "Today", "Target", "Met", "From"], rows))
    if "thingsboard" in names and not thingsboard_python:
        print("ThingsBoard Gateway was not measured, since --thingsboard was not given.")


if __name__ == "__main__":
    main()

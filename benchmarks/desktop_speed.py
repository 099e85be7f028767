"""Each desktop command on a small history, and on one that is ten times as long. `as_used.py` has the rivals."""

from pathlib import Path
from tempfile import TemporaryDirectory

from timing import SOFTSENSE, fastest, process

from softsense.text.table import format_table

DAYS = (0.5, 5)  # of 10 s rows
TRAIN = "train h.csv --target outlet_nox --manipulated ammonia_flow:- --exclude ammonia_slip"
PREDICT = "predict y.model h.csv --out e.csv"
COMMANDS = {
    "--help": "--help",
    "inspect": "inspect h.csv",
    "train --ahead 5min": f"{TRAIN} --valid-when blow_back==0 --ahead 5min --out y.model",
    "show": "show y.model",
    "predict": PREDICT,
    "predict --ahead 5min": f"{PREDICT} --ahead 5min",
    "predict --explain": f"{PREDICT} --explain",
    "predict with a limit and advice": f"{PREDICT} --config gateway.toml",
    "what-if": "what-if y.model h.csv --change oxygen=+0.1",
}
CONFIG = """
[gateway]
name = "unit1"
[sources.plc]
protocol = "modbus-tcp"
host = "127.0.0.1"
[tags]
load = { source = "plc", table = "holding", address = 0, type = "float32" }
[recorder]
[sensors.nox]
model = "y.model"
limit = { high = 50.0 }
advice = { input = "ammonia_flow", low = 40.0, high = 450.0, rate = 40.0 }
"""


def seconds_for(days):
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "gateway.toml").write_text(CONFIG)
        simulate = f"simulate scr --control pi-with-operators --duration {days}d --out h.csv"
        process(folder, SOFTSENSE, *simulate.split())()
        return fastest(*(process(folder, SOFTSENSE, *command.split()) for command in COMMANDS.values()), rounds=1)


def main():
    lines = list(zip(COMMANDS, *map(seconds_for, DAYS), strict=True))
    print(format_table(["Command", *(f"{days * 8640:,.0f} rows, s" for days in DAYS)], lines))


if __name__ == "__main__":
    main()

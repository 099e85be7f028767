"""Write one of everything that users keep, with the softsense that is installed.

    PYTHONPATH=tests python tests/released/make_fixtures.py tests/released/NEW_FOLDER

Run it once for each release that changes a format. Never run it again on an old folder: those files stand for
what users have on their disks. It uses only the commands and the Python names that the manual shows.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np

from made_up import START
from peers.programs import free_port, is_listening, softsense, wait_for
from softsense_train import Table, load_recipe, read, simulate, train

PERIOD = 100  # in ms, so that a real gateway fills its windows in seconds
ROWS = 700
TAGS = ("gas_flow", "inlet_so2", "spray_flow", "ph", "load", "outlet_so2")

# One recipe for each forward pass, and the default model, which mixes several.
RECIPES = {
    "auto": (
        'exclude = ["ph"]\nmax_delay = "800ms"\n'
        'derived = { ratio = "spray_flow / gas_flow" }\nrunning_when = "load > 1"'
    ),
    "network": 'model = "relm"\nmanipulated = { spray_flow = "-" }\nsettings = { hidden = 8 }',
    "linear": 'model = "linear"\nhorizon = "300ms"\nown_past = true',
    "kernel": 'model = "svr"\nsteps = 1',
    "trees": 'model = "trees"\nsettings = { trees = 20, depth = 3 }',
    "lstm": 'model = "lstm"\nsteps = 4\nsettings = { hidden = 6, iterations = 150 }',
}
GRID_RECIPE = 'target = "outlet_so2"\nmodel = "relm"\n\n[[grid]]\ninputs = [1, 2]\nsteps = [1, 3]\n'

GATEWAY = """[gateway]
name = "unit1"
scan = "100ms"

[sources.plc]
protocol = "modbus-tcp"
host = "127.0.0.1"
port = {plc_port}

[tags]
{tags}

[sensors.so2]
model = "auto.model"

[sensors.watched]
model = "network.model"
analyser = {{ tag = "outlet_so2" }}

[mqtt]
host = "127.0.0.1"
port = {broker_port}

[sparkplug]
host = "127.0.0.1"
port = {broker_port}
group = "plant"

[recorder]
every = "100ms"
"""


def write_history(folder):
    plant = simulate("scrubber", rows=ROWS, seed=1).table
    times = START + PERIOD * np.arange(ROWS)
    Table(times, TAGS, plant.columns(TAGS).round(3)).save(folder / "history.csv")
    lines = (folder / "history.csv").read_text().splitlines(keepends=True)
    (folder / "recent.csv").write_text("".join([lines[0], *lines[-120:]]))


def write_models(folder, scratch):
    for name, recipe in RECIPES.items():
        (scratch / "given.toml").write_text(f'target = "outlet_so2"\nunit = "mg/m3"\n{recipe}\n')
        model = scratch / f"{name}.model"
        softsense("train", folder / "history.csv", "--recipe", scratch / "given.toml", "--out", model)
        softsense("predict", model, folder / "recent.csv", "--out", folder / f"{name}.estimates.csv")
        shutil.copy(model, folder)
        shutil.copy(model.with_suffix(".recipe.toml"), folder)


def write_journal(folder):
    (folder / "grid.toml").write_text(GRID_RECIPE)
    train(read(folder / "history.csv"), load_recipe(folder / "grid.toml"), folder / "grid.journal")


def write_gateway_files(folder, scratch):
    """Run a gateway whose broker is down, give it lab results, and keep all that it leaves on its disk."""
    plc_port = free_port()
    tags = [
        f'{tag} = {{ source = "plc", table = "holding", address = {2 * place}, type = "float32" }}'
        for place, tag in enumerate(TAGS)
    ]
    config = scratch / "gateway.toml"
    config.write_text(GATEWAY.format(plc_port=plc_port, broker_port=free_port(), tags="\n".join(tags)))
    command = [sys.executable, "-m", "softsense"]

    def status():
        return json.loads(softsense("status", config, "--json", status=(0, 1)).stdout or "null")

    def sound_estimate():
        estimate = status()["estimates"]["so2"]
        return estimate if estimate and estimate["quality"] == "good" else None

    with subprocess.Popen([*command, "simulate", folder / "history.csv", "--serve", "--port", str(plc_port)]) as plc:
        wait_for(lambda: is_listening(plc_port))
        with subprocess.Popen([*command, "run", config]) as gateway:
            try:
                wait_for(status)
                for _ in range(3):
                    estimate = wait_for(sound_estimate)
                    softsense("lab", "add", config, "so2", estimate["raw"] + 1, "--time", estimate["time"])
                wait_for(lambda: status()["sensors"]["so2"]["lab_results"] == 3)
                bias = status()["sensors"]["so2"]["bias"]
            finally:
                gateway.terminate()
                plc.terminate()

    softsense("export", config, "--out", folder / "recorded.csv", "--sensor", "so2")
    shutil.copy(config, folder)
    state = scratch / "state"
    spooled = {path.name: count_estimates(path) for path in sorted(state.glob("spool*.db"))}
    (folder / "expected.json").write_text(json.dumps({"bias": bias, "spooled": spooled}, indent=2) + "\n")
    with zipfile.ZipFile(folder / "state.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(state.glob("*.db")):
            archive.write(path, path.name)


def count_estimates(spool):
    with closing(sqlite3.connect(spool)) as database:
        return database.execute("SELECT count(*) FROM estimates WHERE id > 0").fetchone()[0]


def main():
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        write_history(folder)
        write_models(folder, Path(scratch))
        write_journal(folder)
        write_gateway_files(folder, Path(scratch))
    shutil.copy(Path(__file__).parents[2] / "firmware_config/full.toml", folder)


if __name__ == "__main__":
    main()

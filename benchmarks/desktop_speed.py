"""`predict` on a million rows beside a pandas and scikit-learn script, and how fast the small commands answer."""

import pickle
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from softsense.text.table import format_table
from softsense_train import Recipe, simulate, train

ROWS = 1_000_000
SOFTSENSE = Path(sys.executable).with_name("softsense")
# The same windows and weights, with no check, interval or reason.
SCRIPT = """
import pickle, numpy as np, pandas as pd
from sklearn.neural_network import MLPRegressor
features, members, period = pickle.load(open("weights", "rb"))
data = pd.read_csv("plant.csv")
windows = {f: data[f[0]].rolling(f[2] // period).mean().shift(f[1] // period).bfill() for f in features}
value = 0
for weight, its_features, a in members:
    x = (np.column_stack([windows[f] for f in its_features]) - a["x_scaling"][0]) / a["x_scaling"][1]
    net = MLPRegressor(activation="tanh")
    net.coefs_, net.intercepts_ = [a["weights"], a["output"][:, None]], [a["biases"], a["intercept"][None]]
    net.n_layers_, net.out_activation_ = 3, "identity"
    value = value + weight * ((net.predict(x) + x @ a["direct"]) * a["y_scaling"][1] + a["y_scaling"][0])
pd.DataFrame({"time": data["time"], "value": value}).to_csv("theirs.csv", index=False)
"""


def seconds(folder, words, times):
    spent = []
    for _ in range(times):
        began = time.perf_counter()
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        spent.append(time.perf_counter() - began)
    return float(np.median(spent))


def main():
    made = simulate("boiler", ROWS)
    lines = []
    with TemporaryDirectory() as name:
        folder = Path(name)
        made.table.save(folder / "plant.csv")
        for model in ("auto", "relm"):
            bundle = train(made.table[:20_000], Recipe(target=made.target, model=model)).bundle
            bundle.save(folder / "y.model")
            words = [SOFTSENSE, "predict", "y.model", "plant.csv", "--out", "ours.csv"]
            lines += [[f"predict, {model}", seconds(folder, words, 3)]]
            lines += [[f"show, {model}", seconds(folder, [SOFTSENSE, "show", "y.model"], 9)]]
        plain = [[(f.tag, f.delay, f.width) for f in part.features] for part in (bundle.spec, *bundle.spec.members)]
        members = list(
            zip([member.weight for member in bundle.spec.members], plain[1:], bundle.member_arrays(), strict=True)
        )
        (folder / "weights").write_bytes(pickle.dumps((plain[0], members, bundle.spec.grid.period)))
        lines += [["the script, relm", seconds(folder, [sys.executable, "-c", SCRIPT], 3)]]
        lines += [["--help", seconds(folder, [SOFTSENSE, "--help"], 9)]]
        ours, theirs = (pd.read_csv(folder / file, low_memory=False) for file in ("ours.csv", "theirs.csv"))
        assert np.abs(ours.value - theirs.value)[ours.quality == "good"].max() < 1e-6
    print(format_table(["Command", "Seconds"], lines))


if __name__ == "__main__":
    main()

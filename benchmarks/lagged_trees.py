"""The script that an engineer would write: pandas, and 300 LightGBM trees on 11 lags of each tag. It checks nothing.

python benchmarks/lagged_trees.py train|predict DATA TARGET
"""

import sys

import lightgbm
import pandas as pd

LAGS = (0, 1, 2, 3, 5, 8, 12, 16, 20, 25, 30)  # rows
TREES = 300
FOLDS = 4
MODEL = "trees.txt"


def fit(x, y):
    return lightgbm.train({"objective": "regression", "verbose": -1}, lightgbm.Dataset(x, y), TREES)


verb, path, target = sys.argv[1:]
data = pd.read_csv(path)
inputs = data.drop(columns=["time", target])
x = pd.concat([inputs.shift(lag) for lag in LAGS], axis=1).to_numpy()
if verb == "train":
    y = data[target].to_numpy()
    block = len(y) // (FOLDS + 1)
    for end in range(block, FOLDS * block + 1, block):
        errors = fit(x[:end], y[:end]).predict(x[end : end + block]) - y[end : end + block]
        print((errors**2).mean() ** 0.5)
    fit(x, y).save_model(MODEL)
else:
    value = lightgbm.Booster(model_file=MODEL).predict(x)
    pd.DataFrame({"time": data["time"], "value": value}).to_csv("theirs.csv", index=False)

"""The papers' tables on real cases and simulated plants, summed up as the ratios that the papers claim.

python benchmarks/paper_claims.py RECIPE CASES_FOLDER [SEEDS]

The folder holds NAME.csv files and a cases.json that gives each NAME's "target"; see docs/accuracy.md.
"""

import json
import sys
from pathlib import Path

import numpy as np

from softsense.text.table import format_table
from softsense_train import Table, compare, load_recipe, read, simulate
from softsense_train.simulator import PLANTS

MAX_ROWS = 3_800  # the most that any of the papers had; the newest are taken
MA_RELM = ("model", "textbook-relm")
# For each recipe: the tables to make, and each claim as (the line said to be better, the line that it is set against).
CLAIMS = {
    "ma-relm": (
        ["model", "optimiser", "weight-tuning", "alignment"],
        {
            "RELM / ELM": (MA_RELM, ("model", "elm")),
            "RELM / LSSVM": (MA_RELM, ("model", "lssvm")),
            "mayfly / particle swarm": (("optimiser", "mayfly"), ("optimiser", "pso")),
            "mayfly / grey wolf": (("optimiser", "mayfly"), ("optimiser", "gwo")),
            "tuned / random weights": (("weight-tuning", "tuned weights"), ("weight-tuning", "random weights")),
            "dead times / none": (("alignment", "dead times"), ("alignment", "no dead times")),
            "MA-RELM / PLS": (MA_RELM, ("baseline", "pls")),
        },
    ),
    "mi-lstm": (
        ["model"],
        {
            "LSTM / on all inputs": (("model", "lstm"), ("model", "lstm, unselected")),
            "LSTM / RNN": (("model", "lstm"), ("model", "rnn")),
            "LSTM / BP": (("model", "lstm"), ("model", "bp")),
            "LSTM / PLS": (("model", "lstm"), ("baseline", "pls")),
        },
    ),
    "gra-lstm": (
        ["training-size"],
        {
            f"LSTM / {rival}, {share} of the rows": tuple(
                ("training-size", f"{own}, newest {share}") for own in ("lstm", rival)
            )
            for share in ("12%", "100%")
            for rival in ("bp", "svr")
        },
    ),
    "atnn": (
        ["model"],
        {
            "ATNN / BP": (("model", "atnn"), ("model", "bp")),
            "ATNN / linear": (("model", "atnn"), ("model", "linear")),
            "ATNN / last value": (("model", "atnn"), ("baseline", "last value")),
        },
    ),
}


def cases(folder: Path) -> dict[str, tuple[Table, str]]:
    found = {}
    for name, case in json.loads((folder / "cases.json").read_text(encoding="utf-8")).items():
        table = read(folder / f"{name}.csv")
        found[name] = Table(table.times[-MAX_ROWS:], table.tags, table.values[-MAX_ROWS:]), case["target"]
    return found | {name: (own.table, own.target) for name in PLANTS if (own := simulate(name, 2_500, seed=11))}


def main(recipe: str, folder: str, seeds: str = "3") -> None:
    (tables, claims), ratios = CLAIMS[recipe], {}
    for name, (table, target) in cases(Path(folder)).items():
        by_seed = []
        for seed in range(int(seeds)):
            _, results = compare(table, load_recipe(recipe, target=target, seed=seed), tables)
            rmse = {(result.table, result.label): result.score.rmse for result in results}
            rmse.setdefault(("model", "lstm, unselected"), rmse.get(("model", "lstm")))  # it chose every input
            by_seed.append([rmse.get(better, np.nan) / rmse.get(other, np.nan) for better, other in claims.values()])
        ratios[name] = np.log(by_seed)
        print(name, np.exp(ratios[name].mean(axis=0)).round(2), file=sys.stderr, flush=True)
    real = np.array([own for name, own in ratios.items() if name not in PLANTS])
    simulated = np.array([ratios[name] for name in PLANTS])
    lines = [
        [
            claim,
            f"{np.exp(np.nanmean(real[..., i])):.2f}",
            " to ".join(f"{np.exp(end(np.nanmean(real[..., i], axis=0))):.2f}" for end in (min, max)),
            f"{(real[..., i].mean(axis=1) < 0).sum()} of {np.isfinite(real[:, 0, i]).sum()}",
            f"{np.exp(simulated[..., i].mean()):.2f}",
        ]
        for i, claim in enumerate(claims)
    ]
    print(format_table(["RMSE ratio", "Real cases", "Over seeds", "Under 1 in", "Simulated"], lines))


if __name__ == "__main__":
    main(*sys.argv[1:])

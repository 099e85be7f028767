"""The papers' tables on real cases and simulated plants, summed up as the ratios that the papers claim.

python benchmarks/paper_claims.py RECIPE CASES_FOLDER [SEEDS]

The folder holds NAME.csv files and a cases.json that gives each NAME's "target"; see docs/accuracy.md.
"""

import json
import sys
from pathlib import Path

import numpy as np

from softsense.arrays import Floats
from softsense.text.table import format_table
from softsense_train import Table, compare, load_recipe, read, simulate

MAX_CASE_ROWS = 3_800  # the most that any of the papers had; the newest are taken
PLANTS = ("scrubber", "boiler")
SIMULATED_ROWS = 2_500  # as many as the MA-RELM paper had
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
            f"LSTM / {rival}, {share} of the rows": (
                ("training-size", f"lstm, newest {share}"),
                ("training-size", f"{rival}, newest {share}"),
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


def load_cases(folder: Path) -> dict[str, tuple[Table, str]]:
    """Give the table and the target of each real case, and then of each simulated plant."""
    cases = {}
    newest = slice(-MAX_CASE_ROWS, None)
    for name, case in json.loads((folder / "cases.json").read_text(encoding="utf-8")).items():
        table = read(folder / f"{name}.csv")
        cases[name] = Table(table.times[newest], table.tags, table.values[newest]), case["target"]
    for name in PLANTS:
        plant = simulate(name, SIMULATED_ROWS, seed=11)
        cases[name] = plant.table, plant.target
    return cases


def claimed_ratios(recipe: str, table: Table, target: str, seed: int) -> list[float]:
    """Give the ratio of RMSE for each of the recipe's claims, or NaN where the comparison lacks one of its lines."""
    tables, claims = CLAIMS[recipe]
    _, results = compare(table, load_recipe(recipe, target=target, seed=seed), tables)
    rmse = {(result.table, result.label): result.score.rmse for result in results}
    # There is no separate line for all inputs if the LSTM chose every one of them.
    rmse.setdefault(("model", "lstm, unselected"), rmse.get(("model", "lstm")))
    return [rmse.get(better, np.nan) / rmse.get(other, np.nan) for better, other in claims.values()]


def summary_line(claim: str, real: Floats, simulated: Floats) -> list[str]:
    """Sum up one claim as geometric means, from the (cases, seeds) logarithms of its ratios."""
    by_seed = np.exp(np.nanmean(real, axis=0))
    return [
        claim,
        f"{np.exp(np.nanmean(real)):.2f}",
        f"{min(by_seed):.2f} to {max(by_seed):.2f}",
        f"{(real.mean(axis=1) < 0).sum()} of {np.isfinite(real[:, 0]).sum()}",
        f"{np.exp(simulated.mean()):.2f}",
    ]


def main(recipe: str, folder: str, seeds: str = "3") -> None:
    _, claims = CLAIMS[recipe]
    log_ratios = {}  # (seeds, claims) for each case
    for name, (table, target) in load_cases(Path(folder)).items():
        log_ratios[name] = np.log([claimed_ratios(recipe, table, target, seed) for seed in range(int(seeds))])
        print(name, np.exp(log_ratios[name].mean(axis=0)).round(2), file=sys.stderr, flush=True)
    real = np.array([log_ratios[name] for name in log_ratios if name not in PLANTS])
    simulated = np.array([log_ratios[name] for name in PLANTS])
    lines = [summary_line(claim, real[..., i], simulated[..., i]) for i, claim in enumerate(claims)]
    print(format_table(["RMSE ratio", "Real cases", "Over seeds", "Under 1 in", "Simulated"], lines))


if __name__ == "__main__":
    main(*sys.argv[1:])

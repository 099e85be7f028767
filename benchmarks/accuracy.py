"""The default model beside hand-built ones, in the four jobs that docs/accuracy.md describes.

    python benchmarks/accuracy.py [FOLDER [CASE...]]

Each learns from a case's first rows and is scored on the rest. It needs `lightgbm`.
"""

from dataclasses import replace

import accuracy_peers as peers
import numpy as np
from cases import cases
from scipy.stats import gmean

from softsense import Quality, Reference
from softsense.text.table import format_table
from softsense_train import Recipe, predict, train

LAB_EVERY = 8  # rows
LAB_LATE = 4
LAB_LEAD_IN = 200  # The lab results begin this many rows before the scored ones.
FEW_LABS = 150
MIN_ROWS_FOR_FEW = 4 * FEW_LABS  # A case with fewer targets has few already.
AHEAD_ROWS = 5
MIN_REGULAR_SHARE = 0.9  # of the steps between rows; a forecast needs a regular analyser
HEADS = ["RMSE", "MAE", "/ plain", "/ best", "good", "inside"]


class Case:
    def __init__(self, table, target, training_rows):
        self.table = table
        self.target = target
        self.training_rows = training_rows
        self.y = table.columns([target])[:, 0]
        self.x = peers.standardised(table.columns([tag for tag in table.tags if tag != target]), training_rows)
        self.labelled = np.flatnonzero(np.isfinite(self.y[:training_rows]))
        self.scored = np.isfinite(self.y) & (np.arange(len(self.y)) >= training_rows)
        steps = np.diff(table.times)
        is_regular = np.mean(steps == np.median(steps)) > MIN_REGULAR_SHARE
        self.is_analyser = is_regular and np.isfinite(self.y).mean() > 1 / LAB_EVERY

    def errors(self, values):
        """A row with no estimate counts as the training mean."""
        return (np.where(np.isnan(values), self.y[self.labelled].mean(), values) - self.y)[..., self.scored]

    def rmse(self, values):
        return np.sqrt(np.mean(self.errors(values) ** 2, axis=-1))

    def figures(self, estimates, peer_rmse, plain=peers.PLS, lead=0):
        """Where stamps are irregular, a sample's estimate is that of the row that holds it."""
        rows = peers.earlier(estimates.time.searchsorted(self.table.times), lead)
        inside = (estimates.low[rows] <= self.y) & (self.y <= estimates.high[rows])
        good = self.scored & (estimates.quality[rows] == Quality.GOOD)
        rmse = self.rmse(estimates.value[rows])
        mae = np.abs(self.errors(estimates.value[rows])).mean()
        inside_if_good = inside[good].mean() if good.any() else np.nan
        ratios = [rmse / peer_rmse[plain], rmse / peer_rmse.min()]
        return [float(figure) for figure in (rmse, mae, *ratios, good.sum() / self.scored.sum(), inside_if_good)]


def alone_and_corrected(case):
    bundle = train(case.table[: case.training_rows], Recipe(target=case.target)).bundle
    estimates = peers.peer_estimates(case.x, peers.lagged(case.x), case.y, case.labelled)
    yield "alone", case.figures(predict(bundle, case.table), case.rmse(estimates))

    sampled = range(max(case.training_rows - LAB_LEAD_IN, 0), len(case.y) - LAB_LATE)
    every = LAB_EVERY if np.isfinite(case.y).mean() > 1 / LAB_EVERY else 1  # A sparse target gives all its values.
    lab_rows = [row for row in sampled if not row % every and np.isfinite(case.y[row])]
    times = case.table.times.tolist()
    references = [Reference(times[row], case.y[row], times[row + LAB_LATE]) for row in lab_rows]
    by_gain = [case.rmse(peers.bias_updated(estimates, case.y, lab_rows, LAB_LATE, gain)) for gain in peers.GAINS]
    yield "corrected", case.figures(predict(bundle, case.table, references), np.min(by_gain, axis=0))


def few(case):
    lab_rows = case.labelled[np.linspace(0, len(case.labelled) - 1, FEW_LABS).astype(int)]
    history = case.table[: case.training_rows]
    values = history.values.copy()
    values[~np.isin(np.arange(len(values)), lab_rows), history.tags.index(case.target)] = np.nan
    bundle = train(replace(history, values=values), Recipe(target=case.target)).bundle
    estimates = peers.peer_estimates(case.x, peers.lagged(case.x), case.y, lab_rows)
    return case.figures(predict(bundle, case.table), case.rmse(estimates))


def ahead(case):
    recipe = Recipe(target=case.target, horizon_rows=AHEAD_ROWS, own_past=True)
    bundle = train(case.table[: case.training_rows], recipe).bundle
    forecasts = peers.peer_forecasts(case.x, case.y, case.labelled, AHEAD_ROWS)
    return case.figures(predict(bundle, case.table), case.rmse(forecasts), plain=peers.MEAN, lead=AHEAD_ROWS)


def main():
    lines = {"alone": [], "corrected": [], "few": [], "ahead": []}
    for name, *parts in cases():
        case = Case(*parts)
        jobs = dict(alone_and_corrected(case))
        if len(case.labelled) >= MIN_ROWS_FOR_FEW:
            jobs["few"] = few(case)
        if case.is_analyser:
            jobs["ahead"] = ahead(case)
        for job, figures in jobs.items():
            lines[job].append([name, *figures])
    for job, job_lines in lines.items():
        if job_lines:
            columns = np.array([line[1:] for line in job_lines])
            means = ["mean", None, None, *gmean(columns[:, 2:4]), *np.nanmean(columns[:, 4:], axis=0)]
            print(format_table([job, *HEADS], [*job_lines, means]), end="\n\n")


if __name__ == "__main__":
    main()

"""One `--ahead` model beside separately trained horizons, and its pre-alarm beside repeating the analyser.

    python benchmarks/forecast.py [FOLDER [CASE...]]

docs/forecast.md and docs/limits.md describe the two tables.
"""

import numpy as np
from cases import cases
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import gmean

from softsense import Upkeep
from softsense.sensor.estimates import Alarm
from softsense.sensor.limit.settings import LimitSettings
from softsense.sensor.upkeep import AnalyserSettings
from softsense.text.table import format_table
from softsense.times import MINUTE
from softsense_train import Recipe, predict, simulate, train
from softsense_train.replaying import at_times
from softsense_train.simulator import PLANTS

AHEAD_ROWS = 10
SCORED_LEADS = (1, 5, 10)
MIN_TRAINING_ROWS = 20 * AHEAD_ROWS
MIN_MEASURED_SHARE = 0.9  # of the rows; a forecast is scored against an analyser
LIMIT_QUANTILE = 0.9  # of the training rows
MIN_EXCEEDANCES = 3
SIMULATED_ROWS = 12_000


class Case:
    def __init__(self, table, target, training_rows):
        self.table = table
        self.target = target
        self.training_rows = training_rows
        self.period = int(np.median(np.diff(table.times)))
        self.y = table.columns([target])[:, 0]

    def trained(self, **recipe):
        return train(self.table[: self.training_rows], Recipe(target=self.target, **recipe)).bundle

    def measured(self, times):
        return at_times(self.table.times, self.y, times)

    def scores(self, estimates, lead_rows):
        """Give the RMSE and the interval's cover on the later rows."""
        measured = self.measured(estimates.time + lead_rows * self.period)
        scored = np.isfinite(measured + estimates.value) & (estimates.time >= self.table.times[self.training_rows])
        inside = (estimates.low <= measured) & (measured <= estimates.high)
        return np.sqrt(np.mean((estimates.value - measured)[scored] ** 2)), inside[scored].mean()


def beside_horizons(case, alone, live):
    """For each scored lead, give the RMSE over that of a model of that horizon, and the cover alone and corrected."""
    figures = []
    for rows in SCORED_LEADS:
        separate_rmse, _ = case.scores(predict(case.trained(horizon_rows=rows), case.table), rows)
        rmse, cover = case.scores(alone.at_lead(rows * case.period), rows)
        figures += [rmse / separate_rmse, cover, case.scores(live.at_lead(rows * case.period), rows)[1]]
    return figures


def beside_repeating(case, live, limit):
    """Score the chance that the analyser passes the limit within the forecast, and count the warnings."""
    y = case.measured(live.time)
    coming = sliding_window_view(np.append(y[1:], np.full(AHEAD_ROWS, np.nan)), AHEAD_ROWS).max(axis=1)
    is_new = live.time >= case.table.times[case.training_rows]

    # Repeating the analyser gives a chance too: how often the training rows rose by as much as is now left.
    rises = np.sort((coming - y)[~is_new & np.isfinite(coming - y)])
    repeated = 1 - rises.searchsorted(limit - y, side="right") / len(rises)
    chance = np.where(np.isnan(live.limit.chance), repeated, live.limit.chance)
    scored = is_new & np.isfinite(coming - y)
    brier, repeated_brier = (np.mean((guess - (coming > limit))[scored] ** 2) for guess in (chance, repeated))

    # An exceedance is a passing after a whole forecast's length under the limit.
    over = y > limit
    was_over = sliding_window_view(np.append(np.zeros(AHEAD_ROWS, bool), over[:-1]), AHEAD_ROWS).any(axis=1)
    starts = np.flatnonzero(over & ~was_over & is_new)
    warned = live.limit.state >= Alarm.PRE_ALARM
    before = [warned[start - AHEAD_ROWS : start] for start in starts]
    warning_rows = [AHEAD_ROWS - rows.argmax() for rows in before if rows.any()]
    edges = np.flatnonzero(np.diff(warned & is_new, prepend=False, append=False)).reshape(-1, 2)
    false = sum(not over[first : stop + AHEAD_ROWS].any() for first, stop in edges)
    minutes = np.median(warning_rows) * case.period / MINUTE if warning_rows else None
    return len(starts), [brier, repeated_brier, len(warning_rows), len(starts) - len(warning_rows), false, minutes]


def all_cases():
    for name, *parts in cases():
        yield name, Case(*parts)
    for name in PLANTS:
        plant = simulate(name, SIMULATED_ROWS, seed=21)
        yield name, Case(plant.table, plant.target, SIMULATED_ROWS // 2)


def main():
    leads = []
    alarms = []
    for name, case in all_cases():
        is_regular = np.mean(np.diff(case.table.times) == case.period) > MIN_MEASURED_SHARE
        if not is_regular or np.isfinite(case.y).mean() < MIN_MEASURED_SHARE or case.training_rows < MIN_TRAINING_ROWS:
            continue
        bundle = case.trained(ahead=AHEAD_ROWS * case.period)
        limit = float(np.nanquantile(case.y[: case.training_rows], LIMIT_QUANTILE))
        upkeep = Upkeep(analyser=AnalyserSettings(case.target), limit=LimitSettings(high=limit))
        live = predict(bundle, case.table, upkeep=upkeep)
        if name not in PLANTS:
            alone = predict(bundle, case.table, upkeep=Upkeep(leads=[rows * case.period for rows in SCORED_LEADS]))
            leads.append([name, *beside_horizons(case, alone, live)])
        exceedances, figures = beside_repeating(case, live, limit)
        if exceedances >= MIN_EXCEEDANCES:
            alarms.append([name, *figures])

    columns = np.array([line[1:] for line in leads])
    means = columns.mean(axis=0)
    means[::3] = gmean(columns[:, ::3])
    heads = [head for rows in SCORED_LEADS for head in (f"{rows} rows: / separate", "inside", "with analyser")]
    print(format_table(["Case", *heads], [*leads, ["mean", *means]]), end="\n\n")
    print(format_table(["Case", "Brier", "Repeating", "Caught", "Missed", "False", "Warning, min"], alarms))


if __name__ == "__main__":
    main()

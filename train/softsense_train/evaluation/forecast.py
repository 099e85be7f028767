"""How a forecast did on the test rows, at some of its leads."""

import numpy as np

from softsense.bundle import Bundle
from softsense.bundle.manifest import LeadScore
from softsense.sensor.upkeep import Upkeep
from softsense.times import Interval
from softsense_train.dataset.split import Split
from softsense_train.evaluation.holdout import Holdout
from softsense_train.historian.table import Table
from softsense_train.replaying import at_times, predict

SCORED_LEADS = 4  # evenly spread, which is enough to show how the error grows


def score_leads(bundle: Bundle, table: Table, split: Split) -> tuple[LeadScore, ...]:
    """Replay the tested model, and score its forecasts with no reference."""
    forecast = bundle.spec.forecast
    if forecast is None:
        return ()
    period = bundle.spec.grid.period
    lead_rows = np.unique(np.ceil(np.linspace(0, forecast.ahead // period, SCORED_LEADS + 1)[1:]))
    leads = tuple(Interval(int(rows) * period) for rows in lead_rows)
    estimates = predict(bundle, table, upkeep=Upkeep(leads=leads))[split.test_rows]
    dataset = split.dataset
    scores = []
    for lead in leads:
        measured = at_times(dataset.rows.time, dataset.target, estimates.time + lead)
        holdout = Holdout(estimates.at_lead(lead), measured, baselines={})
        scores.append(LeadScore(int(lead), holdout.scores()["model"].rmse, holdout.covered()))
    return tuple(scores)

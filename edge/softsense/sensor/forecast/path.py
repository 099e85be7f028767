"""The forecast as it is published: corrected, and with an interval for each lead."""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Floats
from softsense.sensor.correction.corrector import Correction
from softsense.sensor.estimates import Estimates, Forecast, Quality
from softsense.sensor.familiarity import MAX_WIDENING, UNFAMILIAR, unfamiliar_widening, unfamiliarity
from softsense.sensor.forecast.model import at_leads
from softsense.sensor.forecast.track_record import TrackRecord
from softsense.sensor.row_pipeline import ESTIMATE
from softsense.sensor.spec import Spec


class PathBuilder:
    """Makes the forecast that goes with some estimates."""

    def __init__(self, spec: Spec, leads: Sequence[int], track_record: TrackRecord | None) -> None:
        assert spec.forecast
        self._spec = spec
        self._track_record = track_record
        self._leads = np.array(leads, np.int64)
        learned_spreads = np.array([[entry.spread] for entry in spec.forecast.leads])
        self._spreads = at_leads(spec.forecast, learned_spreads, leads)[:, 0]
        self._minimum = -np.inf if spec.output.minimum is None else spec.output.minimum

    def __call__(self, estimates: Estimates, outputs: Floats, correction: Correction) -> Forecast:
        """`outputs` is the model's (rows, 1 + leads, outputs), for now and then for each lead."""
        assert correction.ahead is not None
        change, corrected_half_interval = correction.ahead.transpose(1, 0, 2)
        raw = np.where(np.isnan(estimates.value[:, None]), np.nan, outputs[:, 1:, ESTIMATE])
        value = np.maximum(raw + change, self._minimum)

        # Whatever has widened the interval for now widens it at each lead. Inputs on their way may add to that.
        novelty = unfamiliarity(self._spec, outputs) / correction.vouched[:, [UNFAMILIAR]]
        widening = unfamiliar_widening(np.maximum(novelty, 1))
        growth = np.maximum(widening[:, 1:] / widening[:, :1], 1)
        growth *= corrected_half_interval / np.maximum(correction.half_interval[:, None], 1e-300)
        half_interval_now = (estimates.high - estimates.value)[:, None]
        half_interval = np.hypot(half_interval_now * growth, self._spreads)
        if self._track_record:
            assert correction.readings is not None
            factors = self._track_record.factors(estimates.time, value, half_interval, correction.readings)
            # A good record must not take back what a fault or a dispute has just added.
            least = np.where(estimates.quality[:, None] == Quality.GOOD, 0, half_interval_now)
            half_interval = np.maximum(half_interval * factors, least)
        return Forecast(
            leads=self._leads,
            value=value,
            low=np.maximum(value - half_interval, self._minimum),
            high=value + half_interval,
            raw=np.maximum(raw, self._minimum),
            is_unfamiliar=novelty[:, 1:] > MAX_WIDENING,
        )

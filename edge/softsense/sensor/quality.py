"""`good` is earned. It says that the truth is very likely inside an interval about as narrow as the report promised.

So an estimate is `good` only if all of these hold, and each one that does not gives a reason:

1. The model has shown skill, alone or with the references that are coming in.
2. No input has a flaw that matters.
3. The inputs are like those that were fitted, or references have agreed with the estimate on inputs as new as these.
4. No reference speaks against it, and none is overdue.
"""

import math
from collections.abc import Sequence

import numpy as np

from softsense.arrays import Flags, Floats
from softsense.sensor import reasons
from softsense.sensor.correction.corrector import Correction
from softsense.sensor.estimates import Estimates, Quality
from softsense.sensor.familiarity import (
    DISAGREEMENT,
    MAX_WIDENING,
    SLOW_DRIFT,
    UNFAMILIAR,
    drift_widening,
    unfamiliar_widening,
)
from softsense.sensor.row_pipeline import ESTIMATE, RawEstimates
from softsense.sensor.spec import Z_95, Spec
from softsense.sensor.validation.harmless import HARMLESS_SHARE

# The filter's interval is rightly wider than the model's after a long wait for a reference, since it allows for a
# bias that the model's does not. Beyond this many times the model's, the references show errors that training did not.
MAX_CORRECTED_WIDENING = 2.5


def _trained_half_interval(spec: Spec) -> float:
    """The filter works with the errors' variance. A few large errors raise that, but not their 95th percentile."""
    variance = spec.drift.lasting.variance if spec.drift else 0.0
    return max(spec.output.interval, Z_95 * math.sqrt(variance))


class Judge:
    """Gives each estimate its interval, quality and reasons. It keeps no state."""

    def __init__(self, spec: Spec, flag_tags: Sequence[str]) -> None:
        self._flag_tags = flag_tags
        self._minimum = -math.inf if spec.output.minimum is None else spec.output.minimum
        self._widest = MAX_CORRECTED_WIDENING * _trained_half_interval(spec) or math.inf
        self._harmless = HARMLESS_SHARE * spec.output.interval
        self._has_skill_alone = spec.verdict != "no_skill"
        self._has_skill_with_references = spec.verdict_with_references not in (None, "no_skill")

    def estimates(self, raw: RawEstimates, novelty: Floats, correction: Correction) -> Estimates:
        """`novelty` is (rows, 3), as `familiarity` gives it."""
        raw_value = raw.outputs[:, ESTIMATE]
        has_no_value = ~np.isfinite(raw_value)
        input_flags = raw.flags
        sensor_flags = correction.flags
        self._require_skill(correction, sensor_flags)
        self._require_accepted_steps(raw, correction, input_flags)
        widening = self._require_familiar(novelty, correction.vouched, input_flags, sensor_flags)
        extra_interval = self._require_agreeing_tags(novelty, correction.vouched, input_flags)
        sensor_flags[correction.half_interval > self._widest] |= reasons.WIDE_INTERVAL

        quality = np.zeros(len(raw_value), np.uint8)
        if np.count_nonzero(sensor_flags) or np.count_nonzero(input_flags) or np.count_nonzero(has_no_value):
            worst_input_flags = np.bitwise_or.reduce(input_flags, axis=1)
            sensor_flags[raw.stopped] |= reasons.NOT_RUNNING
            sensor_flags[has_no_value & (worst_input_flags < reasons.FAILED)] |= reasons.MODEL_FAILED
            quality[(worst_input_flags | sensor_flags) > 0] = Quality.UNCERTAIN
            quality[has_no_value] = Quality.BAD
            raw_value = np.where(has_no_value, np.nan, raw_value)

        value = np.maximum(raw_value + correction.change, self._minimum)
        half_interval = np.hypot(correction.half_interval * widening, extra_interval) + correction.disputed
        return Estimates(
            time=raw.time,
            value=value,
            low=np.maximum(value - half_interval, self._minimum),
            high=value + half_interval,
            raw=np.maximum(raw_value, self._minimum),
            quality=quality,
            reasons=reasons.spell_reasons(input_flags, sensor_flags, self._flag_tags),
        )

    def _require_skill(self, correction: Correction, sensor_flags: Flags) -> None:
        if self._has_skill_alone:
            return
        if self._has_skill_with_references:
            sensor_flags[~correction.is_corrected] |= reasons.NO_SKILL
        else:
            sensor_flags |= reasons.NO_SKILL

    def _require_accepted_steps(self, raw: RawEstimates, correction: Correction, input_flags: Flags) -> None:
        for doubt in raw.steps:
            rows = raw.time.searchsorted(doubt.times)
            agreed_at = correction.agreed_at[rows]
            in_doubt = (doubt.agreed_from <= agreed_at) & (agreed_at < doubt.agreed_before)
            input_flags[rows[in_doubt], doubt.column] |= reasons.STEP

    def _require_familiar(self, novelty: Floats, vouched: Floats, input_flags: Flags, sensor_flags: Flags) -> Floats:
        """Give the factor by which each interval must grow, and flag the rows in which that is too much."""
        unfamiliarity = np.maximum(novelty[:, UNFAMILIAR] / vouched[:, UNFAMILIAR], 1)
        widening = unfamiliarity
        is_unfamiliar = unfamiliarity > MAX_WIDENING
        if np.count_nonzero(is_unfamiliar):
            sensor_flags[is_unfamiliar] |= reasons.UNFAMILIAR
            widening = unfamiliar_widening(unfamiliarity)
        if not np.count_nonzero(novelty[:, SLOW_DRIFT]):
            return widening
        drift = np.maximum(novelty[:, SLOW_DRIFT] - vouched[:, SLOW_DRIFT], 0)
        input_flags[drift <= 1] &= ~np.uint16(reasons.DRIFTING)
        return np.maximum(widening, drift_widening(drift))

    def _require_agreeing_tags(self, novelty: Floats, vouched: Floats, input_flags: Flags) -> Floats:
        """Give what doubtful tags add to each interval. References may have shown that unusual ones do no harm."""
        extra_interval = novelty[:, DISAGREEMENT]
        if not np.count_nonzero(vouched[:, DISAGREEMENT]):
            return extra_interval
        beyond = np.maximum(extra_interval - vouched[:, DISAGREEMENT], 0)
        is_substituted = (input_flags & reasons.SUBSTITUTED).any(axis=1)
        is_excused = (vouched[:, DISAGREEMENT] > 0) & (beyond <= self._harmless) & ~is_substituted
        input_flags[is_excused] &= ~np.uint16(reasons.UNUSUAL)
        return np.where(is_excused, beyond, extra_interval)

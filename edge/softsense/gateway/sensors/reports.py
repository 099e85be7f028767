"""Turns one row of a sensor's forecast, limit and advice into the records that the sinks publish."""

import math

from softsense.sensor.estimates import ADVICE_WORDS, ALARM_WORDS, LIMIT_FIGURES, AdviceState, Alarm, Estimates
from softsense.sinks import AdviceReport, ForecastPoint, LimitReport, Offer
from softsense.times import SECOND, format_stamp


def reports_of(offer: Offer, estimates: Estimates, row: int, quality: str, stamp: int) -> dict[str, object]:
    """Give the payload's fields for all that is on offer, also if the sensor has crashed and given none of it.

    `quality` is the published one, after the gateway's own doubts. `stamp` is the time that the estimate is for.
    """
    reports: dict[str, object] = {}
    if offer.leads:
        reports["forecast"] = _forecast(offer.leads, estimates, row, quality, stamp)
    if offer.limit:
        reports["limit"] = _limit(offer, estimates, row)
    if offer.dose_tag:
        reports["advice"] = _advice(offer, estimates, row, quality)
    return reports


def _forecast(
    leads: tuple[int, ...], estimates: Estimates, row: int, quality: str, stamp: int
) -> tuple[ForecastPoint, ...]:
    forecast = None if quality == "bad" else estimates.forecast
    points = []
    for column, lead in enumerate(leads):
        value = low = high = None
        lead_quality = "bad"
        if forecast and math.isfinite(forecast.high.item(row, column)):
            value = forecast.value.item(row, column)
            low = forecast.low.item(row, column)
            high = forecast.high.item(row, column)
            lead_quality = "uncertain" if forecast.is_unfamiliar.item(row, column) else quality
        points.append(
            ForecastPoint(
                lead_s=lead / SECOND,
                for_time=format_stamp(stamp + lead),
                value=value,
                low=low,
                high=high,
                quality=lead_quality,
            )
        )
    return tuple(points)


def _limit(offer: Offer, estimates: Estimates, row: int) -> LimitReport:
    assert offer.limit
    status = estimates.limit
    alarm = status.state.item(row) if status else Alarm.UNKNOWN
    figures = {name: _number(getattr(status, name).item(row)) for name in LIMIT_FIGURES} if status else {}
    return LimitReport(alarm=ALARM_WORDS[alarm], high=offer.limit.high, low=offer.limit.low, **figures)


def _advice(offer: Offer, estimates: Estimates, row: int, quality: str) -> AdviceReport:
    assert offer.dose_tag
    advice = estimates.advice
    dose = _number(advice.dose.item(row)) if advice and quality == "good" else None
    state = advice.state.item(row) if advice and dose is not None else AdviceState.WITHHELD
    present = _number(advice.present.item(row)) if advice else None
    return AdviceReport(
        state=ADVICE_WORDS[state], input=offer.dose_tag, dose=dose, present=present, unit=offer.dose_unit
    )


def _number(figure: float) -> float | None:
    return figure if math.isfinite(figure) else None

"""Which variables a sensor has, and the value and status of each. No variable's name holds a dot or a slash."""

from datetime import datetime
from typing import Any, NamedTuple

from asyncua import ua

from softsense.sensor.estimates import ALARM_WORDS, LIMIT_FIGURES
from softsense.sensor.spec import Spec
from softsense.sinks import ForecastPoint, Offer, Payload
from softsense.times import format_duration

_CODES = ua.StatusCodes
STATUS_OF_QUALITY = {"good": _CODES.Good, "uncertain": _CODES.Uncertain, "bad": _CODES.Bad}
NOT_YET = _CODES.BadWaitingForInitialData
EXPIRED = _CODES.BadNoCommunication
NO_FIGURE = _CODES.BadNoData
INTERVAL_ENDS = ("low", "high")
FIGURES_WITH_UNIT = ("average", "projection", "allowance")


class Variable(NamedTuple):
    type: str = "Double"  # the name of a built-in type of OPC UA
    unit: str = ""
    span: tuple[float, float] | None = None
    is_array: bool = False


class Reading(NamedTuple):
    value: Any
    status: int = _CODES.Good


def variables_of(spec: Spec, offer: Offer) -> dict[str, Variable]:
    estimate = Variable(unit=spec.output.unit, span=_span(spec, offer))
    figure = Variable(unit=spec.output.unit)
    variables = {
        "value": estimate,
        **dict.fromkeys(INTERVAL_ENDS, figure),
        "quality": Variable("String"),
        "reasons": Variable("String", is_array=True),
        "valid_until": Variable("DateTime"),
        "model": Variable("String"),
    }
    if spec.horizon:
        variables["for_time"] = Variable("DateTime")
    for lead in offer.leads:
        variables[_forecast_name(lead)] = estimate
        variables |= {f"{_forecast_name(lead)}_{end}": figure for end in INTERVAL_ENDS}
    if offer.limit:
        variables |= {"alarm": Variable("String"), "alarm_code": Variable("Int16"), "limit": figure}
        variables |= {name: figure if name in FIGURES_WITH_UNIT else Variable() for name in LIMIT_FIGURES}
    if offer.dose_tag:
        variables |= {"advice": Variable("String"), "advice_input": Variable("String")}
        variables |= dict.fromkeys(("advised_dose", "present_dose"), Variable(unit=offer.dose_unit))
    return variables


def readings_without_estimate() -> dict[str, Reading]:
    """Give the states that are known while there is no valid estimate. Every other variable is then Bad."""
    return {"quality": Reading("bad"), "advice": Reading("withheld"), **_alarm("unknown")}


def readings_of(payload: Payload, offer: Offer) -> dict[str, Reading]:
    readings = readings_without_estimate() | _with_interval(payload, "value", "")
    readings["quality"] = Reading(payload.quality)
    readings["reasons"] = Reading(list(payload.reasons))
    readings["valid_until"] = Reading(datetime.fromisoformat(payload.valid_until))
    readings["for_time"] = Reading(datetime.fromisoformat(payload.for_time or payload.time))
    readings["model"] = Reading(payload.model)
    for lead in offer.leads:
        if point := payload.forecast_at(lead):
            readings |= _with_interval(point, _forecast_name(lead), f"{_forecast_name(lead)}_")
    if limit := payload.limit:
        readings |= _alarm(limit.alarm)
        readings["limit"] = _figure(limit.low if limit.high is None else limit.high)
        # An average outlasts a bad estimate, but is then no longer complete.
        quality = "good" if payload.quality == "good" else "uncertain"
        readings |= {name: _figure(getattr(limit, name), quality) for name in LIMIT_FIGURES}
    if advice := payload.advice:
        readings["advice"] = Reading(advice.state)
        readings["advice_input"] = Reading(advice.input)
        readings["advised_dose"] = _figure(advice.dose)
        readings["present_dose"] = _figure(advice.present)
    return readings


def _with_interval(estimate: Payload | ForecastPoint, name: str, prefix: str) -> dict[str, Reading]:
    status = STATUS_OF_QUALITY[estimate.quality]
    ends = {prefix + end: Reading(getattr(estimate, end), status) for end in INTERVAL_ENDS}
    return {name: Reading(estimate.value, status), **ends}


def _figure(number: float | None, quality: str = "good") -> Reading:
    return Reading(None, NO_FIGURE) if number is None else Reading(float(number), STATUS_OF_QUALITY[quality])


def _alarm(word: str) -> dict[str, Reading]:
    return {"alarm": Reading(word), "alarm_code": Reading(ALARM_WORDS.index(word))}


def _forecast_name(lead: int) -> str:
    return f"forecast_{format_duration(lead)}"


def _span(spec: Spec, offer: Offer) -> tuple[float, float] | None:
    """Give the range of the target in training, widened to show the limit. An old model file has no range."""
    if spec.output.low is None or spec.output.high is None:
        return None
    ends = [spec.output.low, spec.output.high]
    if offer.limit:
        ends += [end for end in (offer.limit.low, offer.limit.high) if end is not None]
    return min(ends), max(ends)

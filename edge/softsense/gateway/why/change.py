"""Splits the change between two published estimates into what each input did, and what the correction did."""

from typing import Literal

import numpy as np
from msgspec import Struct

from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import wall_ms
from softsense.gateway.config.load import Config
from softsense.gateway.reload.runtime import model_in_use
from softsense.gateway.sensors.messages import validity
from softsense.gateway.why.replay import Replay
from softsense.sinks import Payload
from softsense.sinks.recorder.sink import Settings
from softsense.text.reasons import PlainReason, in_plain_words
from softsense.times import format_stamp, parse_stamp

ROUNDING = 1e-6  # of the model's half interval; a rest that is smaller comes only from the order of the sums


class Part(Struct, frozen=True, kw_only=True):
    """`model` is a swap of the model. `rest` is what the recorded tags do not account for."""

    kind: Literal["input", "correction", "model", "rest"]
    tag: str | None = None  # of an input
    change: float


class Explanation(Struct, frozen=True, kw_only=True):
    """The `parts` add up to `change`. If either estimate is bad, there is no change and there are no parts."""

    sensor: str
    before: Payload
    now: Payload
    is_current: bool  # whether `now` is still valid
    change: float | None
    parts: list[Part]  # the inputs first, from the largest change down
    reasons_before: list[PlainReason]
    reasons_now: list[PlainReason]


def explain_change(config: Config, sensor: str, since: int) -> Explanation:
    """Say what has moved a sensor's estimate since a stamp, or raise `InputError` if the recording cannot tell.

    If the gateway did not run at that time, the change is from its first estimate after it.

    This reads files and runs the model, so the scan loop must not call it. Have the recorder flush first.
    """
    config.sensor(sensor)  # This refuses an unknown name.
    recorder = config.sinks.get("recorder")
    if not isinstance(recorder, Settings):
        raise InputError(f"{config.path} keeps no past to compare with; add [recorder] to it, and reload.")
    if since > wall_ms():
        raise InputError(f"{format_stamp(since)} lies in the future; give an earlier time.")
    replay = Replay(config, recorder, sensor)
    now = replay.newest_estimate()
    if now is None:
        raise InputError(f"no estimate of {sensor} has been recorded yet; let the gateway run.")
    bundle = model_in_use(config, sensor)
    if bundle is None or bundle.id != now.model:
        raise InputError(f"the newest estimate is from model {now.model}, which has been replaced; try again soon.")

    before = replay.estimate_at(since, validity(bundle.spec.grid.period, config.gateway.scan))
    before = before or replay.first_estimate_between(since, parse_stamp(now.time))
    if before is None:
        raise InputError(
            f"the recording has no estimate of {sensor} since {format_stamp(since)}. Its newest is for {now.time}."
        )
    if before.unit != now.unit:
        raise InputError(f"the unit of {sensor} has changed since {before.time}; give a later time.")
    now = max(now, before, key=lambda payload: payload.time)
    change = None if now.value is None or before.value is None else now.value - before.value
    return Explanation(
        sensor=sensor,
        before=before,
        now=now,
        is_current=wall_ms() < parse_stamp(now.valid_until) + replay.lateness(bundle),
        change=change,
        parts=[] if change is None else _parts(replay, bundle, before, now, change),
        reasons_before=list(map(in_plain_words, before.reasons)),
        reasons_now=list(map(in_plain_words, now.reasons)),
    )


def _parts(replay: Replay, bundle: Bundle, before: Payload, now: Payload, change: float) -> list[Part]:
    """The model that runs now judges the inputs at both times. How an earlier model differed is a part by itself."""
    assert before.raw is not None
    assert now.raw is not None
    parts = []
    first = replay.explained(bundle, parse_stamp(before.time))
    last = replay.explained(bundle, parse_stamp(now.time))
    assert first.effects is not None
    assert last.effects is not None
    moves = last.effects[-1] - first.effects[-1]
    if np.isfinite(moves).all():  # The recording may lack a tag of this model, and then all of this is the rest.
        parts += [Part(kind="input", tag=last.inputs[i], change=moves.item(i)) for i in np.argsort(-np.abs(moves))]
        if before.model != now.model:
            parts.append(Part(kind="model", change=first.raw.item(-1) - before.raw))
    parts.append(Part(kind="correction", change=change - (now.raw - before.raw)))
    rest = change - sum(part.change for part in parts)
    if abs(rest) > ROUNDING * bundle.spec.output.interval:
        parts.append(Part(kind="rest", change=rest))
    return parts

"""The health of a gateway and of its parts, as the sinks and `softsense status` get it.

These records are published as they are, so the names and the order of their fields are part of the manual
(docs/mqtt.md). Where a record says `omit_defaults`, a field that has its default is left out of the JSON.
"""

from msgspec import UNSET, Struct, UnsetType


class SourceHealth(Struct, frozen=True, kw_only=True):
    ok: bool
    problems: dict[str, list[str]]  # For each cause, these are the tags that it left without a value.


class SinkHealth(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A sink fills in only the fields that apply to it."""

    connected: bool | None = None
    backlog: int | None = None  # estimates in the spool
    dropped: int | None = None
    problem: str | None = None

    @property
    def failure(self) -> str | None:
        """Say why the sink needs a look, or give None. It may be connected and yet have a problem, or the reverse."""
        return self.problem or ("it is not connected" if self.connected is False else None)


class SensorHealth(Struct, frozen=True, kw_only=True):
    """The part of a sensor's status that is worth announcing whenever it changes."""

    model: str
    quality: str
    reasons: tuple[str, ...]
    unwatched: list[str]  # The model could guard these tags, but the config does not read them.
    lab_results: int
    alarm: str | UnsetType = UNSET  # only for a sensor that has a limit


class LastReference(Struct, frozen=True, kw_only=True):
    time: str
    value: float


class ShadowStatus(SensorHealth, frozen=True, kw_only=True):
    """A shadow's health, and its scores beside the live model. The scores are in the unit of the estimate."""

    value: float | None
    rms_difference: float | None  # between its estimates and the live model's
    references: int  # on which both models have been scored
    rmse: float | None
    live_rmse: float | None


class SensorStatus(SensorHealth, frozen=True, kw_only=True, omit_defaults=True):
    """A sensor's health, with the figures that may change at every estimate."""

    problem: str | None = None  # why its model file, or its shadow's, is refused, or the state file cannot be written
    standing_steps: tuple[str, ...] = ()  # the tags whose step waits for a reference or for `softsense accept`
    bias: float
    last_reference: LastReference | None
    model_age_days: int | None  # since the end of the training data
    self_test: str  # when it last passed
    shadow: ShadowStatus | None = None


class GatewayHealth(Struct, frozen=True, kw_only=True):
    time: str
    overruns: int  # scans that were missed
    clock_steps: int  # times that the wall clock was set
    sources: dict[str, SourceHealth]
    sensors: dict[str, SensorStatus]
    sinks: dict[str, SinkHealth]

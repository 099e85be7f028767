"""What a trained sensor is, apart from its weights. Every duration is in milliseconds."""

from typing import Annotated, Literal

from msgspec import Meta

from softsense.errors import InputError
from softsense.sensor.expression import condition_tags
from softsense.settings.record import Record
from softsense.tag_names import mode_word
from softsense.times import MAX_DURATION, format_duration

Z_95 = 1.96  # standard errors in half of a 95% interval

# These are far beyond any plant's dead time, yet small enough that no model file can exhaust a gateway's memory.
MAX_ROWS_BACK = 10_000
MAX_WINDOW_ROWS = 200_000
MAX_INPUTS = 1_000

Span = Annotated[int, Meta(ge=0, le=MAX_DURATION)]
Period = Annotated[int, Meta(ge=1, le=MAX_DURATION)]
RowKind = Literal["mean", "snapshot"]
Verdict = Literal["usable", "weak", "no_skill"]
# Over each of `flicker.QUIET_ROWS`, a healthy signal always moves by more than this. It is empty where not known.
QuietRanges = tuple[float, ...]
Settings = dict[str, int | float | str | bool]


class Grid(Record, frozen=True):
    """Rows end at `phase + k * period` and reduce the samples of the period before."""

    period: Period
    phase: Span = 0
    rows: RowKind = "mean"


class Input(Record, frozen=True):
    """A tag that the sensor reads, with what training learned of it. With an `expression`, it is derived from others.

    Two kinds of input have no features, and need not be wired. A `guard` never moved in training: once it leaves
    `low` to `high`, the plant is in a state that the model has never seen. A `spare` moves with another input, so it
    can check that one and stand in for it.
    """

    tag: str
    low: float  # the trained range
    high: float
    delay: Span = 0  # its dead time
    unit: str = ""
    expression: str | None = None
    limits: tuple[float, float] | None = None  # outside these a value is no measurement; by default, far out of range
    sure: float = 0.0  # from 0 to 1, how clearly the data showed the dead time
    follows: Span = 0  # how long it trails the target, if it does
    guard: bool = False
    spare: bool = False
    spike: float | None = None  # a longer step from one row to the next is a spike
    frozen_after: Span = 0  # this long at one value is frozen; 0 for a tag that may rest, such as a setpoint
    rests_at: tuple[float, ...] = ()  # values at which it may stay even so, such as a closed valve's
    gain: float = 0.0  # how far a lasting change of one unit moves the estimate
    resolution: float = 0.0  # about the smallest step that it made
    longest_steps: tuple[float, float] | None = None  # over one row and over two: it has never made a longer one
    quiet_ranges: QuietRanges = ()
    usual_gap: Span = 0  # training often had no value of it for this long


class Relation(Record, frozen=True):
    """How a measured tag moves with the others, for the cross-check."""

    tag: str
    mean: float
    spread: Annotated[float, Meta(gt=0)]  # its standard deviation
    correlations: tuple[float, ...]  # with the tag of each of the spec's relations, in their order
    # How much larger the error of reconstructing it was on later rows than on the rows fitted. It is None if a
    # reconstruction is not clearly better than holding the last value.
    inflation: float | None = 1.0
    limit: float | None = None  # in standard errors: any further from what the others say, it is unusual
    drift_limit: Annotated[float, Meta(gt=0)] | None = None  # likewise for its smoothed score


class Wander(Record, frozen=True):
    """A part of the model's error that changes at random, and forgets its past over `memory`.

    This is a first-order Gauss-Markov process, with `memory` as its time constant. The error model's `lasting` part
    is the exception: it never forgets, and `memory` is the time in which it gains its variance anew.
    """

    variance: Annotated[float, Meta(ge=0)]
    memory: Period


class ErrorModel(Record, frozen=True):
    """The error model: how the model's error behaved on rows that it had not seen.

    It sets the Kalman filter in `correction.kalman`. Variances are in the target's units, squared.
    """

    noise: Annotated[float, Meta(gt=0)]  # the variance that is new in each row
    lasting: Wander  # a random walk, which gains its variance anew in each `memory`
    passing: tuple[Wander, ...] = ()
    weights_memory: Period = MAX_DURATION  # of the changes that references make to the output weights


class Feature(Record, frozen=True, array_like=True):
    """The mean of a tag over a window `width` long that ended `delay` ago."""

    tag: str
    delay: Span
    width: Period


class Member(Record, frozen=True):
    """One model of the ensemble. The raw estimate is the weighted sum of the members' own."""

    family: str
    weight: float
    features: Annotated[tuple[Feature, ...], Meta(min_length=1)]
    settings: Settings


class Output(Record, frozen=True):
    """The estimated tag. `interval` is half the width of the 95% interval."""

    tag: str
    interval: Annotated[float, Meta(ge=0)]
    unit: str = ""
    minimum: float | None = None
    spread: float = 0.0  # the standard deviation in training
    low: float | None = None  # the range of the targets that were fitted
    high: float | None = None
    quiet_ranges: QuietRanges = ()
    expression: str | None = None  # where it is computed from measured tags


class Mode(Record, frozen=True):
    """A tag whose code says which operating mode the plant is in. `modes.ModeDecoder` reads it."""

    tag: str
    words: Annotated[tuple[str, ...], Meta(min_length=1)]  # the modes that the model has learned


class Familiarity(Record, frozen=True):
    """How far from the fitted rows a healthy plant usually gets, by each measure in `familiarity`."""

    leverage: Annotated[float, Meta(gt=0)]
    member_spread: Annotated[float, Meta(ge=0)]  # in the target's units


class Lead(Record, frozen=True):
    """What training learned of one lead. The trend is `intercept` plus `weights` times `Forecasting.features`."""

    lead: Period
    spread: Annotated[float, Meta(ge=0)]  # half the 95% interval of what the inputs' next moves do to the estimate
    intercept: float
    weights: tuple[float, ...]


class Forecasting(Record, frozen=True):
    """What a model needs to forecast, as `softsense.sensor.forecast` describes. Other leads lie between these."""

    features: tuple[Feature, ...]  # each input's recent past
    leads: Annotated[tuple[Lead, ...], Meta(min_length=1)]  # shortest first

    @property
    def ahead(self) -> int:
        return self.leads[-1].lead


class DoseGain(Record, frozen=True):
    """What the history showed of a manipulated input's effect. A closed loop can hide it."""

    tag: str
    gain: float  # how far a lasting change of one unit moves the target
    error: Annotated[float, Meta(ge=0)]  # the gain's standard error
    moves: Annotated[int, Meta(ge=0)]  # of the dose, that neither the target's past nor the other inputs explain
    refusal: str = ""  # if the gain is not shown: whole sentences that say why, and what would show it


class Spec(Record, frozen=True):
    """All that a sensor needs besides its members' weights. A model file's manifest holds it as `sensor`."""

    grid: Grid
    inputs: Annotated[tuple[Input, ...], Meta(min_length=1, max_length=MAX_INPUTS)]
    members: Annotated[tuple[Member, ...], Meta(min_length=1)]
    output: Output
    hold: Span  # how long a failed input keeps its last value before the estimate goes bad
    horizon: Span = 0  # how far ahead it forecasts
    verdict: Verdict = "usable"
    running_when: str | None = None
    relations: tuple[Relation, ...] = ()
    drift: ErrorModel | None = None
    familiarity: Familiarity | None = None
    verdict_with_references: Verdict | None = None  # against holding the last reference; `verdict` is without any
    history: tuple[int, int] | None = None  # the first and last stamp of the data that it learned from
    modes: tuple[Mode, ...] = ()  # Each is also a guard, which is 1 in any other mode.
    forecast: Forecasting | None = None
    doses: tuple[DoseGain, ...] = ()  # one for each manipulated input

    def __post_init__(self) -> None:
        period = self.grid.period
        known = {entry.tag for entry in self.inputs}
        if len(known) < len(self.inputs):
            raise InputError("an input is listed twice")
        for feature in self._windows:
            if feature.tag not in known or feature.delay % period or feature.width % period:
                raise InputError(f"a window of {feature.tag!r} is not on an input's {format_duration(period)} rows")
        for relation in self.relations:
            if relation.tag not in self.tags or len(relation.correlations) != len(self.relations):
                raise InputError("the relations are not between its measured inputs")
        window_rows = sum(feature.width for feature in self._windows) // period
        if max(self.look_back, self.hold) > MAX_ROWS_BACK * period or window_rows > MAX_WINDOW_ROWS:
            raise InputError(f"windows may reach back {MAX_ROWS_BACK:,} rows and hold {MAX_WINDOW_ROWS:,} in all")

    @property
    def has_skill(self) -> bool:
        """Whether it can read good at all, alone or with references."""
        return self.verdict != "no_skill" or self.verdict_with_references not in (None, "no_skill")

    @property
    def features(self) -> tuple[Feature, ...]:
        """Every feature that some member uses, once."""
        return tuple(dict.fromkeys(feature for member in self.members for feature in member.features))

    @property
    def tags(self) -> tuple[str, ...]:
        """The measured inputs, guards and spares."""
        return tuple(entry.tag for entry in self.inputs if entry.expression is None)

    @property
    def needed(self) -> list[str]:
        """The tags that must be wired."""
        measured = [entry.tag for entry in self.used if entry.expression is None]
        return list(dict.fromkeys(map(self.wired_as, [*measured, *condition_tags(self.running_when)])))

    @property
    def quantities(self) -> list[Input]:
        """The inputs, guards and spares that are read as they are: those that are neither derived nor of a mode."""
        modes = {mode.tag for mode in self.modes}
        return [entry for entry in self.inputs if entry.expression is None and self.wired_as(entry.tag) not in modes]

    def hidden_gain(self, tag: str) -> str:
        """Say why the history does not show a manipulated input's gain, and what would. Else give an empty text."""
        return next((dose.refusal for dose in self.doses if dose.tag == tag), "")

    def wired_as(self, tag: str) -> str:
        """Give the tag that must be read to know this one: `Grade` for the mode `Grade=HD`, and else itself."""
        return next((mode.tag for mode in self.modes if mode_word(tag, mode.tag) is not None), tag)

    @property
    def guards(self) -> tuple[str, ...]:
        return tuple(entry.tag for entry in self.inputs if entry.guard)

    @property
    def spares(self) -> tuple[str, ...]:
        return tuple(entry.tag for entry in self.inputs if entry.spare)

    @property
    def used(self) -> tuple[Input, ...]:
        """The inputs that an estimate is made from: the selected ones, and those that they are derived from."""
        return tuple(entry for entry in self.inputs if not (entry.guard or entry.spare))

    @property
    def selected(self) -> list[Input]:
        """The inputs that have features."""
        used = {feature.tag for feature in self.features}
        return [entry for entry in self.inputs if entry.tag in used]

    @property
    def look_back(self) -> int:
        """How far back the oldest window reaches."""
        return max(feature.delay + feature.width for feature in self._windows)

    @property
    def _windows(self) -> tuple[Feature, ...]:
        return (*self.features, *self.forecast.features) if self.forecast else self.features

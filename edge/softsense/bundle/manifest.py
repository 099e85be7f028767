"""`manifest.json`: what a .model file says about itself."""

from msgspec import Struct, field

from softsense.sensor.spec import Spec
from softsense.settings.record import Record

FORMAT_VERSION = 2  # Format 1 lacks some fields of the spec, and is read with their defaults.


class Score(Record, frozen=True):
    """Errors in the target's units. A figure that the rows leave undefined is None."""

    rmse: float | None
    mae: float | None
    bias: float | None
    r2: float | None  # the true one, which bias lowers
    r: float | None  # correlation, which is blind to bias and gain
    mape: float | None  # per cent, over the rows where the target is not zero


class Exceedances(Record, frozen=True):
    """The test rows, against an emission limit."""

    limit: float
    caught: int
    missed: int
    false_alarms: int
    highest_tested: float | None


class WithReferences(Record, frozen=True):
    """The scores on the test rows while references correct the sensor."""

    references: int
    scores: dict[str, Score]  # "model", and "last reference"
    covered: float | None
    good: float


class LeadScore(Record, frozen=True):
    """A forecast's score on the test rows, with no reference."""

    lead: int
    rmse: float | None
    covered: float | None


class Training(Record, frozen=True):
    """How the model came about. The scores are of a fit on the training rows, replayed on the test rows."""

    first: int  # stamps of the data
    last: int
    rows: int
    scored_rows: int
    refitted: bool
    skill: float  # 1 - RMSE / the best plain baseline's RMSE, on the validation folds and the test rows
    scores: dict[str, Score]  # "model", and each baseline
    covered: float | None  # the share of scored rows inside the interval
    good: float  # the share of the test rows that read good
    libraries: dict[str, str]
    warnings: tuple[str, ...] = ()  # what the engineer should know before trusting it
    closed_loop: tuple[str, ...] = ()  # inputs that follow the target, and whose sign was not declared
    manipulated: dict[str, str] = field(default_factory=dict)  # the declared signs
    exceedances: Exceedances | None = None
    skill_with_references: float | None = None  # the same, with the model and the baselines corrected alike
    tested: tuple[int, int] | None = None  # the stamps of the first and the last test row
    with_references: WithReferences | None = None
    forecast: tuple[LeadScore, ...] = ()


class Version(Struct):
    """The one field that every format will have."""

    format_version: int


class Manifest(Record, frozen=True):
    format_version: int
    sensor: Spec
    training: Training | None
    hashes: dict[str, str]  # SHA-256 of every other entry

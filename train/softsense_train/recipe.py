"""A recipe: every choice that, with the data, decides a model."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from softsense.errors import InputError, choose_from
from softsense.sensor.spec import Settings
from softsense.settings.record import Record
from softsense.settings.toml import convert, read_toml
from softsense.times import Duration, Interval, format_duration, parse_duration
from softsense_train.historian.options import ReadOptions
from softsense_train.numerics.ranges import Cleaning
from softsense_train.search import Method

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}

Count = Annotated[int, Meta(ge=1)]
Steps = Annotated[int, Meta(ge=1, le=256)]
Scaling = Literal["standard", "min-max"]
Ranking = Literal["mrmr", "mifs", "mi", "grey"]
SelectionMethod = Literal["auto", "prefix", "grade", "all"]
Comparison = Literal["model", "optimiser", "prefix", "weight-tuning", "alignment", "training-size"]

_SHOWN_IF_GIVEN = ("test_period", "force", "sign", "dead_time", "estimator", "ahead")


class Recipe(Record, frozen=True, kw_only=True):
    """The keys of a recipe file, which docs/training.md explains.

    Durations are in milliseconds. None leaves the value to be worked out from the data. A grid search's journal holds
    hashes of this record's `repr`, so a new field must be listed in `_SHOWN_IF_GIVEN`, and the others must not change.
    """

    # What to estimate, and from what
    target: str
    other_targets: tuple[str, ...] = ()
    unit: str = ""
    inputs: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()
    derived: dict[str, str] = msgspec.field(default_factory=dict)
    period: Interval | None = None
    reference: str | None = None
    horizon: Duration | None = None
    horizon_rows: Annotated[int, Meta(ge=0, le=10_000)] = 0
    ahead: Duration | None = None
    own_past: bool = False
    history_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    limit: float | None = None
    test_period: str | None = None  # FROM..TO; by default, the last 20%
    # Which rows and tags to leave out or keep; see docs/guards.md
    valid_when: str | None = None
    running_when: str | None = None
    skip: tuple[str, ...] = ()
    hold_off: Duration | None = None
    keep: tuple[str, ...] = ()
    keep_suspect: bool = False
    manipulated: dict[str, Literal["+", "-"]] = msgspec.field(default_factory=dict)
    # What the engineer knows of single inputs
    force: tuple[str, ...] = ()
    sign: dict[str, Literal["+", "-"]] = msgspec.field(default_factory=dict)
    dead_time: dict[str, str] = msgspec.field(default_factory=dict)
    # Cleaning
    clean: Cleaning = "spikes"
    smooth_rows: Steps = 1
    scaling: Scaling = "standard"
    # Inputs
    align: bool = True
    max_delay: Duration | None = None
    ranking: Ranking = "mrmr"
    selection: SelectionMethod = "auto"
    most_inputs: Count | None = None
    steps: Steps | None = None
    # The model
    model: str = "auto"
    settings: Settings = msgspec.field(default_factory=dict)
    estimator: dict[str, Any] = msgspec.field(default_factory=dict)  # for "sklearn": its `class` and parameters
    budget: Interval | None = None
    search: Method = "grid"
    evaluations: Count | None = None
    patience: Count | None = None
    weight_evaluations: Annotated[int, Meta(ge=0)] = 0
    grid: tuple[dict[str, Annotated[tuple[int | float, ...], Meta(min_length=1)]], ...] = ()
    refit: bool = True
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    # What `compare` shows
    compare: tuple[Comparison, ...] = ()
    rivals: tuple[str, ...] = ()
    # How the files are read
    reading: ReadOptions = msgspec.field(default_factory=ReadOptions)

    def __repr__(self) -> str:
        fields = msgspec.structs.asdict(self)
        shown = [f"{name}={value!r}" for name, value in fields.items() if value or name not in _SHOWN_IF_GIVEN]
        return f"Recipe({', '.join(shown)})"

    @property
    def read_options(self) -> ReadOptions:
        """The options for reading the files, in which the recipe's own period comes first."""
        return msgspec.structs.replace(self.reading, period=self.period or self.reading.period)

    @property
    def signs(self) -> dict[str, Literal["+", "-"]]:
        """The sign of every input that has one declared. These inputs act only through the signed member."""
        return self.sign | self.manipulated

    @property
    def forced(self) -> list[str]:
        """The tags that must be inputs. To give a tag's sign or dead time is to say that it has an effect."""
        return list(dict.fromkeys([*self.signs, *self.force, *self.dead_time]))

    def dead_time_bounds(self, tag: str) -> tuple[int, int]:
        """Give the shortest and the longest dead time of a tag in `dead_time`, which holds "2min" or "1min..5min"."""
        text = self.dead_time[tag]
        try:
            ends = [parse_duration(end.strip()) for end in text.split("..")]
        except InputError:
            ends = []
        if len(ends) not in (1, 2) or ends[0] > ends[-1]:
            raise InputError(f"the dead time of {tag!r} is {text!r}; write it like 2min, or like 1min..5min.")
        return ends[0], ends[-1]

    def as_toml(self) -> bytes:
        """Write a recipe file. TOML has no None, so those keys are left out."""
        given = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        return msgspec.toml.encode(given, enc_hook=format_duration)


def load_recipe(name: str | Path, **changes: object) -> Recipe:
    """Load a built-in recipe by its name, or a TOML file, with any keys changed."""
    document = recipe_document(name)
    try:
        base = convert({"target": "", **document}, Recipe)
        return msgspec.structs.replace(base, **with_settings_dropped(changes, base.model))
    except InputError as error:
        raise InputError(f"{name}: {error}.") from None


def with_settings_dropped(changes: dict[str, Any], base_model: str) -> dict[str, Any]:
    """Complete the changes to a recipe. If they name another model, they also drop the settings of the old one."""
    if changes.get("model", base_model) == base_model:
        return changes
    return {"settings": {}} | changes


def recipe_document(name: str | Path) -> dict[str, Any]:
    """Read the keys of a built-in recipe or a TOML file, without checking them."""
    path = BUILT_IN.get(str(name), Path(name))
    if not path.exists():
        raise InputError(f"{str(name)!r} is neither a file nor a built-in recipe; {choose_from(BUILT_IN)}.")
    return read_toml(path)

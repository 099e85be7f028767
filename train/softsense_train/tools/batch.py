"""Many sensors are trained from one list."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from softsense.errors import InputError
from softsense.settings.toml import Location, convert, convert_value, expect_table, key_path, read_toml
from softsense_train.historian.reader import read
from softsense_train.historian.table import Table
from softsense_train.parallel import run_jobs
from softsense_train.recipe import BUILT_IN, Recipe, recipe_document, with_settings_dropped
from softsense_train.report.outputs import TrainingOutputs, outputs_of
from softsense_train.training.pipeline import each_target, train

FileName = Annotated[
    str, Meta(pattern=r'^[^<>:"/\\|?*\x00-\x1f]{1,100}$(?!\n)', description="a name that a file can have")
]
Files = Annotated[tuple[Location, ...], Meta(min_length=1)]


@dataclass(frozen=True)
class BatchEntry:
    """One sensor to train: the exports to read, and the recipe."""

    data: tuple[Path, ...]
    recipe: Recipe
    recipe_file: Path | None = None  # the saved recipe that it began from

    @property
    def inputs(self) -> list[str | Path | None]:
        return [*self.data, self.recipe_file, self.recipe.reference, self.recipe.reading.tags]


@dataclass(frozen=True)
class Failure:
    """Why a sensor could not be trained."""

    cause: str


def read_list(path: Path) -> dict[str, BatchEntry]:
    """Read a TOML file with a table for each sensor: its `data`, any `recipe` to start from, and recipe keys.

    Paths in it start at the file's folder. A sensor's second target becomes the sensor NAME-2, and so on.
    """
    entries: dict[str, BatchEntry] = {}
    for name, table in read_toml(path).items():
        try:
            entry = _read_entry(name, table, path.parent)
        except InputError as error:
            raise InputError(f"{path}: {str(error).rstrip('.')}.") from None
        for number, recipe in enumerate(each_target(_with_absolute_paths(entry.recipe, path.parent)), 1):
            sensor = f"{name}-{number}" if number > 1 else name
            if sensor.casefold() in map(str.casefold, entries):
                raise InputError(
                    f"{path}: two sensors would share the file {sensor}.model; rename one. "
                    "A second target is named NAME-2, and names that differ only by case are the same."
                )
            entries[sensor] = BatchEntry(entry.data, recipe, entry.recipe_file)
    if not entries:
        raise InputError(f"{path} lists no sensor; give each a table, such as [so2], with its data and target.")
    return entries


def _read_entry(name: str, table: object, folder: Path) -> BatchEntry:
    keys = dict(expect_table(table, convert_value(name, FileName, name)))
    if "data" not in keys:
        raise InputError(f'{key_path(name, "data")} is missing; add it, as data = ["history.csv"]')
    files = keys.pop("data")
    if isinstance(files, str):
        files = [files]
    data = tuple(folder / file for file in convert_value(files, Files, name, "data"))
    base = convert_value(keys.pop("recipe", ""), str, name, "recipe")
    recipe_file = folder / base if base and base not in BUILT_IN else None
    if base:
        document = recipe_document(recipe_file or base)
        keys = document | with_settings_dropped(keys, document.get("model", "auto"))
    return BatchEntry(data, convert(keys, Recipe, name), recipe_file)


def _with_absolute_paths(recipe: Recipe, folder: Path) -> Recipe:
    def absolute(path: str | None) -> str | None:
        return str((folder / path).absolute()) if path else path

    reading = replace(recipe.reading, tags=absolute(recipe.reading.tags))
    return replace(recipe, reference=absolute(recipe.reference), reading=reading)


def train_many(entries: Mapping[str, BatchEntry]) -> Iterator[tuple[str, TrainingOutputs | Failure]]:
    """Yield each sensor's name and outputs as soon as it is done. One that fails stops no other."""
    names = list(entries)
    read_once = lru_cache(1)(read)  # neighbours in a list often share their data

    def job_for(entry: BatchEntry) -> Callable[[], TrainingOutputs | Failure]:
        try:
            return partial(_train, read_once(entry.data, entry.recipe.read_options), entry.recipe)
        except InputError as error:
            return partial(Failure, str(error))

    for number, outcome in run_jobs(map(job_for, entries.values()), len(names), "Training", slow=True):
        yield names[number], outcome


def _train(table: Table, recipe: Recipe) -> TrainingOutputs | Failure:
    try:
        return outputs_of(train(table, recipe))
    except InputError as error:
        return Failure(str(error))
    except Exception as error:  # whatever it was, it must not cost the other sensors their models
        return Failure(repr(error))

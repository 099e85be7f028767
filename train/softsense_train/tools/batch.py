"""Training many sensors from one list."""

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
from softsense_train.recipe import BUILT_IN, Recipe, recipe_document
from softsense_train.report.outputs import TrainingOutputs, outputs_of
from softsense_train.training.pipeline import each_target, train

FileName = Annotated[
    str, Meta(pattern=r'^[^<>:"/\\|?*\x00-\x1f]{1,100}$(?!\n)', description="a name that a file can have")
]
Files = Annotated[tuple[Location, ...], Meta(min_length=1)]


@dataclass(frozen=True)
class BatchEntry:
    data: tuple[Path, ...]
    recipe: Recipe


def read_list(path: Path) -> dict[str, BatchEntry]:
    """A table for each sensor: its `data`, any `recipe` to start from, and recipe keys. Paths start at the file."""
    listed: dict[str, BatchEntry] = {}
    for name, table in read_toml(path).items():
        try:
            own = dict(expect_table(table, convert_value(name, FileName, name)))
            if "data" not in own:
                raise InputError(f'{key_path(name, "data")} is missing; add it, as data = ["history.csv"]')
            files = [own.pop("data")] if isinstance(own["data"], str) else own.pop("data")
            data = tuple(path.parent / file for file in convert_value(files, Files, name, "data"))
            if base := convert_value(own.pop("recipe", ""), str, name, "recipe"):
                start = recipe_document(base if base in BUILT_IN else path.parent / base)
                other_model = own.get("model", start.get("model")) != start.get("model")
                own = start | ({"settings": {}} if other_model else {}) | own
            recipe = convert(own, Recipe, name)
            if name.casefold() in map(str.casefold, listed):
                raise InputError(f"{key_path(name)} differs from another name only by case, as no two files may")
        except InputError as error:
            raise InputError(f"{path}: {str(error).rstrip('.')}.") from None
        reference, tags = (
            own and str((path.parent / own).absolute()) for own in (recipe.reference, recipe.reading.tags)
        )
        for number, each in enumerate(
            each_target(replace(recipe, reference=reference, reading=replace(recipe.reading, tags=tags))), 1
        ):
            listed[f"{name}-{number}" if number > 1 else name] = BatchEntry(data, each)
    if not listed:
        raise InputError(f"{path} lists no sensor; give each a table, such as [so2], with its data and target.")
    return listed


def train_many(listed: Mapping[str, BatchEntry]) -> Iterator[tuple[str, TrainingOutputs | str]]:
    """Yield each sensor as it is done, or why it could not be. One that fails stops no other."""
    names, read_once = list(listed), lru_cache(1)(read)

    def job(wanted: BatchEntry) -> Callable[[], TrainingOutputs | str]:
        try:
            return partial(_train, read_once(wanted.data, wanted.recipe.read_options), wanted.recipe)
        except InputError as error:
            return partial(str, error)

    for number, found in run_jobs(map(job, listed.values()), len(names), "Training", slow=True):
        yield names[number], found


def _train(table: Table, recipe: Recipe) -> TrainingOutputs | str:
    try:
        return outputs_of(train(table, recipe))
    except Exception as error:  # whatever it was, it must not cost the other sensors their models
        return str(error) if isinstance(error, InputError) else repr(error)

"""The desktop half of softsense: read plant history, train a sensor, replay history through it."""

from typing import TYPE_CHECKING

from softsense import on_first_use

if TYPE_CHECKING:
    from softsense_train.api import compare, inspect, predict, read, train, what_if
    from softsense_train.frames import to_frame
    from softsense_train.historian.lab_results import read_references
    from softsense_train.historian.options import ReadOptions
    from softsense_train.historian.table import Table
    from softsense_train.recipe import Recipe, load_recipe
    from softsense_train.simulator import simulate
    from softsense_train.training.pipeline import Trained

__all__ = [
    "ReadOptions",
    "Recipe",
    "Table",
    "Trained",
    "compare",
    "inspect",
    "load_recipe",
    "predict",
    "read",
    "read_references",
    "simulate",
    "to_frame",
    "train",
    "what_if",
]

# A command must not wait for libraries that it does not use.
_HOMES = {
    "compare": "api",
    "inspect": "api",
    "predict": "api",
    "read": "api",
    "train": "api",
    "what_if": "api",
    "to_frame": "frames",
    "read_references": "historian.lab_results",
    "ReadOptions": "historian.options",
    "Table": "historian.table",
    "Recipe": "recipe",
    "load_recipe": "recipe",
    "simulate": "simulator",
    "Trained": "training.pipeline",
}
__getattr__ = on_first_use(__name__, _HOMES)

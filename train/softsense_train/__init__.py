"""The desktop half of softsense: read plant history, train a sensor, replay history through it."""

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

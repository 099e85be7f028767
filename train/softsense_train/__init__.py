"""The desktop half of softsense: read plant history, train a sensor, replay history through it."""

from softsense_train.historian.lab_results import read_references
from softsense_train.historian.options import ReadOptions
from softsense_train.historian.reader import read
from softsense_train.historian.table import Table
from softsense_train.predict import predict
from softsense_train.recipe import Recipe, load_recipe
from softsense_train.simulator import simulate
from softsense_train.tools.compare import compare
from softsense_train.tools.inspect import inspect
from softsense_train.training.pipeline import Trained, train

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
    "train",
]

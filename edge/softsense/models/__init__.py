"""Forward passes, one module for each form of model. Each module has `load(settings, arrays) -> Forward`.

A forward pass is a pure function of each row. One that caches between calls also has `fresh()`, giving a copy for
another series of rows.
"""

from collections.abc import Callable
from importlib import import_module

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.sensor.spec import Settings

Forward = Callable[[Floats], Floats]  # scaled (rows, features) to scaled (rows,)

FAMILIES = {
    "relm": "softsense.models.network",
    "ard": "softsense.models.network",
    "textbook-relm": "softsense.models.network",
    "elm": "softsense.models.network",
    "bp": "softsense.models.network",
    "atnn": "softsense.models.network",  # its delays unfold into weights on the window
    "lstm": "softsense.models.recurrent",
    "rnn": "softsense.models.recurrent",
    "svr": "softsense.models.kernel",
    "lssvm": "softsense.models.kernel",
    "linear": "softsense.models.linear",
    "pls": "softsense.models.linear",
    "trees": "softsense.models.trees",
    "extra-trees": "softsense.models.trees",
    "sklearn": "softsense.models.estimator",
}


def load_forward(family: str, settings: Settings, arrays: Arrays) -> Forward:
    if family not in FAMILIES:
        raise InputError(f"it holds a {family!r} model, which this softsense cannot run; upgrade softsense")
    forward: Forward = import_module(FAMILIES[family]).load(settings, arrays)
    return forward

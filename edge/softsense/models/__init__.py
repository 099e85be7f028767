"""Forward passes, one module a family. Each module has `load(settings, arrays) -> Forward`."""

from collections.abc import Callable
from importlib import import_module

from softsense.arrays import Arrays, Floats
from softsense.errors import InputError
from softsense.sensor.spec import Settings

Forward = Callable[[Floats], Floats]  # scaled (rows, features) to scaled (rows,)

FAMILIES = {
    "relm": "softsense.models.network",
}


def load_forward(family: str, settings: Settings, arrays: Arrays) -> Forward:
    if family not in FAMILIES:
        raise InputError(f"it holds a {family!r} model, which this softsense cannot run; upgrade softsense")
    forward: Forward = import_module(FAMILIES[family]).load(settings, arrays)
    return forward

"""The edge half of softsense: the sensor, the model file and the gateway."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from softsense.errors import InputError

if TYPE_CHECKING:
    from softsense.bundle import Bundle, load
    from softsense.sensor.correction.references import Reference
    from softsense.sensor.estimates import Estimates, Quality
    from softsense.sensor.sensor import Sensor
    from softsense.sensor.upkeep import Upkeep

__version__ = "0.1.0"
__all__ = ["Bundle", "Estimates", "InputError", "Quality", "Reference", "Sensor", "Upkeep", "load"]

# Imported on first use: `--help` must not wait for numpy, and the gateway limits BLAS threads before numpy loads.
_HOMES = {
    "Bundle": "bundle",
    "load": "bundle",
    "Sensor": "sensor.sensor",
    "Reference": "sensor.correction.references",
    "Estimates": "sensor.estimates",
    "Quality": "sensor.estimates",
    "Upkeep": "sensor.upkeep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"softsense.{_HOMES[name]}"), name)

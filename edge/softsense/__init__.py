"""The edge half of softsense: the sensor, the model file and the gateway."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from softsense.errors import InputError

if TYPE_CHECKING:
    from softsense.bundle import Bundle, load
    from softsense.sensor.correction.references import Reference
    from softsense.sensor.estimates import Estimates, Quality
    from softsense.sensor.sensor import Sensor
    from softsense.sensor.upkeep import Upkeep

__version__ = "0.2.0"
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


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """Give a package's `__getattr__`, which imports each name from its module when it is first asked for."""

    def imported(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return imported


__getattr__ = on_first_use(__name__, _HOMES)

"""The usual ways in which a number comes out right but for its scale."""

from typing import NamedTuple


class Conversion(NamedTuple):
    """From what the device gives to what the model was trained on."""

    what: str
    scale: float
    offset: float = 0.0
    units: tuple[str, ...] = ()  # parts of the trained unit's name that make this likely


_PAIRS = [
    ("K", "°C", 1.0, -273.15, ("k",), ("c",)),
    ("°F", "°C", 5 / 9, -160 / 9, ("f",), ("c",)),
    ("psi", "bar", 0.0689476, 0.0, ("psi",), ("bar",)),
    ("psi", "kPa", 6.89476, 0.0, ("psi",), ("kpa",)),
    ("kg/s", "t/h", 3.6, 0.0, ("kg/s", "l/s"), ("t/h", "m3/h")),
    ("a minute's", "an hour's", 60.0, 0.0, ("/min",), ("/h",)),
    ("a second's", "an hour's", 3600.0, 0.0, ("/s",), ("/h",)),
    ("ppm of SO2", "mg/m3", 2.86, 0.0, ("ppm",), ("mg/",)),
    ("ppm of NOx", "mg/m3", 2.05, 0.0, ("ppm",), ("mg/",)),
]
DECIMALS = [
    Conversion(f"the reading is {10.0**-power:g} times the value", 10.0**power)
    for power in (-1, -2, 1, -3, 2, 3, -4, -6, 6)
]
MIX_UPS = [
    conversion
    for first, second, scale, offset, of_first, of_second in _PAIRS
    for conversion in (
        Conversion(f"{first} where {second} is wanted", scale, offset, of_second),
        Conversion(f"{second} where {first} is wanted", 1 / scale, -offset / scale, of_first),
    )
]

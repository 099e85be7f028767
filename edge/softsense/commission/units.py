"""The usual ways in which a number comes out right except for its scale or unit."""

from typing import NamedTuple


class Conversion(NamedTuple):
    """Turns what the device gives into what the model was trained on: `reading * scale + offset`."""

    description: str
    scale: float
    offset: float = 0.0
    hints: tuple[str, ...] = ()  # parts of the trained unit's name that make this conversion likely

    def is_hinted_by(self, unit: str) -> bool:
        """Tell whether the name of the trained unit points to this conversion.

        A hint of one letter, such as the "c" of "degC", must end the name, or it would match too many.
        """
        name = unit.casefold().replace("³", "3")
        return any(name.endswith(hint) if len(hint) == 1 else hint in name for hint in self.hints)


class _Unit(NamedTuple):
    name: str
    hints: tuple[str, ...]


def _both_ways(first: _Unit, second: _Unit, scale: float, offset: float = 0.0) -> list[Conversion]:
    """Make the two conversions between units for which `second = first * scale + offset`."""
    return [
        Conversion(f"{first.name} where {second.name} is wanted", scale, offset, second.hints),
        Conversion(f"{second.name} where {first.name} is wanted", 1 / scale, -offset / scale, first.hints),
    ]


_CELSIUS = _Unit("°C", ("c",))
_PSI = _Unit("psi", ("psi",))
_PER_HOUR = _Unit("an hour's", ("/h",))
_MG_PER_M3 = _Unit("mg/m3", ("mg/",))

UNCHANGED = Conversion("", 1.0)
POWERS_OF_TEN = [
    Conversion(f"the reading is {10.0**-power:g} times the value", 10.0**power)
    for power in (-1, -2, 1, -3, 2, 3, -4, -6, 6)
]
UNIT_MIX_UPS = [
    *_both_ways(_Unit("K", ("k",)), _CELSIUS, 1.0, offset=-273.15),
    *_both_ways(_Unit("°F", ("f",)), _CELSIUS, 5 / 9, offset=-160 / 9),
    *_both_ways(_PSI, _Unit("bar", ("bar",)), 0.0689476),
    *_both_ways(_PSI, _Unit("kPa", ("kpa",)), 6.89476),
    *_both_ways(_Unit("kg/s", ("kg/s", "l/s")), _Unit("t/h", ("t/h", "m3/h")), 3.6),
    *_both_ways(_Unit("a minute's", ("/min",)), _PER_HOUR, 60.0),
    *_both_ways(_Unit("a second's", ("/s",)), _PER_HOUR, 3600.0),
    *_both_ways(_Unit("ppm of SO2", ("ppm",)), _MG_PER_M3, 2.86),
    *_both_ways(_Unit("ppm of NOx", ("ppm",)), _MG_PER_M3, 2.05),  # counted as NO2
]

"""The kinds of sink, and what the gateway must know of each without importing it.

A sink's module is imported only when the config asks for that sink, because some need a library that is optional.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from softsense.bundle import Bundle
from softsense.errors import InputError
from softsense.settings.record import Record
from softsense.sinks import Context, Offer, Sink

SPOOL_FILES = "spool*.db"  # Each sink that stores and forwards gives its file in the state folder such a name.


@dataclass(frozen=True)
class SinkKind:
    """One kind of sink. Its `module` has `Settings` and `open_sink(settings, context) -> Sink`.

    If some models must not feed the sink, the module also has `check_model(settings, sensor, bundle)`. If its settings
    can ask for more than the estimate, it has `check_offer(settings, sensor, offer)`.
    """

    module: str
    extra: str = ""  # the optional extra that it needs, if that is not named like its section
    sensor_keys: tuple[str, ...] = ()  # These keys of its settings name sensors, which must exist.
    is_destination: bool = True  # A config needs at least one sink that is a destination for estimates.
    keeps_history: bool = True  # It wants every estimate, and not only each sensor's newest.
    works_without_sensors: bool = False  # With such a sink, a config needs no [sensors].

    def open(self, settings: Record, context: Context) -> Sink:
        sink: Sink = import_module(self.module).open_sink(settings, context)
        return sink

    def check_model(self, settings: Record, sensor: str, bundle: Bundle) -> None:
        """Raise `InputError` if this model must not feed the sink."""
        check = getattr(import_module(self.module), "check_model", None)
        if check:
            check(settings, sensor, bundle)

    def check_offer(self, settings: Record, sensor: str, offer: Offer) -> None:
        """Raise `InputError` if the sink is set to carry something that this sensor does not give."""
        check = getattr(import_module(self.module), "check_offer", None)
        if check:
            check(settings, sensor, offer)


# Each is listed under the name of the config section that switches it on.
SINKS = {
    "mqtt": SinkKind("softsense.sinks.mqtt.sink", sensor_keys=("accept_lab",)),
    "sparkplug": SinkKind("softsense.sinks.sparkplug.sink"),
    "modbus_server": SinkKind(
        "softsense.sinks.controller.modbus_server", sensor_keys=("sensors",), keeps_history=False
    ),
    "write_back": SinkKind("softsense.sinks.controller.write_back", sensor_keys=("sensors",), keeps_history=False),
    "opcua_server": SinkKind("softsense.sinks.opcua.sink", extra="opcua", keeps_history=False),
    "metrics": SinkKind("softsense.sinks.metrics", is_destination=False, keeps_history=False),
    "web": SinkKind("softsense.sinks.web.sink", keeps_history=False),
    "recorder": SinkKind("softsense.sinks.recorder.sink", works_without_sensors=True),
}


def require_destination(kinds: Iterable[str]) -> None:
    if not any(SINKS[kind].is_destination for kind in kinds):
        raise InputError("estimates have nowhere to go; add [mqtt] with the broker's host")


def may_hold_unsent_estimates(state_dir: Path) -> bool:
    """Tell whether any sink, configured or not, may still send estimates of an earlier run from this folder."""
    return any(state_dir.glob(SPOOL_FILES))

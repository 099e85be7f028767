"""Holds the open sinks, and changes them at a reload without losing an estimate."""

from collections import deque
from collections.abc import Callable, Collection, Iterable

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.sensor.correction.references import ReferenceResult
from softsense.sinks import Context, Message, Sink
from softsense.sinks.health import SinkHealth
from softsense.sinks.kinds import SINKS

MAX_BUFFERED = 100_000  # A sink may never open again, so only this many of the newest estimates wait for it.


class BufferingSink(Sink):
    """Stands in while a sink is closed and opened again, and for one that could not be opened again."""

    def __init__(self) -> None:
        self._messages: deque[Message] = deque(maxlen=MAX_BUFFERED)
        self._references: deque[tuple[str, ReferenceResult]] = deque(maxlen=MAX_BUFFERED)

    def publish(self, messages: list[Message]) -> None:
        self._messages.extend(messages)

    def on_references(self, sensor: str, results: list[ReferenceResult]) -> None:
        self._references.extend((sensor, result) for result in results)

    def can_keep(self, context: Context) -> bool:
        return False

    def health(self) -> SinkHealth:
        return SinkHealth(connected=False, problem="it is not open")

    def hand_over(self, successor: Sink) -> None:
        successor.publish(list(self._messages))
        for sensor, result in self._references:
            successor.on_references(sensor, [result])


class RunningSinks:
    """Opens all the sinks of a config, and passes each event on to every one of them."""

    def __init__(self, config: Config, context: Context) -> None:
        self._config = config
        self._context = context
        # Other threads read this dict, so it is replaced rather than changed, and only between scans.
        self.by_kind = _open_all(config, context, config.sinks)

    def publish(self, messages: list[Message]) -> None:
        for sink in self.by_kind.values():
            sink.publish(messages)

    def on_references(self, sensor: str, results: list[ReferenceResult]) -> None:
        for sink in self.by_kind.values():
            sink.on_references(sensor, results)

    def on_scan(self, stamp: int, values: Floats) -> None:
        for sink in self.by_kind.values():
            sink.on_scan(stamp, values)

    def is_alive(self) -> bool:
        return all(sink.is_alive() for sink in self.by_kind.values())

    def close(self) -> None:
        for sink in reversed(self.by_kind.values()):
            sink.close()

    def prepare_reload(
        self, config: Config, context: Context, run_between_scans: Callable[[Callable[[], None]], object]
    ) -> Callable[[], None]:
        """Open the sinks that a new config adds or changes. This waits, so the scan loop must not call it.

        Give the step that puts the new sinks to work, which belongs between two scans. If one of them cannot be
        opened, put the old sinks back and raise `InputError`.
        """
        outdated = {}
        for kind, sink in self.by_kind.items():
            if config.sinks.get(kind) == self._config.sinks[kind] and sink.can_keep(context):
                sink.on_reload(context)
            else:
                outdated[kind] = sink
        # An old sink must let go of its port or its file before its successor can open it.
        if outdated:
            run_between_scans(lambda: self._swap_in({kind: BufferingSink() for kind in outdated}))
        for sink in outdated.values():
            sink.close()
        kinds_to_open = [kind for kind in config.sinks if kind in outdated or kind not in self.by_kind]
        try:
            opened = _open_all(config, context, kinds_to_open)
        except InputError:
            reopened = _open_all(self._config, self._context, outdated)
            run_between_scans(lambda: self._swap_in(reopened))
            raise
        self._config = config
        self._context = context
        return lambda: self._swap_in(opened, kinds_to_keep=config.sinks)

    def _swap_in(self, new_sinks: dict[str, Sink], kinds_to_keep: Collection[str] = SINKS) -> None:
        for kind, sink in new_sinks.items():
            predecessor = self.by_kind.get(kind)
            if isinstance(predecessor, BufferingSink):
                predecessor.hand_over(sink)
        self.by_kind = {kind: sink for kind, sink in (self.by_kind | new_sinks).items() if kind in kinds_to_keep}


def _open_all(config: Config, context: Context, kinds: Iterable[str]) -> dict[str, Sink]:
    """Open all of these sinks, or leave none open and raise `InputError`."""
    sinks: dict[str, Sink] = {}
    try:
        for kind in kinds:
            with config.blaming(kind):
                sinks[kind] = SINKS[kind].open(config.sinks[kind], context)
    except InputError:
        for sink in sinks.values():
            sink.close()
        raise
    return sinks

"""Holds the open sinks, and changes them at a reload without losing an estimate."""

from collections.abc import Callable, Iterable, Mapping

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.gateway.guarded_sink import GuardedSink
from softsense.gateway.inbox import Inbox
from softsense.sensor.correction.references import ReferenceResult
from softsense.sinks import Context, Message, Sink, Unavailable
from softsense.sinks.kinds import SINKS


class RunningSinks:
    """Opens all the sinks of a config, and passes each event on to every one of them.

    A mistake in a sink's settings raises `InputError`. A sink that cannot open for any other cause is tried again.
    """

    def __init__(self, config: Config, context: Context) -> None:
        # Other threads read this dict, so it is replaced rather than changed, and only between scans.
        self.by_kind: dict[str, GuardedSink] = {}
        for kind, settings in config.sinks.items():
            guard = GuardedSink(kind, settings, context)
            self.by_kind[kind] = guard
            with config.blaming(kind):
                try:
                    guard.adopt(SINKS[kind].open(settings, context), settings, context)
                except Exception as error:
                    if isinstance(error, InputError) and not isinstance(error, Unavailable):
                        self.close()
                        raise
                    guard.note_failure(error)

    def publish(self, messages: list[Message]) -> None:
        for sink in self.by_kind.values():
            sink.publish(messages)

    def on_references(self, sensor: str, results: list[ReferenceResult]) -> None:
        for sink in self.by_kind.values():
            sink.on_references(sensor, results)

    def on_scan(self, stamp: int, values: Floats) -> None:
        for sink in self.by_kind.values():
            sink.on_scan(stamp, values)

    def close(self) -> None:
        for sink in reversed(self.by_kind.values()):
            sink.close()

    def prepare_reload(self, config: Config, context: Context, inbox: Inbox) -> Callable[[], None]:
        """Open the sinks that a new config adds or changes. This waits, so the scan loop must not call it.

        Give the step that puts the new sinks to work, which belongs between two scans. If one of them cannot be
        opened, have the old sinks opened again, and raise why.
        """
        outdated = {
            kind: guard
            for kind, guard in self.by_kind.items()
            if config.sinks.get(kind) != guard.settings or not guard.can_keep(context)
        }
        # An old sink must let go of its port or its file before its successor can open it.
        for guard in outdated.values():
            inbox.run_between_scans(guard.release).result()
        kinds_to_open = [kind for kind in config.sinks if kind in outdated or kind not in self.by_kind]
        try:
            opened = _open_all(config, context, kinds_to_open)
        except Exception:
            for guard in outdated.values():
                inbox.run_between_scans(guard.resume)
            raise
        return lambda: self._switch(config, context, opened)

    def _switch(self, config: Config, context: Context, opened: Mapping[str, Sink]) -> None:
        guards = {}
        for kind, settings in config.sinks.items():
            guards[kind] = self.by_kind.get(kind) or GuardedSink(kind, settings, context)
            if kind in opened:
                guards[kind].adopt(opened[kind], settings, context)
            else:
                guards[kind].on_reload(context)
        self.by_kind = guards


def _open_all(config: Config, context: Context, kinds: Iterable[str]) -> dict[str, Sink]:
    """Open all of these sinks, or leave none open and raise why."""
    sinks: dict[str, Sink] = {}
    try:
        for kind in kinds:
            with config.blaming(kind):
                sinks[kind] = SINKS[kind].open(config.sinks[kind], context)
    except Exception:
        for sink in sinks.values():
            sink.close()
        raise
    return sinks

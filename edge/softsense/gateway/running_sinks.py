"""The open sinks, and changing them without losing an estimate."""

from collections import deque
from collections.abc import Callable, Collection
from importlib import import_module

from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.sinks import SINKS, Compared, Context, Message, Sink

MAX_HELD = 100_000


class BufferingSink(Sink):
    """Stands in while a sink is closed and opened again, and for one that could not be."""

    def __init__(self) -> None:
        self.held: deque[Message] = deque(maxlen=MAX_HELD)
        self.noted: deque[Compared] = deque(maxlen=MAX_HELD)

    def publish(self, messages: list[Message]) -> None:
        self.held += messages

    def note(self, references: list[Compared]) -> None:
        self.noted += references

    def suits(self, context: Context) -> bool:
        return False

    def health(self) -> dict[str, object]:
        return {"connected": False, "problem": "it is not open"}


class RunningSinks:
    def __init__(self, config: Config, context: Context) -> None:
        self._config, self._context = config, context
        self.sinks = _opened(config, context, config.sinks)  # changed only between scans, and then replaced whole

    def change(
        self, config: Config, context: Context, between_scans: Callable[[Callable[[], None]], object]
    ) -> Callable[[], None]:
        """From another thread: open anew the sinks that must be, or put them back as they were and raise.

        Gives the step that puts the new ones to work, which belongs between two scans.
        """
        same = [kind for kind, own in self.sinks.items() if config.sinks.get(kind) == self._config.sinks[kind]]
        old = {kind: own for kind, own in self.sinks.items() if kind not in same or not own.suits(context)}
        if old:
            between_scans(lambda: self._replace({kind: BufferingSink() for kind in old}))
        for sink in old.values():
            sink.close()
        try:
            new = _opened(config, context, [kind for kind in config.sinks if kind in old or kind not in self.sinks])
        except InputError:
            back = _opened(self._config, self._context, old)
            between_scans(lambda: self._replace(back))
            raise
        self._config, self._context = config, context
        return lambda: self._replace(new, config.sinks)

    def close(self) -> None:
        for sink in reversed(self.sinks.values()):
            sink.close()

    def _replace(self, new: dict[str, Sink], kinds: Collection[str] = SINKS) -> None:
        for kind, sink in new.items():
            if isinstance(waiting := self.sinks.get(kind), BufferingSink):
                sink.publish(list(waiting.held))
                sink.note(list(waiting.noted))
        self.sinks = {kind: sink for kind, sink in (self.sinks | new).items() if kind in kinds}


def _opened(config: Config, context: Context, kinds: Collection[str]) -> dict[str, Sink]:
    """All of them, or none."""
    sinks: dict[str, Sink] = {}
    try:
        for kind in kinds:
            with config.blaming(kind):
                sinks[kind] = import_module(SINKS[kind]).open_sink(config.sinks[kind], context)
    except InputError:
        for sink in sinks.values():
            sink.close()
        raise
    return sinks

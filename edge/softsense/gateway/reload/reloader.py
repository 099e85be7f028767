"""Does the slow work of changing a running gateway in a separate thread, so that no scan waits for it."""

import logging
import math
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import Scan
from softsense.gateway.config.load import load_config
from softsense.gateway.inbox import Inbox
from softsense.gateway.reload.runtime import Runtime
from softsense.gateway.running_sinks import RunningSinks
from softsense.gateway.sensors.shadow import SensorWithShadow
from softsense.gateway.state import State
from softsense.gateway.system.memory import trim_heap
from softsense.sinks import Context
from softsense.times import SECOND, format_duration

log = logging.getLogger(__name__)

# Only the model files are watched. The config is read only on request, because it may be half edited.
WATCH_EVERY = 5 * SECOND

# For each sensor: the id of the model that runs, and what is wrong with its file, if anything is.
RunningModels = dict[str, tuple[str, str | None]]


class Reloadable(Protocol):
    """What the reloader needs of a running gateway."""

    runtime: Runtime
    inbox: Inbox
    state: State
    sinks: RunningSinks

    def sink_context(self, runtime: Runtime) -> Context: ...

    def adopt(self, runtime: Runtime) -> None: ...


class Reloader:
    """Builds the next runtime, and has the gateway adopt it. If any part is refused, nothing changes."""

    def __init__(self, gateway: Reloadable) -> None:
        self._gateway = gateway
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="reloader")
        self._watched_at = -math.inf  # ms on the monotonic clock
        self._background_work: Future[Any] = self._worker.submit(_after_adoption, gateway.runtime, earlier=None)

    def start_reload(self) -> None:
        """Read the config and the model files again, without waiting for the outcome."""
        self._background_work = self._worker.submit(self._reload, read_config=True)

    def reload_and_wait(self, *, read_config: bool) -> RunningModels:
        """Read the model files again, and perhaps the config. The scan loop must not call this."""
        return self._worker.submit(self._reload, read_config=read_config).result()

    def watch_model_files(self, scan: Scan) -> None:
        """Now and then, look in the background for a changed model file. The scan loop calls this after each scan."""
        if scan.start - self._watched_at >= WATCH_EVERY and self._background_work.done():
            self._watched_at = scan.start
            self._background_work = self._worker.submit(self._reload_if_models_changed)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _reload_if_models_changed(self) -> None:
        if self._gateway.runtime.model_files.changed():
            self._reload(read_config=False)

    def _reload(self, *, read_config: bool) -> RunningModels:
        gateway = self._gateway
        earlier = gateway.runtime
        try:
            config = load_config(earlier.config.path) if read_config else earlier.config
            runtime = Runtime(config, gateway.inbox.deliver, earlier)
            gateway.state.reserve_seqs(config.sensors)
            context = gateway.sink_context(runtime)
            switch_sinks = gateway.sinks.prepare_reload(config, context, gateway.inbox)
        except Exception as error:
            log.warning("nothing was changed: %s", error, exc_info=not isinstance(error, InputError))
            raise

        def switch() -> None:
            gateway.adopt(runtime)
            switch_sinks()

        gateway.inbox.run_between_scans(switch)
        _after_adoption(runtime, earlier)
        if read_config:
            log.info("%s has been read again", config.path)
        problems = runtime.model_files.problems
        return {name: (sensor.live.bundle.id, problems.get(name)) for name, sensor in runtime.sensors.items()}


def _after_adoption(runtime: Runtime, earlier: Runtime | None) -> None:
    """Log what is new in a runtime that has begun to run, and keep a spare copy of each of its models."""
    for name, sensor in runtime.sensors.items():
        if earlier is None or sensor is not earlier.sensors.get(name):
            _log_new_sensor(sensor)
    for name, problem in runtime.model_files.problems.items():
        log.warning("%s: %s", name, problem)
    runtime.model_files.keep_copies()
    trim_heap()  # Loading and copying models leaves free pages behind.


def _log_new_sensor(sensor: SensorWithShadow) -> None:
    live = sensor.live
    with_shadow = f", with {sensor.shadow.bundle.id} as its shadow" if sensor.shadow else ""
    look_back = format_duration(live.bundle.spec.look_back)
    log.info("%s runs model %s, which looks back %s%s", live.name, live.bundle.id, look_back, with_shadow)
    if live.unwatched:
        log.warning("%s cannot notice a change in %s; add to [tags] any that the PLC has", live.name, live.unwatched)

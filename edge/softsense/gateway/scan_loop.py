"""The scan loop owns every sensor, and never waits on a device, a broker or the disk.

source threads -> scan loop: estimate with each sensor -> sinks' threads -> broker, PLC, disk
                      ^
    reloader's thread: model files, reloads  <-  control port: status, lab, accept, deploy, reload, export
"""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack, closing

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.gateway.clock.scan_clock import Scan, ScanClock, monotonic_ms
from softsense.gateway.config.load import Config
from softsense.gateway.control_port import ControlPort, Snapshot
from softsense.gateway.health import HealthMonitor
from softsense.gateway.inbox import Inbox
from softsense.gateway.poller import Group, Reading
from softsense.gateway.quality_log import QualityLog
from softsense.gateway.reload.reloader import Reloader
from softsense.gateway.reload.runtime import Runtime
from softsense.gateway.running_sinks import RunningSinks
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.gateway.sensors.saved_state import LIMIT_PART
from softsense.gateway.sensors.scan_buffer import ScanBuffer
from softsense.gateway.sensors.shadow import SensorWithShadow
from softsense.gateway.state import SavedHistory, State
from softsense.gateway.system.memory import release_startup_memory
from softsense.gateway.system.systemd import SystemdNotifier
from softsense.sinks import Context, Message
from softsense.sources import Doubt
from softsense.times import MINUTE, SECOND, format_duration

log = logging.getLogger(__name__)

SAVE_EVERY = 5 * MINUTE  # This is for a restart after a crash. A clean stop and a lab result save history too.
SAVE_DOUBTS_EVERY = SECOND  # A new doubt is saved this soon, so that a crash does not turn it into `good`.
RETRY_EVERY = 5 * SECOND  # A state file that cannot be written is tried again this often.
MAX_CLOSING_SECONDS = 1.0  # All the sources share this, so a hung device cannot keep the gateway from stopping.
MAX_SAVES_A_SCAN = 100  # Packing a history takes about 0.5 ms, so a thousand at once would make the next scan late.
MAX_SENSORS_A_BATCH = 50  # Estimates are published in batches, so that the first do not wait for the last.


class Gateway:
    """Making one checks the config against its models, and touches nothing else. `run` opens all the rest."""

    state: State
    sinks: RunningSinks
    _clock: ScanClock
    _health: HealthMonitor
    _reloader: Reloader

    def __init__(self, config: Config) -> None:
        self.inbox = Inbox()
        self.runtime = Runtime(config, self.inbox.deliver)
        self._values = self._no_values()  # (tags,) of the newest scan
        self._doubts: dict[str, Doubt] = {}  # likewise, by tag
        self._recent_scans = _scan_buffer_for(self.runtime)
        self._systemd = SystemdNotifier(self._threads_are_alive)
        self._quality_log = QualityLog()
        self._reload_requested = False
        self._names_to_save: list[str] = []  # the sensors that the current round of saving has yet to reach
        self._saved_at = 0.0  # ms on the monotonic clock, as are the next two
        self._doubts_saved_at = 0.0
        self._retried_at = 0.0

    def run(self) -> None:
        """Scan until `stop` is called."""
        with ExitStack() as opened:
            self._start(opened)
            while scan := self._wait_for_scan():
                late_groups = self._read_and_estimate(scan)
                self.sinks.on_scan(scan.stamp, self._values)
                self._run_shadows(scan)
                self._quality_log.write()
                self._recent_scans.add(scan, self._values, self._doubts)
                self._health.update(scan, late_groups, self.runtime, self.sinks.by_kind)
                self._look_for_changes(scan)
                self._save_if_due(scan)
            self._systemd.notify("STOPPING=1")
            self.state.save(_histories_of(self.runtime.running_sensors))
        log.info("%s has stopped", self.runtime.config.gateway.name)

    def stop(self) -> None:
        """End the loop. This is safe to call from a signal handler or another thread."""
        self.inbox.stop()

    def reload(self) -> None:
        """Read the config again after the next scan. This is safe to call from a signal handler or another thread."""
        self._reload_requested = True

    # Starting and stopping

    def _start(self, opened: ExitStack) -> None:
        """Open every part. `opened` closes them in the reverse order."""
        config = self.runtime.config
        self.state = opened.enter_context(closing(State(config.state_dir, config.sensors)))
        for sensor in self.runtime.running_sensors:
            saved_limit = self._saved_limit(sensor)
            sensor.resume(self.state.take_history(sensor.name, sensor.correction_key))
            sensor.resume_limit(saved_limit)
            if self.state.may_have_lost:
                sensor.note_lost_state()
        opened.callback(self._stop_pollers)  # They outlast the sinks, which may have a last block to write to a PLC.
        self.sinks = opened.enter_context(closing(RunningSinks(config, self.sink_context(self.runtime))))
        for poller in self.runtime.pollers.values():
            poller.start()
        self._clock = ScanClock(config.gateway.scan)
        self._health = HealthMonitor(self._clock, self.state)
        self._reloader = opened.enter_context(closing(Reloader(self)))
        opened.enter_context(closing(ControlPort(config, self._control_requests())))
        opened.callback(self.stop)  # Even after a crash, no other thread is then left waiting for the loop.
        log.info("%s is scanning every %s", config.gateway.name, format_duration(config.gateway.scan))
        self._systemd.notify("READY=1")
        release_startup_memory()
        self._saved_at = monotonic_ms()
        self._clock.start_at_once()

    def _saved_limit(self, sensor: RunningSensor) -> Arrays | None:
        return self.state.newest_part(sensor.name, LIMIT_PART) if sensor.offer.limit else None

    def _stop_pollers(self) -> None:
        for poller in self.runtime.pollers.values():
            poller.stop()
        deadline = time.monotonic() + MAX_CLOSING_SECONDS
        for poller in self.runtime.pollers.values():
            poller.join(deadline)

    def _threads_are_alive(self) -> bool:
        return all(poller.is_alive() for poller in self.runtime.pollers.values())

    # The steps of one scan

    def _wait_for_scan(self) -> Scan | None:
        """Run the jobs of other threads until a scan is due. Give that scan, or None if the gateway is stopping."""
        while not self.inbox.stopping:
            # One job runs even when the next scan is overdue, so that a hung device cannot hold them all up.
            self.inbox.run_next_job()
            self._clock.follow_wall_clock()
            seconds_left = self._clock.seconds_to_next()
            if seconds_left <= 0:
                scan = self._clock.begin()
                if scan.stepped:
                    step = scan.stepped / SECOND
                    log.warning("the clock was set by %+.1f s; stamps follow it, history is kept", step)
                return scan
            self._receive(0 if self.inbox.has_jobs else seconds_left)
        return None

    def _read_and_estimate(self, scan: Scan) -> set[Group]:
        """Read every tag, and run each sensor as soon as its tags are in. Give the groups that came too late."""
        runtime = self.runtime
        self._values = self._no_values()
        self._doubts = {}
        for poller in runtime.pollers.values():
            poller.request(scan)
        awaited = set(runtime.group_columns)
        waiting_sensors = dict(runtime.sensors_by_groups)
        while awaited and not self.inbox.stopping:
            seconds_left = (scan.deadline - monotonic_ms()) / SECOND
            reading = self._receive(seconds_left)
            if reading is not None and reading.scan is scan:
                self._values[runtime.group_columns[reading.group]] = reading.values
                self._doubts.update(reading.doubts)
                awaited.discard(reading.group)
                complete = [groups for groups in waiting_sensors if groups.isdisjoint(awaited)]
                for groups in complete:
                    self._estimate(waiting_sensors.pop(groups), scan)
            elif reading is None and seconds_left <= 0:
                self._estimate([sensor for sensors in waiting_sensors.values() for sensor in sensors], scan)
                return awaited
        return set()

    def _receive(self, seconds: float) -> Reading | None:
        self._systemd.feed_watchdog()
        return self.inbox.receive(seconds)

    def _estimate(self, sensors: list[SensorWithShadow], scan: Scan) -> None:
        """Run these sensors on the scan's values, and pass what they give to the sinks."""
        for start in range(0, len(sensors), MAX_SENSORS_A_BATCH):
            batch: list[Message] = []
            for sensor in sensors[start : start + MAX_SENSORS_A_BATCH]:
                messages, reference_results = sensor.process(scan, self._values, self.state.take_seq, self._doubts)
                batch += messages
                if reference_results:
                    self.sinks.on_references(sensor.name, reference_results)
            if batch:
                self.sinks.publish(batch)
                self._quality_log.note(batch)

    def _run_shadows(self, scan: Scan) -> None:
        """Shadows run last, so that no live estimate waits for their tags or their work."""
        if not self.inbox.stopping:  # A stop may have cut the reading short.
            for sensor in self.runtime.sensors.values():
                sensor.process_shadow(scan, self._values, self._doubts)

    def _look_for_changes(self, scan: Scan) -> None:
        if self._reload_requested:
            self._reload_requested = False
            self._reloader.start_reload()
        else:
            self._reloader.watch_model_files(scan)

    def _save_if_due(self, scan: Scan) -> None:
        if scan.start - self._saved_at > SAVE_EVERY and not self._names_to_save:
            self._saved_at = scan.start
            self._names_to_save = list(self.runtime.sensors)
        if self._names_to_save:
            self._save_next_sensors()
        if scan.start - self._doubts_saved_at >= SAVE_DOUBTS_EVERY:
            self._doubts_saved_at = scan.start
            doubtful = [sensor for sensor in self.runtime.running_sensors if sensor.has_unsaved_doubt()]
            if doubtful:
                self.state.save(_histories_of(doubtful, brief=True))
        if scan.start - self._retried_at >= RETRY_EVERY:
            self._retried_at = scan.start
            self.state.retry()

    def _save_next_sensors(self) -> None:
        sensors: list[RunningSensor] = []
        for name in self._names_to_save[:MAX_SAVES_A_SCAN]:
            if name in self.runtime.sensors:  # A reload may have removed it.
                sensors += self.runtime.sensors[name].running_sensors
        del self._names_to_save[:MAX_SAVES_A_SCAN]
        self.state.save(_histories_of(sensors, brief=True))

    def _no_values(self) -> Floats:
        return np.full(len(self.runtime.columns), np.nan)

    # What commands and sinks may ask for

    def sink_context(self, runtime: Runtime) -> Context:
        return Context(
            gateway_name=runtime.config.gateway.name,
            state_dir=runtime.config.state_dir,
            scan=runtime.config.gateway.scan,
            tags=list(runtime.columns),
            sensors={name: sensor.live.bundle for name, sensor in runtime.sensors.items()},
            sources={name: poller.source for name, poller in runtime.pollers.items()},
            submit=lambda source, key, job: runtime.pollers[source].submit(key, job),
            add_lab_result=self._submit_lab_result,
            offers={name: sensor.live.offer for name, sensor in runtime.sensors.items() if sensor.live.offer},
            ask=lambda name, *arguments: self._control_requests()[name](*arguments),
        )

    def _control_requests(self) -> dict[str, Callable[..., object]]:
        """Give the control port's requests by name. Each runs in that port's thread, and waits for its answer."""
        return {
            "status": lambda: self.inbox.run_between_scans(self._snapshot),
            "lab": lambda *result: self.inbox.run_between_scans(lambda: self._add_lab_result(*result)),
            "accept_step": lambda name, tag: self.inbox.run_between_scans(
                lambda: self._tell_sensor(name, lambda sensor: sensor.accept_step(tag))
            ),
            "accept_lost_state": lambda name: self.inbox.run_between_scans(
                lambda: self._tell_sensor(name, SensorWithShadow.accept_lost_state)
            ),
            "reload": lambda: self._reloader.reload_and_wait(read_config=True),
            "models": lambda: self._reloader.reload_and_wait(read_config=False),
            "flush": self._flush_sinks,
            "why": self._explain_change,
        }

    def _snapshot(self) -> Snapshot:
        return self._health.snapshot(self.runtime, self._values)

    def _submit_lab_result(self, name: str, sample_time: int, value: float) -> Future[str]:
        return self.inbox.submit(lambda: self._add_lab_result(name, sample_time, value))

    def _add_lab_result(self, name: str, sample_time: int, value: float) -> str:
        return self._tell_sensor(name, lambda sensor: sensor.add_lab_result(sample_time, value))

    def _tell_sensor(self, name: str, tell: Callable[[SensorWithShadow], str]) -> str:
        """Give a sensor a person's word, and save that sensor at once. Call this between scans."""
        self.runtime.config.sensor(name)  # This refuses an unknown name.
        sensor = self.runtime.sensors[name]
        try:
            return tell(sensor)
        finally:  # Even a lab result that is not used may count against the estimate.
            self.state.save(_histories_of(sensor.running_sensors))

    def _explain_change(self, name: str, since: int) -> object:
        from softsense.gateway.why.change import explain_change  # A gateway that is never asked does not load it.

        self._flush_sinks()
        return explain_change(self.runtime.config, name, since)

    def _flush_sinks(self) -> None:
        for sink in self.sinks.by_kind.values():
            writing = self.inbox.run_between_scans(sink.flush)
            if writing:
                writing.result()

    # Taking up a reload

    def adopt(self, runtime: Runtime) -> None:
        """Go on with another runtime. What it shares with the old one is not disturbed. Call this between scans."""
        old = self.runtime
        self.runtime = runtime
        recent_scans = _scan_buffer_for(runtime)
        recent_scans.take_over(self._recent_scans, list(runtime.columns), runtime.unchanged_columns(old))
        self._recent_scans = recent_scans

        old_sensors = set(old.running_sensors)
        self.state.retire(_histories_of(old_sensors - set(runtime.running_sensors)))
        stamps, values = recent_scans.samples()
        for sensor in runtime.running_sensors:
            sensor.use_columns(runtime.columns)
            if sensor not in old_sensors:
                saved_limit = self._saved_limit(sensor)
                saved = self.state.take_history(sensor.name, sensor.correction_key)
                sensor.warm_up(stamps, values, saved, recent_scans.doubts(), clock_lead=self._clock.lead_at_last_scan)
                sensor.resume_limit(saved_limit)

        old_pollers = set(old.pollers.values())
        new_pollers = set(runtime.pollers.values())
        for poller in old_pollers - new_pollers:
            poller.stop()
        for poller in new_pollers - old_pollers:
            poller.start()

        self._values = values[-1] if len(values) else self._no_values()
        self._health.announce_at_next_scan()


def _scan_buffer_for(runtime: Runtime) -> ScanBuffer:
    longest = max((sensor.history_needed for sensor in runtime.running_sensors), default=0)
    return ScanBuffer(scan=runtime.config.gateway.scan, tag_count=len(runtime.columns), look_back=longest)


def _histories_of(sensors: Iterable[RunningSensor], *, brief: bool = False) -> list[SavedHistory]:
    histories = (sensor.export_history(brief=brief) for sensor in sensors)
    return [history for history in histories if history]

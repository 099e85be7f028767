"""The slow work of changing a running gateway, in a thread of its own; and the requests of the control port."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from softsense.errors import InputError
from softsense.gateway.clock.scan_clock import Scan
from softsense.gateway.config.load import Config, load_config
from softsense.gateway.reload.runtime import Runtime
from softsense.times import SECOND, format_duration

if TYPE_CHECKING:
    from softsense.gateway.scan_loop import Gateway

log = logging.getLogger(__name__)

T = TypeVar("T")

LOOK_EVERY = 5 * SECOND  # at the model files. A config is read only when asked: it may be half edited


class Reloader:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway, self._worker, self._looked = gateway, ThreadPoolExecutor(1, "keeper"), -math.inf
        self._work: Future[Any] = self._worker.submit(self._settle_in, None, gateway.plan)
        self.requests: dict[str, Callable[..., object]] = {
            "status": lambda: self._between_scans(gateway.snapshot),
            "lab": lambda *result: self._between_scans(lambda: gateway.take_lab(*result)),
            "reload": lambda: self._worker.submit(self._reload, True).result(),
            "models": lambda: self._worker.submit(self._reload, False).result(),
            "flush": self._flush,
        }

    def look(self, scan: Scan, reload: bool) -> None:
        """From the scan loop."""
        if reload:
            self._work = self._worker.submit(self._reload, True)
        elif scan.start - self._looked >= LOOK_EVERY and self._work.done():
            self._looked = scan.start
            self._work = self._worker.submit(lambda: self._gateway.plan.files.changed() and self._reload(False))

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _reload(self, with_config: bool) -> dict[str, tuple[str, str | None]]:
        """Give each sensor's model, and what is wrong with its file. If anything is refused, nothing changes."""
        gateway, old = self._gateway, self._gateway.plan
        try:
            config: Config = load_config(old.config.path) if with_config else old.config
            plan = Runtime(config, gateway.deliver, old)
            gateway.state.reserve(config.sensors)
            put_to_work = gateway.outlets.change(config, gateway.context(plan), self._between_scans)
        except Exception as error:
            log.warning("nothing was changed: %s", error, exc_info=not isinstance(error, InputError))
            raise

        def switch() -> None:
            gateway.adopt(plan)
            put_to_work()

        self._between_scans(switch)
        self._settle_in(old, plan)
        if with_config:
            log.info("%s has been read again", config.path)
        return {name: (post.live.bundle.id, plan.files.problems.get(name)) for name, post in plan.posts.items()}

    def _settle_in(self, old: Runtime | None, plan: Runtime) -> None:
        for name, post in plan.posts.items():
            if post is not (old and old.posts.get(name)):
                shadow = f", with {post.shadow.bundle.id} as its shadow" if post.shadow else ""
                look_back = format_duration(post.live.bundle.spec.look_back)
                log.info("%s runs model %s, which looks back %s%s", name, post.live.bundle.id, look_back, shadow)
                if unwatched := post.live.unwatched:
                    log.warning("%s cannot notice a change in %s; add to [tags] any that the PLC has", name, unwatched)
        for name, problem in plan.files.problems.items():
            log.warning("%s: %s", name, problem)
        plan.files.keep_copies()

    def _flush(self) -> None:
        recorder: Any = self._gateway.outlets.sinks.get("recorder")
        if hasattr(recorder, "flush"):
            self._between_scans(recorder.flush).result()

    def _between_scans(self, job: Callable[[], T]) -> T:
        result = self._gateway.between_scans(job)
        while not result.done():
            if self._gateway.stopping:
                raise InputError("the gateway is stopping")
            with suppress(TimeoutError):
                result.exception(0.1)
        return result.result()

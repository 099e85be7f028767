"""Serves the page. The scan loop only leaves its newest values here, and no page ever waits on it to read them."""

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.correction.references import ReferenceResult
from softsense.sinks import Context, Message, Sink
from softsense.sinks.health import GatewayHealth
from softsense.sinks.listener import ServerThread, listen_on, serving
from softsense.sinks.recorder.file import StoredReference
from softsense.sinks.web.access import Access
from softsense.sinks.web.api import Api
from softsense.sinks.web.events import Events, now_stamp
from softsense.sinks.web.exchange import http_exchange
from softsense.sinks.web.live import Live
from softsense.sinks.web.settings import Settings
from softsense.sinks.web.tls import server_context
from softsense.sinks.web.trend.history import MAX_SPAN, History

__all__ = ["Settings", "open_sink"]

log = logging.getLogger(__name__)

INDEX_EVERY_SECONDS = 30 * 60  # What is newer fits one turn of the index, which the next trend takes first.


class WebPage(Sink):
    def __init__(self, settings: Settings, context: Context) -> None:
        self._settings = settings
        self._secrets = _secret_contents(settings)
        self._events = Events()
        self._history = History(context.state_dir, _units(context))
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="web worker")
        self._api = Api(Access(settings), Live(context, self._events), self._history, self._worker)
        exchange = http_exchange(self._api.answer, server_context(settings))
        self._server = ServerThread("web", self._running(serving(listen_on(settings.host, settings.port), exchange)))
        self._events.add(context.gateway_name, "The page has started. Earlier events are in the gateway's log.")
        log.info("the page is at %s", settings.url)

    def publish(self, messages: list[Message]) -> None:
        live = self._api.live
        for message in messages:
            before = live.newest.get(message.sensor)
            live.newest[message.sensor] = message
            self._events.note_estimate(message.sensor, before.payload if before else None, message.payload)
            self._history.add_estimate(message)

    def on_references(self, sensor: str, results: list[ReferenceResult]) -> None:
        for result in results:
            self._history.add_reference(StoredReference.of(sensor, result))
            if not result.from_analyser:
                self._events.note_lab_result(sensor, result)

    def on_scan(self, stamp: int, values: Floats) -> None:
        self._api.live.take_scan(values)

    def on_status(self, health: GatewayHealth) -> None:
        self._events.note_health(self._api.live.health, health)
        self._api.live.health = health

    def can_keep(self, context: Context) -> bool:
        """A reload takes up a new password or certificate, even under the old file's name."""
        return _secret_contents(self._settings) == self._secrets

    def on_reload(self, context: Context) -> None:
        earlier = self._api.live
        live = Live(context, self._events)
        live.newest = {name: message for name, message in earlier.newest.items() if context.fits(message)}
        live.health = earlier.health
        self._history.follow(_units(context))
        self._api.live = live

    def is_alive(self) -> bool:
        return self._server.is_alive()

    def close(self) -> None:
        self._server.close()
        self._worker.shutdown(wait=False, cancel_futures=True)

    @asynccontextmanager
    async def _running(self, server: AbstractAsyncContextManager[None]) -> AsyncIterator[None]:
        async with server:
            indexing = asyncio.create_task(self._keep_index())
            yield
            indexing.cancel()

    async def _keep_index(self) -> None:
        index = self._history.index
        loop = asyncio.get_running_loop()
        while True:
            with suppress(InputError, OSError):  # There may be no recording. A trend tells of any other cause.
                while not await loop.run_in_executor(self._worker, index.catch_up):
                    pass
                await loop.run_in_executor(self._worker, index.prune, now_stamp() - MAX_SPAN)
            await asyncio.sleep(INDEX_EVERY_SECONDS)


def _units(context: Context) -> dict[str, str]:
    return {name: bundle.spec.output.unit for name, bundle in context.sensors.items()}


def _secret_contents(settings: Settings) -> list[object]:
    contents: list[object] = [settings.password()]
    for path in filter(None, (settings.cert_file, settings.key_file)):
        with suppress(OSError):  # Loading the certificate says what is wrong with it.
            contents.append(Path(path).read_bytes())
    return contents


open_sink = WebPage

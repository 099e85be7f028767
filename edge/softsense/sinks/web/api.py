"""Answers each request with one of the page's files, or with JSON. docs/web.md describes the paths."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from softsense.errors import InputError, choose_from
from softsense.sinks.web.access import Access
from softsense.sinks.web.changes import CHANGES, make_change
from softsense.sinks.web.events import now_stamp
from softsense.sinks.web.exchange import Refusal, Request, Response
from softsense.sinks.web.live import Answer, Live
from softsense.sinks.web.trend.history import History
from softsense.times import HOUR, MAX_DURATION, parse_past_time

log = logging.getLogger(__name__)

T = TypeVar("T")

STATIC = Path(__file__).with_name("static")
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
MAX_WAITING_JOBS = 64  # A client that asks and hangs up must not fill the worker's queue.

Stamp = Annotated[int, msgspec.Meta(ge=0, le=2 * MAX_DURATION)]


class Query(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    sensor: str
    start: Stamp | None = msgspec.field(name="from", default=None)
    to: Stamp | None = None
    step: Stamp = 0
    since: Stamp = 0


class Api:
    """Runs in the server's thread. Whatever waits for the disk or the scan loop is left to the one `worker`."""

    def __init__(self, access: Access, live: Live, history: History, worker: Executor) -> None:
        self.live = live
        self._access = access
        self._history = history
        self._worker = worker
        self._waiting_jobs = 0
        # They are read once, so an upgrade on disk cannot give a running gateway a page that does not fit it.
        self._files = {
            f"/{path.name}": Response(path.read_bytes(), CONTENT_TYPES[path.suffix])
            for path in STATIC.iterdir()
            if path.suffix in CONTENT_TYPES
        }
        self._files["/"] = self._files["/index.html"]

    async def answer(self, request: Request) -> Response:
        self._access.check_host(request)
        if request.method == "GET" and request.path in self._files:
            return self._files[request.path]
        self._access.check_same_site(request)
        try:
            answer = await self._route(request)
        except (InputError, msgspec.MsgspecError, UnicodeError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
        except Refusal:
            raise
        except Exception:  # One request must not take the page from everyone else.
            log.exception("web: a request failed unexpectedly")
            raise Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "The request failed. The gateway's log says why.") from None
        head = {"gateway": self.live.context.gateway_name, "now": now_stamp(), "writable": self._access.allows_changes}
        return Response(msgspec.json.encode(head | answer))

    async def _route(self, request: Request) -> Answer:
        live = self.live
        match request.method, request.path:
            case "GET", "/api/sensors":
                return live.overview()
            case "GET", "/api/gateway":
                return live.gateway()
            case "GET", "/api/sensor":
                return live.sensor(_query(request, live).sensor)
            case "GET", "/api/trend":
                query = _query(request, live)
                return await self._in_worker(lambda: self._trend(query))
            case "GET", "/api/why":
                query = _query(request, live)
                since = query.since or now_stamp() - HOUR
                return {"why": await self._in_worker(lambda: live.context.ask("why", query.sensor, since))}
            case "POST", path if path in CHANGES:
                change = msgspec.json.decode(request.body, type=CHANGES[path])
                self._access.check_password(change.password)
                _check_sensor(change.sensor, live)
                return await self._in_worker(lambda: make_change(change, live.context, live.events))
        raise Refusal(HTTPStatus.NOT_FOUND, "There is nothing at this path for this method.")

    def _trend(self, query: Query) -> Answer:
        stop = now_stamp() + 1 if query.to is None else query.to
        start = stop - HOUR if query.start is None else query.start
        return self._history.trend(query.sensor, range(start, stop), query.step, query.since)

    async def _in_worker(self, job: Callable[[], T]) -> T:
        if self._waiting_jobs >= MAX_WAITING_JOBS:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The gateway is busy. Try again in a moment.")
        self._waiting_jobs += 1
        try:
            return await asyncio.wrap_future(self._worker.submit(job))
        finally:
            self._waiting_jobs -= 1


def _query(request: Request, live: Live) -> Query:
    given: dict[str, object] = dict(request.query)
    for name in given.keys() & {"from", "to", "since"}:
        if not request.query[name].isdecimal():
            given[name] = parse_past_time(request.query[name], now_stamp())
    query = msgspec.convert(given, Query, strict=False)
    _check_sensor(query.sensor, live)
    return query


def _check_sensor(name: str, live: Live) -> None:
    if name not in live.context.sensors:
        raise Refusal(HTTPStatus.NOT_FOUND, f"There is no such sensor; {choose_from(live.context.sensors)}.")

"""Checks what the page needs besides its port."""

from collections.abc import Iterator

from softsense.commission.findings import Finding
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.sinks.web.access import Access
from softsense.sinks.web.settings import Settings
from softsense.sinks.web.tls import server_context


def check_web_page(config: Config) -> Iterator[Finding]:
    settings = config.sinks.get("web")
    if not isinstance(settings, Settings):
        return
    try:
        access = Access(settings)
        server_context(settings)
    except InputError as error:
        yield Finding("output", "web", "fail", str(error), remedy="correct that in [web]")
        return
    rights = "takes changes with its password" if access.allows_changes else "is read-only"
    past = "" if "recorder" in config.sinks else "; without [recorder], its trend has only the newest estimates"
    yield Finding("output", "web", "pass", f"the page at {settings.url} {rights}{past}")

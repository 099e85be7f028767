"""What the commands that read the gateway's recording share."""

from contextlib import suppress
from pathlib import Path

from softsense.gateway.config.load import Config
from softsense.gateway.control_port import NotRunning, ask_gateway
from softsense.sinks.recorder.file import FILE

END_OF_TIME = 2**62  # ms; no stamp is this far from 1970, in either direction


def stamps_between(first: int | None, last: int | None) -> range:
    """Give the stamps from --from to --to, with both included. An option that is not given sets no limit."""
    start = -END_OF_TIME if first is None else first
    end = END_OF_TIME if last is None else last
    return range(start, end + 1)


def flushed_recording(config: Config) -> Path:
    """Give the recording's path, once any running gateway has written to it what it held in memory."""
    with suppress(NotRunning):
        ask_gateway(config, "flush")
    return config.state_dir / FILE

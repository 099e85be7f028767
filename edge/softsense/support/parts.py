"""Gathers each part of the support file as plain data. What cannot be had raises, and is noted by the caller."""

import os
import platform
import shutil
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

from softsense import __version__
from softsense.bundle import load
from softsense.errors import InputError
from softsense.gateway.config.load import Config, GatewaySettings
from softsense.gateway.control_port import NotRunning, ask_gateway
from softsense.sinks.recorder import file as recording
from softsense.times import SECOND, format_stamp

SERVICE = "softsense"
JOURNAL_LINES = 5_000  # A gateway logs only changes, so these cover weeks.
JOURNAL_SECONDS = 30  # An SD card may be slow.
MAX_LOG_BYTES = 2**20  # from the end of a log file
MAX_FILES_LISTED = 500
MAX_RECENT_CELLS = 1_000_000  # With more, the file would be too large for a mail.
CELLS_AN_ESTIMATE = 20


def versions() -> dict[str, Any]:
    return {
        "softsense": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "libraries": dict(sorted((str(library.name), library.version) for library in metadata.distributions())),
    }


def status(config_path: Path, state_dir: Path) -> Any:
    """Only the state folder is needed, so a gateway still answers after its config has been broken."""
    gateway = GatewaySettings(name="", state_dir=str(state_dir.absolute()))
    config = Config(path=config_path, gateway=gateway, sources={}, tags={}, sensors={}, sinks={})
    try:
        answer = ask_gateway(config, "status", any_config=True)
    except NotRunning:
        raise InputError("no gateway is running.") from None
    with suppress(NotRunning, InputError):
        ask_gateway(config, "flush", any_config=True)  # so that the recent data reach up to now
    return answer


def models(config: Config) -> dict[str, Any]:
    """Give what each model says about itself, without its weights."""
    described: dict[str, Any] = {}
    for name, sensor in config.sensors.items():
        try:
            bundle = load(config.locate(sensor.model))
        except InputError as error:
            described[name] = str(error)
        else:
            described[name] = msgspec.to_builtins({"id": bundle.id, "training": bundle.manifest.training})
    return described


def state_files(state_dir: Path) -> dict[str, Any]:
    """Give the names, sizes and times of the files, and none of their content."""
    files = {}
    for path in sorted(state_dir.iterdir())[:MAX_FILES_LISTED]:
        facts = path.lstat()
        files[path.name] = {"bytes": facts.st_size, "changed": format_stamp(round(facts.st_mtime * SECOND))}
    return {"free_bytes": shutil.disk_usage(state_dir).free, "files": files}


def journal() -> str:
    words = ["journalctl", "--unit", SERVICE, "--lines", str(JOURNAL_LINES), "--output", "short-iso", "--quiet"]
    done = subprocess.run(words, capture_output=True, timeout=JOURNAL_SECONDS, check=False)
    if not done.stdout:
        raise InputError("the journal shows nothing of the service; run this as root, or give --log.")
    return done.stdout.decode(errors="replace")


def end_of_log(path: Path) -> str:
    with path.open("rb") as file:
        start = max(file.seek(0, os.SEEK_END) - MAX_LOG_BYTES, 0)
        file.seek(start)
        content = file.read(MAX_LOG_BYTES)
    if start:  # The first line is cut, and the rest of a secret would not be known for one.
        content = content.partition(b"\n")[2]
    return content.decode(errors="replace")


def recent(state_dir: Path, length: int) -> list[dict[str, Any]]:
    """Give the batches of the recording's last `length` ms, oldest first. The gateway may have stopped long ago."""
    newest_first = []
    end = None
    cells = 0
    for batch in recording.batches(state_dir / recording.FILE, newest_first=True):
        if batch.times:
            end = end or batch.times[-1]
            if batch.times[-1] <= end - length:
                break
        columns = batch.columns(batch.tags).T.tolist()
        newest_first.append(
            {
                "time": [format_stamp(stamp) for stamp in batch.times],
                "tags": dict(zip(batch.tags, columns, strict=True)),
                "estimates": [{"sensor": name, **msgspec.to_builtins(payload)} for name, payload in batch.estimates],
                "references": [msgspec.structs.asdict(reference) for reference in batch.references],
            }
        )
        cells += len(batch.times) * len(batch.tags) + CELLS_AN_ESTIMATE * len(batch.estimates)
        if cells > MAX_RECENT_CELLS:
            break
    return newest_first[::-1]

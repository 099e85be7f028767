"""Writes the support file, a zip. Every part goes through the scrubber, and one that fails leaves the others alone."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec

from softsense.errors import InputError
from softsense.files import replacing
from softsense.gateway.config.load import load_config
from softsense.gateway.control_port import KEY_FILE
from softsense.support import parts
from softsense.support.config_copy import ConfigCopy, secrets_in, secrets_in_environment
from softsense.support.scrubber import Scrubber
from softsense.times import SECOND, format_stamp

FIRST_ENTRY = "softsense-support.txt"


def write_support_file(out: Path, config_path: Path, logs: Sequence[Path], recent: int) -> list[str]:
    """`recent` is how many ms of the recording to add. Give a line for each part that was left out, and why."""
    copy = ConfigCopy(config_path)
    control_key = [line.rpartition(" ")[2] for line in secrets_in(copy.state_dir / KEY_FILE)]
    scrubber = Scrubber([*copy.secrets, *control_key, *secrets_in_environment()])
    gatherers: dict[str, Callable[[], Any]] = {
        "config.json": lambda: copy.content,
        "versions.json": parts.versions,
        "models.json": lambda: parts.models(load_config(config_path)),
        "status.json": partial(parts.status, config_path, copy.state_dir),
        "state-files.json": partial(parts.state_files, copy.state_dir),
        "journal.txt": parts.journal,
        **{f"log-{number}.txt": partial(parts.end_of_log, log) for number, log in enumerate(logs, 1)},
    }
    if recent:
        gatherers["recent.json"] = partial(parts.recent, copy.state_dir, recent)
    entries = {}
    omissions = []
    for name, gather in gatherers.items():
        try:
            entries[name] = _encode(scrubber.data(gather()))
        except Exception as error:  # This command is needed most when the unexpected has happened.
            cause = str(error) if isinstance(error, InputError | OSError) else repr(error)
            omissions.append(scrubber.text(f"{name} was left out: {cause}"))
    summary = [f"Written at {format_stamp(round(time.time() * SECOND))}.", *omissions, ""]
    with replacing(out) as file, ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for name, content in {FIRST_ENTRY: _encode("\n".join(summary)), **entries}.items():
            archive.writestr(name, content)
    return omissions


def _encode(part: Any) -> bytes:
    if isinstance(part, str):
        return part.encode(errors="backslashreplace")
    return msgspec.json.format(msgspec.json.encode(part), indent=1)

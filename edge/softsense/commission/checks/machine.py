"""The gateway's own clock, memory, disk and ports."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from softsense.commission.checks.models import LoadedModel
from softsense.commission.findings import Finding
from softsense.gateway.clock.scan_clock import this_moment
from softsense.gateway.config.load import Config
from softsense.sinks import Unavailable
from softsense.sinks.listener import listen_on
from softsense.times import DAY, format_stamp, parse_stamp

RELEASED = "2026-12-01T00:00Z"  # no clock that is right shows an earlier time
TIME_ZONE_SLACK = DAY  # the training data's stamps may be in another time zone than they claim
MIN_FREE_MB = 50  # for the saved state, beyond what the spool and the recorder may take
CONTROLLERS = Path("/sys/fs/cgroup/cgroup.controllers")  # what the Linux kernel can limit
LISTENING_SINKS = ("modbus_server", "opcua_server", "metrics", "web")


def check_clock(models: Sequence[LoadedModel]) -> Finding:
    """Check that the time is possible, and that a time service keeps it."""
    now = this_moment()
    shown = format_stamp(round(now.wall))
    remedy = "point it at the plant's time server, or fit a real-time clock"
    trainings = [model.bundle.manifest.training for model in models]
    end_of_training = max((training.last for training in trainings if training), default=0)
    if now.wall < parse_stamp(RELEASED):
        return Finding("clock", "time", "fail", f"{shown} is long past", remedy=f"set the clock; then {remedy}")
    if now.wall < end_of_training - TIME_ZONE_SLACK:
        detail = f"{shown} is before the end of the training data"
        return Finding("clock", "time", "warn", detail, remedy="check the date")
    if not now.synchronised:
        return Finding("clock", "time", "warn", f"{shown}, kept by no time service", remedy=remedy)
    return Finding("clock", "time", "pass", f"{shown}, synchronised")


def check_memory_cap() -> Iterator[Finding]:
    """Check that the kernel can hold the service to its memory cap. Raspberry Pi OS starts with that switched off."""
    if not CONTROLLERS.exists():
        return
    if "memory" in CONTROLLERS.read_text(encoding="ascii").split():
        yield Finding("memory", "cap", "pass", "the kernel can hold the service to its cap")
    else:
        remedy = "add cgroup_enable=memory to the kernel's command line, as the board profile does, and reboot"
        yield Finding("memory", "cap", "warn", "the service's cap does nothing on this kernel", remedy=remedy)


def check_disk(config: Config) -> Finding:
    """Check that the state folder can be written, and has room.

    This makes no folder and leaves no file, because the gateway may run as another user.
    """
    folder = next(path for path in (config.state_dir, *config.state_dir.absolute().parents) if path.exists())
    try:
        free_mb = shutil.disk_usage(folder).free // 2**20
        tempfile.NamedTemporaryFile(dir=folder).close()
    except OSError as error:
        detail = f"{config.state_dir} cannot be written: {error.strerror}"
        remedy = "set gateway.state_dir to a folder that this user may write"
        return Finding("disk", "state", "fail", detail, remedy=remedy)
    wanted_mb = sum(getattr(sink, "spool_mb", 0) + getattr(sink, "keep_mb", 0) for sink in config.sinks.values())
    detail = f"{free_mb:,} MB are free in {folder}, and stored estimates and the recorder may take {wanted_mb:,}"
    if free_mb >= wanted_mb + MIN_FREE_MB:
        return Finding("disk", "state", "pass", detail)
    remedy = "free some space, or lower spool_mb and keep_mb"
    return Finding("disk", "state", "warn" if free_mb >= MIN_FREE_MB else "fail", detail, remedy=remedy)


def check_ports(config: Config) -> Iterator[Finding]:
    """Check that each sink that is a server can listen where the config says."""
    for kind in LISTENING_SINKS:
        settings: Any = config.sinks.get(kind)
        if settings is not None:
            yield _check_port(kind, settings.host, settings.port)


def _check_port(kind: str, host: str, port: int) -> Finding:
    try:
        listen_on(host, port).close()
    except Unavailable as error:
        remedy = "give it a free port, and one of this machine's addresses"
        return Finding("output", kind, "fail", str(error), remedy=remedy)
    return Finding("output", kind, "pass", f"it can listen on {host}:{port}")

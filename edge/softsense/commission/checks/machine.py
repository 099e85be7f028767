"""The gateway's own clock, disk and ports."""

import shutil
import socket
import tempfile
from collections.abc import Iterator, Sequence

from softsense.commission.checks.models import Tried
from softsense.commission.findings import Finding
from softsense.gateway.clock.scan_clock import this_moment
from softsense.gateway.config.load import Config
from softsense.times import DAY, format_stamp, parse_stamp

RELEASED = "2026-12-01T00:00Z"  # no clock that is right shows an earlier time
MIN_FREE_MB = 50


def check_clock(tried: Sequence[Tried]) -> Finding:
    now = this_moment()
    detail, remedy = format_stamp(round(now.wall)), "point it at the plant's time server, or fit a real-time clock"
    newest = max((own.bundle.manifest.training.last for own in tried if own.bundle.manifest.training), default=0)
    if now.wall < parse_stamp(RELEASED):
        return Finding("clock", "time", "fail", f"{detail} is long past", f"set the clock; then {remedy}")
    if now.wall < newest - DAY:
        return Finding("clock", "time", "warn", f"{detail} is before the end of the training data", "check the date")
    if not now.synchronised:
        return Finding("clock", "time", "warn", f"{detail}, kept by no time service", remedy)
    return Finding("clock", "time", "pass", f"{detail}, synchronised")


def check_disk(config: Config) -> Finding:
    """It leaves nothing behind, since the gateway may run as another user."""
    folder = next(own for own in (config.state_dir, *config.state_dir.absolute().parents) if own.exists())
    try:
        free = shutil.disk_usage(folder).free // 2**20
        tempfile.NamedTemporaryFile(dir=folder).close()
    except OSError as error:
        detail = f"{config.state_dir} cannot be written: {error.strerror}"
        return Finding("disk", "state", "fail", detail, "set gateway.state_dir to a folder that this user may write")
    wanted = sum(getattr(own, key, 0) for own in config.sinks.values() for key in ("spool_mb", "keep_mb"))
    detail = f"{free:,} MB are free in {folder}, and the spool and recorder may take {wanted:,}"
    if free >= wanted + MIN_FREE_MB:
        return Finding("disk", "state", "pass", detail)
    remedy = "free some space, or lower spool_mb and keep_mb"
    return Finding("disk", "state", "warn" if free >= MIN_FREE_MB else "fail", detail, remedy)


def check_ports(config: Config) -> Iterator[Finding]:
    for kind in ("modbus_server", "metrics"):
        if kind in config.sinks:
            host, port = (getattr(config.sinks[kind], key) for key in ("host", "port"))
            try:
                socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
                yield Finding("output", kind, "pass", f"it can listen on {host}:{port}")
            except OSError as error:
                detail = f"it cannot listen on {host}:{port}: {error.strerror}"
                yield Finding(
                    "output", kind, "fail", detail, "give it a free port, and one of this machine's addresses"
                )

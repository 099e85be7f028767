"""Where things go, and changing them so that a power cut leaves the old or the new."""

import os
import subprocess
from pathlib import Path

HOME = Path("/opt/softsense")
RELEASES = HOME / "releases"
CURRENT = HOME / "current"
PREVIOUS = HOME / "previous"
FALLBACK = HOME / "fallback"  # there only while the current release has yet to pass its health check
COMMAND = Path("/usr/local/bin/softsense")
SETTINGS = Path("/etc/softsense")
STATE = Path("/var/lib/softsense")
CONFIG = SETTINGS / "gateway.toml"
UNIT = Path("/etc/systemd/system/softsense.service")
MODULES = Path("/etc/modules-load.d/softsense.conf")
LOCK = Path("/run/softsense-install.lock")


class Refusal(Exception):
    """Something that the technician can fix. The message names the cause and the remedy."""


def run(*words: str | Path) -> str:
    done = subprocess.run(words, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Refusal(f"`{' '.join(map(str, words))}` failed:\n{done.stderr.strip()}")
    return done.stdout


def target_of(link: Path) -> Path | None:
    return link.readlink() if link.exists() else None


def point(link: Path, target: Path) -> None:
    partial = _partial(link)
    partial.symlink_to(target)
    move(partial, link)


def copy(source: Path, path: Path) -> None:
    partial = _partial(path)
    with partial.open("wb") as file:
        file.write(source.read_bytes())
        file.flush()
        os.fsync(file.fileno())
    move(partial, path)


def move(source: Path, path: Path) -> None:
    source.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def _partial(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    return partial

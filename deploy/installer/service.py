"""The service's user, folders and unit."""

import grp
import pwd
import subprocess
from pathlib import Path

from places import COMMAND, CURRENT, MODULES, SETTINGS, STATE, UNIT, copy, point, run

USER = "softsense"


def prepare() -> None:
    if USER not in {group.gr_name for group in grp.getgrall()}:
        run("groupadd", "--system", USER)
    if USER not in {user.pw_name for user in pwd.getpwall()}:
        place = ("--home-dir", str(STATE), "--no-create-home", "--shell", "/usr/sbin/nologin")
        run("useradd", "--system", "--gid", USER, "--groups", "dialout", *place, USER)
    for folder in (SETTINGS, STATE):
        folder.mkdir(0o750, parents=True, exist_ok=True)
    link = SETTINGS / "state"
    if not link.is_symlink():
        if link.exists():  # from a gateway that was run by hand; its seq and its spool must go on
            run("cp", "--archive", f"{link}/.", STATE)
            link.rename(SETTINGS / "state.moved")
        link.symlink_to(STATE)


def switch_to(release: Path) -> None:
    """The running gateway keeps its own release until it is restarted."""
    point(CURRENT, release)
    point(COMMAND, CURRENT / "softsense")
    copy(release / "softsense.service", UNIT)
    copy(release / "modules.conf", MODULES)
    run(release / "mend-access")
    run("systemctl", "daemon-reload")
    # It fails where the kernel has them built in, or lacks them; neither matters.
    subprocess.run(["sh", "-c", "modprobe --all usbserial cdc_acm"], capture_output=True)


def enable() -> None:
    run("systemctl", "enable", UNIT.name)


def restart() -> bool:
    """Wait until the gateway says that it is ready."""
    return subprocess.run(["systemctl", "restart", UNIT.name], capture_output=True).returncode == 0


def remove() -> None:
    if UNIT.exists():
        run("systemctl", "disable", "--now", UNIT.name)
    for path in (UNIT, MODULES):
        path.unlink(missing_ok=True)
    if COMMAND.is_symlink():
        COMMAND.unlink()
    run("systemctl", "daemon-reload")


def show(name: str) -> str:
    return run("systemctl", "show", "--value", "--property", name, UNIT.name).strip()


def last_words() -> str:
    words = ["journalctl", "--unit", UNIT.name, "--lines", "15", "--output", "cat", "--no-pager"]
    return subprocess.run(words, capture_output=True, text=True, errors="replace").stdout

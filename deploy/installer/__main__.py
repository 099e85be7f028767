"""Install or upgrade softsense from this kit, roll it back, or uninstall it. Config, models and state are kept."""

import argparse
import fcntl
import io
import os
import shutil
import signal
import sys
from pathlib import Path

import health
import releases
import service
from contents import read_kit
from places import CONFIG, CURRENT, FALLBACK, HOME, LOCK, PREVIOUS, SETTINGS, STATE, Refusal, move, point, target_of


def install(options: argparse.Namespace) -> int:
    release = releases.unpack(read_kit(Path(__file__).resolve().parents[1]))
    service.prepare()
    if release == target_of(CURRENT) and not FALLBACK.exists():
        service.switch_to(release)
        service.enable()
        print(f"{release.name} is installed already.")
        return 0
    return change_to(release, options)


def rollback(options: argparse.Namespace) -> int:
    release = target_of(FALLBACK) or target_of(PREVIOUS)
    if not release:
        raise Refusal("there is no earlier release to go back to. Run install.sh in the kit of the one that you want.")
    return change_to(release, options)


def uninstall(_: argparse.Namespace) -> int:
    service.remove()
    if HOME.exists():
        CURRENT.unlink(missing_ok=True)
        shutil.rmtree(HOME)
    print(f"softsense is uninstalled. {SETTINGS}, {STATE} and the user that owns them are kept.")
    return 0


def change_to(release: Path, options: argparse.Namespace) -> int:
    """Switch to a release, check its health, and go back to the old one if it fails. Give the exit status."""
    interrupted = FALLBACK.exists()
    old = target_of(FALLBACK) or target_of(CURRENT)
    # Someone may have stopped it for work on the plant, and it may write to a PLC.
    stopped = bool(old) and not interrupted and service.show("ActiveState") == "inactive"
    needed = health.working(health.read_status())
    if old:
        point(FALLBACK, old)
    service.switch_to(release)
    service.enable()
    if not CONFIG.exists():
        outcome = f"is installed. Write {CONFIG}, then run: sudo systemctl start softsense"
    elif stopped:
        outcome = "is installed, but unchecked, as the service was stopped. Run: sudo systemctl start softsense"
    else:
        print(f"Starting {release.name} and checking its health")
        fault = health.start_and_check(needed, options.settle, options.patience)
        if fault:
            print(f"{service.last_words()}\n{release.name} failed its health check: {fault}.", file=sys.stderr)
            fall_back(None if old == release else old)
            return 1
        outcome = "is installed and running."
    if old and old != release:
        move(FALLBACK, PREVIOUS)
    FALLBACK.unlink(missing_ok=True)
    releases.prune()
    print(release.name, outcome)
    return 0


def fall_back(old: Path | None) -> None:
    remedy = f"Find the cause with: sudo softsense commission {CONFIG}"
    if old:
        service.switch_to(old)
        state = "which is running again." if service.restart() else f"which does not start either. {remedy}"
        remedy = f"Rolled back to {old.name}, {state}"
    FALLBACK.unlink(missing_ok=True)
    releases.prune()
    print(remedy, file=sys.stderr)


def main() -> int:
    actions = {action.__name__: action for action in (install, rollback, uninstall)}
    parser = argparse.ArgumentParser("sudo sh install.sh", description=__doc__)
    parser.add_argument("action", nargs="?", choices=actions, default="install")
    parser.add_argument("--settle", type=float, default=10, help="seconds for which it must be well (default: 10)")
    parser.add_argument("--patience", type=float, default=60, help="seconds that it has to get well (default: 60)")
    options = parser.parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    os.umask(0o022)
    os.environ["PATH"] = "/usr/sbin:/usr/bin:/sbin:/bin"
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a dropped SSH link must not end it between switch and check
    try:
        if os.geteuid():
            raise Refusal("this needs root. Run: sudo sh install.sh")
        if not Path("/run/systemd/system").exists():
            raise Refusal("this system does not run systemd. Install with pip, or use the container.")
        with LOCK.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return actions[options.action](options)
    except BlockingIOError:
        print("Error: another install.sh is running. Wait for it to end.", file=sys.stderr)
    except Refusal as refusal:
        print(f"Error: {refusal}", file=sys.stderr)
    except OSError as error:
        print(f"Error: {error}. Make room or make the disk writable, and run this again.", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted. Run this again to finish.", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())

"""Finding, starting and waiting for other programs."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from itertools import count

import pytest

# These lie below the ports that systems give to clients.
FIRST_PORT = 16_000
PORTS_A_WORKER = 2_000
WORKERS = 8
_turns = count(os.getpid() * 97)  # Another run on the same machine starts elsewhere.


def unavailable(what):
    """Skip the test. Under `.ci/run`, which installs everything, fail it instead."""
    if os.environ.get("SOFTSENSE_NO_SKIP"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed", allow_module_level=True)


def program(name):
    """Return the path of a program, or skip the test."""
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
    location = shutil.which(name, path=path)
    if location is None:
        unavailable(name)
    return location


def library(name):
    """Skip the test unless a Python library is installed."""
    if not find_spec(name):
        unavailable(name)


def free_port():
    """Give a port of this worker. One that the system chose might go to a client before its server starts."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % WORKERS
    while True:
        port = FIRST_PORT + worker * PORTS_A_WORKER + next(_turns) % PORTS_A_WORKER
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition, timeout=20):
    """Call `condition` until its result is true, and return that. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def softsense(*words, cwd=None, status=0):
    """Run the command as a user would. `status` is the expected exit status, or a tuple of them."""
    command = [sys.executable, "-m", "softsense", *map(str, words)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", env=os.environ | {"PYTHONUTF8": "1"})
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode in (status if isinstance(status, tuple) else [status]), done.stderr
    return done


def fill_disk(folder):
    """Leave no room on the disk, until the file `filler` is deleted."""
    with (folder / "filler").open("ab", 0) as file, suppress(OSError):
        while file.write(bytes(4096)):
            pass

"""The worker processes that a command starts."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from joblib import cpu_count

from peers.programs import wait_for

ONE_BUSY_AND_ONE_IDLE = """
import time
from functools import partial
from softsense_train.parallel import run_jobs
for number, _ in run_jobs([partial(time.sleep, 600), partial(time.sleep, 0)], 2, "Waiting", slow=True):
    print(number, flush=True)
"""


def running_in_session(session):
    """List the processes of a session that have not ended."""
    pids = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, its_session, *_ = path.read_text().rpartition(")")[2].split()
            if int(its_session) == session and state != "Z":
                pids.append(int(path.parent.name))
    return pids


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or cpu_count() < 2, reason="it needs Linux's /proc, and two cores")
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL"])
def test_no_worker_outlives_a_command_that_is_ended(stop):
    words = [sys.executable, "-c", ONE_BUSY_AND_ONE_IDLE]
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as command:
        try:
            assert command.stdout.readline() == b"1\n"
            assert len(running_in_session(command.pid)) >= 3
            command.send_signal(signal.Signals[stop])
            wait_for(lambda: not running_in_session(command.pid))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(command.pid, signal.SIGKILL)

"""The worker processes and the threads that a command starts."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from joblib import cpu_count

from peers.programs import wait_for
from softsense_train import parallel, threads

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


def test_no_thread_is_left_for_a_forked_process_to_wait_on(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 2)
    used = threads.side_by_side(lambda _: threading.current_thread(), range(4))
    assert not any(thread.is_alive() for thread in used)


def test_work_that_has_not_begun_is_dropped_after_ctrl_c(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 2)
    begun = []

    def work(number):
        begun.append(number)
        if not number:
            raise KeyboardInterrupt
        threading.Event().wait(0.05)

    with pytest.raises(KeyboardInterrupt):
        threads.side_by_side(work, range(100))
    assert len(begun) < 50


@pytest.mark.slow
@pytest.mark.skipif(not 2 <= cpu_count() <= parallel.MAX_WORKERS, reason="it needs a worker on each core")
def test_workers_that_fill_the_cores_start_no_threads():
    def uses_threads():
        return threads.side_by_side(lambda _: threading.get_ident(), range(2)) != [threading.get_ident()] * 2

    assert uses_threads()
    results = parallel.run_jobs([uses_threads] * cpu_count(), cpu_count(), "Asking", slow=True)
    assert not any(answer for _, answer in results)

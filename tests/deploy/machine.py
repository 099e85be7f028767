"""A blank gateway with real systemd and only a loopback network, in namespaces of its own."""

import ctypes
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from peers.programs import program, unavailable, wait_for

BOOT = Path(__file__).with_name("boot.sh")
PATH = "/usr/local/bin:/usr/sbin:/usr/bin"


class Machine:
    def __init__(self, folder, sysroot=""):
        self.stick, self._folder, self._sysroot, self._process = folder / "stick", folder, sysroot, None
        self.stick.mkdir()

    def start(self):
        program("systemctl")
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        tree = next((place for _, place, kind, *_ in mounts if kind == "cgroup2"), "")
        if os.geteuid() or not os.access(tree, os.W_OK):
            unavailable("the right to make namespaces and a control group")
        our_group = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
        self._group = Path(tree + our_group) / f"softsense-test-{os.getpid()}"
        self._group.mkdir()
        rest = "unshare --mount --net --pid --ipc --uts --cgroup --kill-child bash"
        words = ["unshare", "--user", "sh", "-c", f'echo; read _; exec {rest} "$@"', "sh"]
        self._process = subprocess.Popen(
            [*words, BOOT, self._folder, self._sysroot],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": PATH},
        )
        self._process.stdout.readline()
        outer = self._process.pid
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{outer}/{name}").write_text("0 0 65536")
        (self._group / "cgroup.procs").write_text(str(outer))
        self._process.stdin.write(b"\n")
        self._process.stdin.close()
        self.pid = int(wait_for(Path(f"/proc/{outer}/task/{outer}/children").read_text))
        self.root = Path(f"/proc/{self.pid}/root")
        wait_for(lambda: Path(f"/proc/{self.pid}/comm").read_text() == "systemd\n")
        wait_for(lambda: self.run("systemctl is-active systemd-journald || true") == "active\n")
        return self

    def run(self, line, status=0):
        """Give all that a line of shell prints, run as root."""
        words = ["nsenter", "--all", f"--target={self.pid}", "sh", "-c", line]
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env={"PATH": PATH})
        assert done.returncode == status, done.stdout
        assert "Traceback" not in done.stdout or status == 1, done.stdout
        return done.stdout

    def show(self, name):
        return self.run(f"systemctl show --value --property {name} softsense").strip()

    @contextmanager
    def network(self):
        """What this thread starts or connects meanwhile is on the machine's loopback."""
        setns = ctypes.CDLL(None).setns
        with Path("/proc/thread-self/ns/net").open() as ours, Path(f"/proc/{self.pid}/ns/net").open() as its:
            assert setns(its.fileno(), 0) == 0
            try:
                yield
            finally:
                assert setns(ours.fileno(), 0) == 0

    def stop(self):
        if self._process:
            if self._process.poll() is None:
                os.kill(getattr(self, "pid", self._process.pid), signal.SIGKILL)
            self._process.wait()
            for group, _, _ in os.walk(self._group, topdown=False):
                Path(group).rmdir()

"""Kits, installed as a technician does it, under real systemd with no network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.cabinet import CONFIG, QUICK, Cabinet
from deploy.emulation import ARCHITECTURES, arm_python
from made_up import linear
from peers.programs import softsense, wait_for

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def native_kit(tmp_path_factory):
    kit = tmp_path_factory.mktemp("native") / "kit"
    softsense("kit", "--board", os.uname().machine, "--os", "bookworm", "--out", kit)
    return kit


@pytest.fixture
def cabinet(tmp_path, libmodbus_binary, started, native_kit):
    cabinet = Cabinet(tmp_path, libmodbus_binary, started)
    shutil.copytree(native_kit, cabinet.stick / "kit")
    return cabinet


def kit_from_a_wheel(folder, *words):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    for step in (["build", "--wheel", "--out-dir", ".", ROOT], ["venv", "--seed", "env"]):
        subprocess.run([*uv, *step, "--python", sys.executable], cwd=folder, check=True)
    subprocess.run([*uv, "pip", "install", "--python", "env", *folder.glob("*.whl")], cwd=folder, check=True)
    subprocess.run([folder / "env/bin/softsense", "kit", *words], check=True)
    shutil.rmtree(folder / "env")


def debian_mirror():
    words = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Created-By: Packages"]
    return subprocess.check_output(words, text=True).split()[0]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_an_arm_kit_installs_offline_and_publishes_a_right_value(
    tmp_path, tmp_path_factory, libmodbus_binary, started, native_kit, architecture
):
    cabinet = Cabinet(tmp_path, libmodbus_binary, started, arm_python(tmp_path_factory, architecture) / "root")
    board = ["--board", "armv7", "--debian", debian_mirror()] if architecture == "armhf" else []
    kit_from_a_wheel(tmp_path, "--out", kit := cabinet.stick / "kit", *board)
    assert not [path for path in kit.rglob("*") if path.is_symlink() or set(path.name) & set('<>:"\\|?*')]
    subprocess.run(["sha256sum", "--quiet", "--check", "SHA256SUMS"], cwd=kit, check=True)
    assert list(json.loads((kit / "kit.json").read_text())["libraries"]) == ["3.11", "3.13"]
    for page in ("docs/field-guide.md", "docs/report.png"):
        assert (kit / page).read_bytes() == (ROOT / page).read_bytes()
    assert cabinet.run("ip -oneline link show up").count("\n") == 1
    assert cabinet.run("python3 -Sc 'import os; print(os.uname().machine)'").strip() in ("aarch64", "armv7l")

    shutil.copytree(native_kit, cabinet.stick / "wrong")
    assert "softsense kit --board a" in cabinet.install("wrong", status=2)
    cabinet.install("kit", "")
    cabinet.configure_and_start()
    cabinet.assert_publishes()


def test_an_installation_is_confined_usable_by_root_safe_to_repeat_and_removable(cabinet):
    run = cabinet.run
    assert "needs root" in run("setpriv --reuid pi sh /media/stick/kit/install.sh", status=2)
    assert "no earlier release" in cabinet.install("kit", "rollback", status=2)
    damaged = shutil.copytree(cabinet.stick / "kit", cabinet.stick / "damaged")
    os.truncate(wheel := next(damaged.glob("libraries/numpy*")), 1_000_000)
    assert f"{wheel.name} is missing or damaged" in cabinet.install("damaged", status=2)
    assert run("ls /opt; grep -c softsense /etc/passwd", status=1) == "0\n"

    assert f"Write {CONFIG}" in run("umask 077; sh /media/stick/kit/install.sh")
    assert (cabinet.show("UnitFileState"), cabinet.show("ActiveState")) == ("enabled", "inactive")
    assert run("systemd-analyze verify /etc/systemd/system/softsense.service") == ""
    lib = "find /opt/softsense/current/lib/ -name"
    assert run(f"{lib} '*.py' | wc -l") == run(f"{lib} '*.pyc' | wc -l") != "0\n"
    cabinet.configure_and_start()
    cabinet.assert_publishes()

    process = cabinet.show("MainPID")
    facts = dict(line.split(":\t") for line in run(f"cat /proc/{process}/status").splitlines())
    assert facts["Uid"].split()[0] == run("id -u softsense").strip()
    assert (int(facts["CapBnd"], 16), facts["Seccomp"], "20" in facts["Groups"].split()) == (0, "2", True)
    assert "Read-only" in run(f"nsenter --mount --target {process} touch /etc/softsense/new", status=1)
    assert "denied" in run(f"setpriv --reuid pi --regid pi --clear-groups cat {CONFIG}", status=1)

    linear({("a", 0, 1): 3.0}, period=200).save(cabinet.stick / "new.model")
    run(f"umask 077; softsense deploy {CONFIG} y /media/stick/new.model && softsense export {CONFIG} --out /tmp/a.csv")
    cabinet.assert_publishes(gain=3)
    run(f"touch /var/lib/softsense/by-root; softsense status {CONFIG} --json")
    as_service = "cd /; setpriv --reuid softsense --regid softsense --clear-groups find"
    assert run(f"{as_service} /etc/softsense ! -type l '(' ! -readable -o -writable ')'") == ""
    assert run(f"{as_service} /var/lib/softsense ! -writable") == ""

    run(f"sed -i 's/^address = 0/&\\nscale = 2/' {CONFIG}; chown root: {CONFIG}; systemctl reload softsense")
    cabinet.assert_publishes(gain=6)
    assert "installed already" in cabinet.install("kit")
    assert cabinet.show("MainPID") == process

    run("sh /opt/softsense/current/install.sh uninstall")
    cabinet.install("kit", "uninstall")
    assert run("find /opt /usr/local /etc/systemd /etc/modules-load.d -name '*softsense*'") == ""
    assert cabinet.scada.on("status")[-1] == {"online": False}
    last = cabinet.scada.on("sensors/y")[-1]["seq"]
    assert "running" in cabinet.install("kit")
    cabinet.assert_publishes(gain=6)
    assert cabinet.scada.on("sensors/y")[-1]["seq"] > last
    seqs = [payload["seq"] for payload in cabinet.scada.on("sensors/y")]
    assert seqs == sorted(seqs)


def test_an_upgrade_is_kept_only_if_it_is_healthy_and_can_be_rolled_back(cabinet):
    cabinet.install("kit")
    first = cabinet.run("softsense --version").split()[-1]
    cabinet.configure_and_start()
    cabinet.install(cabinet.add_release("9.1"))
    cabinet.assert_runs("9.1")

    blind = "\nModbusSource.read = lambda *_: 1 / 0\n"
    said = cabinet.install(cabinet.add_release("9.2", "softsense/sources/modbus/source.py", blind), status=1)
    assert "lost what worked before: sensor y, source plc" in said
    assert "Rolled back to 9.1" in said
    cabinet.assert_runs("9.1")

    said = cabinet.install(cabinet.add_release("9.3", "softsense/cli/run.py", "\nraise SystemExit('oops')"), status=1)
    assert "oops" in said
    assert "it did not start" in said
    cabinet.assert_runs("9.1")
    assert cabinet.run("ls -A /opt/softsense/releases").count("\n") == 2

    cabinet.device.stop()  # a plant that is off already is no fault of the release
    cabinet.scada.next_on("status", lambda status: status["sensors"]["y"]["quality"] == "bad")
    cabinet.run(f"sh /opt/softsense/current/install.sh rollback {QUICK}")
    with cabinet.machine.network():
        cabinet.device.start()
    cabinet.assert_runs(first)

    # Killed between the switch and the check: the next run finishes the job.
    cabinet.run(
        "sh /media/stick/9.1/install.sh --settle 60 & "
        "until readlink /opt/softsense/current | grep /9.1; do sleep 0.05; done; kill -9 $!"
    )
    assert "installed and running" in cabinet.install("9.1")
    cabinet.assert_runs("9.1")

    cabinet.run("systemctl stop softsense")
    assert "was stopped" in cabinet.install("kit", "rollback")
    assert (cabinet.show("ActiveState"), cabinet.run("softsense --version").split()[-1]) == ("inactive", first)


def test_under_the_unit_the_clock_can_be_judged_and_a_hung_gateway_is_restarted(cabinet):
    cabinet.install("kit")
    (cabinet.stick / "probe.py").write_text(
        "import ctypes\n"
        "assert open('/proc/sys/kernel/random/boot_id').read()\n"
        "assert ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) >= 0\n"
    )
    (drop_ins := cabinet.machine.root / "etc/systemd/system/softsense.service.d").mkdir()
    (drop_ins / "test.conf").write_text(
        "[Service]\nExecStartPre=/usr/bin/python3 /media/stick/probe.py\nWatchdogSec=2\nRestartSec=0\n"
    )
    cabinet.run("systemctl daemon-reload")
    cabinet.configure_and_start()
    process, began = cabinet.show("MainPID"), int(cabinet.show("WatchdogTimestampMonotonic"))
    wait_for(lambda: int(cabinet.show("WatchdogTimestampMonotonic")) > began)
    assert cabinet.show("MainPID") == process
    cabinet.run(f"kill -STOP {process}")
    wait_for(lambda: cabinet.show("MainPID") not in (process, "0"))
    cabinet.assert_publishes()
    assert "Watchdog timeout" in cabinet.run("journalctl --no-pager")

"""The unit, scripts, board profiles and examples, each judged by the program that will read it."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from peers.programs import free_port, program
from softsense.gateway.config.load import load_config
from softsense.gateway.scan_loop import Gateway
from softsense_train import Recipe, simulate, train

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "firmware_config"


def test_the_units_exposure_is_at_most_2():
    words = [program("systemd-analyze"), "security", "--offline=true", ROOT / "deploy/softsense.service"]
    said = subprocess.check_output(words, text=True)
    assert float(re.search(r"Overall exposure level for softsense.service: ([\d.]+)", said)[1]) <= 2.0


def test_every_shell_script_passes_shellcheck():
    paths = [
        path for folder in (".ci", "deploy", "firmware_config", "tests/deploy") for path in (ROOT / folder).rglob("*")
    ]
    scripts = [path for path in paths if path.is_file() and re.match(rb"#!.*sh\n", path.read_bytes())]
    assert ROOT / "deploy/install.sh" in scripts
    done = subprocess.run([program("shellcheck"), *scripts], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("board", ["pi-rs485", "generic-arm"])
def test_systemd_finds_each_drop_in_of_a_board(board):
    for name in ("system", "journald", "timesyncd"):
        words = [program("systemd-analyze"), f"--root={EXAMPLES / 'boards' / board}", "cat-config"]
        assert f"{name}.conf.d/softsense.conf" in subprocess.check_output([*words, f"systemd/{name}.conf"], text=True)


@pytest.mark.parametrize("ending", ["", "\n", " \r\n"])
def test_the_pi_profile_switches_memory_limits_on_once_and_on_the_same_line(tmp_path, ending):
    script = shutil.copy(EXAMPLES / "boards/pi-rs485/boot/firmware/softsense-cmdline.sh", tmp_path)
    (tmp_path / "cmdline.txt").write_bytes(f"console=tty1 rootwait{ending}".encode())
    for _ in range(2):
        subprocess.run(["sh", script], check=True)
    assert (tmp_path / "cmdline.txt").read_text().splitlines() == ["console=tty1 rootwait cgroup_enable=memory"]


@pytest.mark.parametrize(("plant", "target"), [("scrubber", "outlet_so2"), ("boiler", "nox")])
def test_a_plants_example_has_the_simulators_addresses_and_takes_its_model(tmp_path, plant, target):
    text, history = (EXAMPLES / f"{plant}.toml").read_text(encoding="utf-8"), simulate(plant, 1500).table
    document = tomllib.loads(text)
    assert all(history.tags[place["address"] // 2] == tag for tag, place in document["tags"].items())
    (sensor,) = document["sensors"].values()
    train(history, Recipe(target=target, model="linear")).bundle.save(tmp_path / sensor["model"])
    (config := tmp_path / "gateway.toml").write_text(text.replace("5021", str(free_port())), encoding="utf-8")
    gateway = Gateway(load_config(config))
    gateway.stop()
    gateway.run()

"""Installed outside the checkout, in new environments. These fetch packages, so only `.ci/run` runs them."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from made_up import linear
from site_under_test import holding

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]


def run(*words, cwd):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *requirements):
    run(sys.executable, "-m", "uv", "venv", "--python", sys.executable, "env", cwd=folder)
    run(sys.executable, "-m", "uv", "pip", "install", "--python", "env", *requirements, cwd=folder)
    return folder / "env/bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "uv", "build", "--python", sys.executable, "--out-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs(tmp_path, wheel, origin):
    url = wheel.as_uri() if origin == "wheel" else f"git+{ROOT.as_uri()}"
    programs = install(tmp_path, f"softsense[demo] @ {url}")
    assert "estimates" in run(programs / "softsense", "demo", "--duration", "1s", cwd=tmp_path).split("\n3. ")[1]
    shutil.rmtree(tmp_path / "env")


@pytest.mark.parametrize("oldest", [False, True], ids=["newest libraries", "oldest libraries"])
def test_the_base_install_runs_the_gateway_and_holds_nothing_heavy(
    tmp_path, wheel, site, device, broker, scada, oldest
):
    floors = ["numpy==1.24.*", "click==8.2.*", "msgspec==0.19.*", "paho-mqtt==2.1.*"]
    programs = install(tmp_path, wheel, *(floors if oldest else []))
    installed = {path.name.split("-")[0] for path in tmp_path.glob("env/lib/*/site-packages/*.dist-info")}
    assert installed == {"click", "msgspec", "numpy", "paho_mqtt", "pymodbus", "pyserial", "softsense"}
    device.start().set_float(0, 21)
    site.configure({"y": linear({("a", 1, 2): 2}, 200)}, {"a": holding(0)}, device.port, broker.port)
    site.start(programs / "python")
    assert scada.next_on("sensors/y", lambda payload: payload["quality"] == "good")["value"] == 42
    refusal = subprocess.run([programs / "softsense", "train"], capture_output=True, text=True)
    assert (refusal.returncode, "[train]" in refusal.stderr) == (2, True)

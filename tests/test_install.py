"""Installed outside the checkout, in new environments. These fetch packages, so only `.ci/run` runs them."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from made_up import planted
from site_under_test import holding
from softsense_train import Recipe, predict, train
from softsense_train.models import FAMILIES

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
def test_the_base_install_runs_every_family_live_and_holds_nothing_heavy(
    tmp_path, wheel, site, device, broker, scada, oldest
):
    floors = ["numpy==1.24.*", "click==8.2.*", "msgspec==0.19.*", "paho-mqtt==2.1.*"]
    programs = install(tmp_path, wheel, *(floors if oldest else []))
    installed = {path.name.split("-")[0] for path in tmp_path.glob("env/lib/*/site-packages/*.dist-info")}
    assert installed == {"click", "msgspec", "numpy", "paho_mqtt", "pymodbus", "pyserial", "softsense"}
    history = planted(rows=400, lags=(1, 2, 3), useless=0)
    history = replace(history, times=history.times // 50)
    bundles = {name: train(history, Recipe(target="y", model=name, evaluations=4)).bundle for name in FAMILIES}
    steady = replace(history, values=np.full_like(history.values, 21))
    device.start()
    for address in (0, 2, 4):
        device.set_float(address, 21)
    tags = {tag: holding(2 * i) for i, tag in enumerate("abc")}
    site.configure(bundles, tags, device.port, broker.port).start(programs / "python")
    for name, bundle in bundles.items():
        live = scada.next_on(f"sensors/{name}", lambda payload: payload["quality"] == "good")
        assert live["value"] == pytest.approx(predict(bundle, steady).value[-1], abs=1e-9)
    refusal = subprocess.run([programs / "softsense", "train"], capture_output=True, text=True)
    assert (refusal.returncode, "[train]" in refusal.stderr) == (2, True)

"""Installed outside the checkout, in new environments. These fetch packages, so only `.ci/run` runs them."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from deploy.emulation import ARCHITECTURES, arm_python
from made_up import START, planted
from peers.programs import library, wait_for
from site_under_test import holding, stamp
from softsense.sensor.upkeep import InputOverrides, Upkeep
from softsense_train import Recipe, predict, simulate, train
from softsense_train.models import FAMILIES, RECURRENT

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


def floors(*extras):
    """Pin the base install's libraries, and those of some extras, to the oldest releases that the project allows."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = list(project["dependencies"])
    for extra in extras:
        requirements += project["optional-dependencies"][extra]
    return [re.sub(r">=([\d.]+).*", r"==\1.*", requirement) for requirement in requirements]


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
    programs = install(tmp_path, wheel, *(floors() if oldest else []))
    installed = {path.name.split("-")[0] for path in tmp_path.glob("env/lib/*/site-packages/*.dist-info")}
    assert installed == {"click", "msgspec", "numpy", "paho_mqtt", "pymodbus", "pyserial", "softsense"}
    history = planted(rows=400, lags=(1, 2, 3), useless=0)
    history = replace(history, times=history.times // 50)
    bundles = {
        name: train(history, Recipe(target="y", model=name, evaluations=4)).bundle
        for name in FAMILIES
        if name not in RECURRENT
    }
    steady = replace(history, values=np.full_like(history.values, 21))
    device.start()
    for address in (0, 2, 4):
        device.set_float(address, 21)
    tags = {tag: holding(2 * i) for i, tag in enumerate("abc")}
    may_rest = {"inputs": {tag: {"frozen_after": "0s"} for tag in tags}}
    upkeep = Upkeep(inputs=dict.fromkeys(tags, InputOverrides(frozen_after=0)))
    site.configure(bundles, tags, device.port, broker.port, sensor=may_rest).start(programs / "python")
    for name, bundle in bundles.items():
        live = scada.next_on(f"sensors/{name}", lambda payload: payload["quality"] == "good")
        assert live["value"] == pytest.approx(predict(bundle, steady, upkeep=upkeep).value[-1], abs=1e-9)
    refusal = subprocess.run([programs / "softsense", "train"], capture_output=True, text=True)
    assert (refusal.returncode, "[train]" in refusal.stderr) == (2, True)


def test_the_desktop_works_with_the_oldest_libraries_that_it_allows(tmp_path, wheel):
    softsense = install(tmp_path, wheel, *floors("train")) / "softsense"
    run(softsense, "simulate", "scrubber", "--duration", "6h", "--out", "history.csv", cwd=tmp_path)
    run(softsense, "inspect", "history.csv", cwd=tmp_path)
    run(softsense, "train", "history.csv", "--target", "outlet_so2", "--out", "so2.model", cwd=tmp_path)
    run(softsense, "predict", "so2.model", "history.csv", "--out", "estimates.csv", cwd=tmp_path)
    assert (tmp_path / "estimates.csv").read_text(encoding="utf-8").count(",good,") > 1000
    compared = run(softsense, "compare", "history.csv", "--target", "outlet_so2", cwd=tmp_path)
    assert "svr" in compared


@pytest.fixture(scope="module")
def boiler():
    """Rows 200 ms apart, and models of them."""
    library("tensorflow")
    history = simulate("boiler", 1500).table
    history = replace(history, times=START + 200 * np.arange(1500))
    quick = {"iterations": 400, "budget": 0.05}
    recipes = {
        "relm": ("relm", {}),
        "int8": ("lstm", quick),
        "dynamic": ("lstm", quick | {"quantisation": "dynamic", "peephole": True, "layers": 2}),
        "float": ("rnn", quick | {"quantisation": "float"}),
    }
    return history, {
        name: train(history, Recipe(target="nox", model=model, settings=settings, max_delay=4000)).bundle
        for name, (model, settings) in recipes.items()
    }


def assert_same(found, expected, bundle):
    tolerance = bundle.spec.members[0].settings.get("tolerance", 1e-9) * bundle.member_arrays()[0]["y_scaling"][1]
    np.testing.assert_allclose(np.array(found, float), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("extra", ["lstm", "tflite"])
def test_a_live_lstm_equals_predict_under_each_runtime(tmp_path, wheel, boiler, site, device, broker, scada, extra):
    (history, bundles), programs = boiler, install(tmp_path, f"softsense[{extra}] @ {wheel.as_uri()}")
    assert not list(tmp_path.glob("env/lib/*/site-packages/tensorflow*"))
    rows = history.values[:600].copy()
    rows[5:7], rows[40:45] = np.nan, np.nan
    device.start(rows)
    tags = {tag: holding(4 * i, "float64") for i, tag in enumerate(history.tags)}
    site.configure(bundles, tags, device.port, broker.port, scan="200ms").start(programs / "python")
    wait_for(lambda: [payload["quality"] for payload in scada.on("sensors/int8")[45:]].count("good") > 10, timeout=50)
    site.stop()
    served_at = np.array(device.stop()) // 200 * 200
    for name, bundle in bundles.items():
        live = scada.on(f"sensors/{name}")
        expected = predict(bundle, replace(history, times=served_at, values=rows[: len(served_at)]))
        places = expected.time.searchsorted([stamp(payload["time"]) for payload in live])
        assert_same([payload["value"] for payload in live], expected.value[places], bundle)
        assert [tuple(payload["reasons"]) for payload in live] == [expected.reasons[i] for i in places]


@pytest.mark.parametrize(
    ("more", "remedy"), [([], 'pip install ".[lstm]"'), (["tflite-runtime", "numpy>=2"], 'pip install "numpy<2"')]
)
def test_a_missing_or_broken_runtime_names_its_remedy(tmp_path, wheel, boiler, more, remedy):
    boiler[1]["int8"].save(tmp_path / "y.model")
    command = [install(tmp_path, wheel, *more) / "softsense", "show", tmp_path / "y.model"]
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert (refusal.returncode, remedy in refusal.stderr) == (2, True)


def test_the_edge_tests_pass_under_numpy_1_with_tflite_runtime(tmp_path, wheel):
    programs = install(tmp_path, f"softsense[tflite,dev] @ {wheel.as_uri()}")
    assert run(programs / "python", "-c", "import numpy; print(numpy.__version__)", cwd=tmp_path).startswith("1.")
    edge = ["tests/sensor", *(f"tests/gateway/test_{name}.py" for name in ("modbus", "config", "clock_and_state"))]
    edge += ["-k", "not through_a_year and not healthy_plant"]  # long runs of code that the others cover
    assert " passed" in run(programs / "pytest", "-q", "-p", "no:cacheprovider", *edge, cwd=ROOT)


REPLAY = """
import json, platform, sys, numpy, softsense
rows = numpy.load("rows.npz")
sensors = {name: softsense.load(name + ".model").sensor() for name in sys.argv[1:]}
found = {name: s.replay(rows["time"], numpy.transpose([rows[tag] for tag in s.tags])) for name, s in sensors.items()}
print(json.dumps({"machine": platform.machine(), **{name: run.value.tolist() for name, run in found.items()}}))
"""


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_models_pass_their_self_test_and_agree_on_arm(tmp_path, tmp_path_factory, boiler, architecture, monkeypatch):
    python = arm_python(tmp_path_factory, architecture) / "python"
    history, bundles = replace(boiler[0], times=boiler[0].times[:100], values=boiler[0].values[:100]), boiler[1]
    np.savez(tmp_path / "rows.npz", time=history.times, **dict(zip(history.tags, history.values.T, strict=True)))
    for name, bundle in bundles.items():
        bundle.save(tmp_path / f"{name}.model")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "edge"))
    found = json.loads(run(python, "-c", REPLAY, *bundles, cwd=tmp_path))
    assert found["machine"] == {"arm64": "aarch64", "armhf": "armv7l"}[architecture]
    for name, bundle in bundles.items():
        assert_same(found[name], predict(bundle, history).value, bundle)

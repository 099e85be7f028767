"""The same work in one process, on local cores, and on a real Dask scheduler with two workers."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from distributed import Client

from made_up import planted
from peers.programs import free_port, softsense, wait_for
from softsense import load
from softsense_train import Recipe, read, train

MODELS = {"a": "auto", "b": "relm", "c.1": "linear", "d": "pls"}
SEARCH = 'model = "pls"\nselection = "prefix"\n'


@pytest.fixture
def folder(tmp_path):
    planted(rows=900, useless=2).save(tmp_path / "plant.csv")
    (tmp_path / "search.toml").write_text(SEARCH)
    listed = [f'["{name}"]\ndata = ["plant.csv"]\ntarget = "y"\nmodel = "{model}"\n' for name, model in MODELS.items()]
    (tmp_path / "sensors.toml").write_text(
        "".join(listed) + '[e]\ndata = ["plant.csv"]\ntarget = "y"\nrecipe = "search.toml"\n'
    )
    return tmp_path


@pytest.fixture
def dask(tmp_path, started):
    address = f"tcp://127.0.0.1:{free_port()}"
    command = [Path(sys.executable).with_name("dask")]
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start(*words):
        process = subprocess.Popen([*command, *words, *quiet], stderr=subprocess.DEVNULL, cwd=tmp_path)
        started(SimpleNamespace(stop=lambda: (process.kill(), process.wait())))
        return process

    start("scheduler", "--port", address.rpartition(":")[2])
    processes = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
    by_pid = {process.pid: process for process in processes}
    with Client(address, timeout=60) as client:
        client.wait_for_workers(2, 60)
        workers = {name: by_pid[pid] for name, pid in client.run(os.getpid).items()}
        yield SimpleNamespace(address=address, client=client, workers=workers)


def ids(folder):
    return {path.stem: load(path).id for path in folder.glob("*.model")}


@pytest.mark.slow
def test_a_list_gives_the_same_models_on_local_cores_and_on_a_cluster_that_loses_a_busy_worker(folder, dask):
    softsense("batch", "sensors.toml", "--out", "local", cwd=folder)
    expected = ids(folder / "local")
    history = read(folder / "plant.csv")
    assert len(expected) == 5
    assert expected["c.1"] == train(history, Recipe(target="y", model="linear")).bundle.id
    words = [sys.executable, "-m", "softsense", "batch", "sensors.toml", "--out", "far", "--cluster", dask.address]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as batch:
        busy = wait_for(lambda: [name for name, tasks in dask.client.processing().items() if tasks], 60)
        dask.workers[busy[0]].kill()
        assert batch.wait(200) == 0
    assert ids(folder / "far") == expected
    assert len(dask.client.nthreads()) == 1


@pytest.mark.slow
def test_a_search_and_a_comparison_come_out_the_same_on_a_cluster(folder, dask):
    words = ["compare", "plant.csv", "--target", "y", "--recipe", "search.toml", "--by", "prefix", "--by", "alignment"]
    softsense(*words, "--out", "local.csv", cwd=folder)
    dask.client.get_task_stream()
    softsense(*words, "--out", "far.csv", "--cluster", dask.address, cwd=folder)
    timings = ["training s", "gateway us"]
    local = pd.read_csv(folder / "local.csv").drop(columns=timings)
    far = pd.read_csv(folder / "far.csv").drop(columns=timings)
    pd.testing.assert_frame_equal(local, far, check_exact=True)
    assert len(dask.client.get_task_stream()) == 5 + 5 + 2  # the search's prefixes, and the two tables


@pytest.mark.slow
def test_one_sensor_that_fails_stops_no_other(folder):
    (folder / "sensors.toml").write_text(
        '[a]\ndata = ["none.csv"]\ntarget = "y"\n[b]\ndata = ["plant.csv"]\ntarget = "z"\n'
        '[c]\ndata = ["plant.csv"]\ntarget = "y"\nmodel = "pls"\n'
    )
    shown = softsense("batch", "sensors.toml", "--out", "models", cwd=folder, status=1).stdout
    assert "none.csv cannot be read" in shown
    assert "has no tag 'z'" in shown
    assert list(ids(folder / "models")) == ["c"]
    (folder / "sensors.toml").write_text('["../a"]\ndata = ["plant.csv"]\ntarget = "y"\n')
    refusal = softsense("batch", "sensors.toml", "--out", "models", cwd=folder, status=2).stderr
    assert "a name that a file can have" in refusal

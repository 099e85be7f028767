"""No command of the desktop destroys a file that its user still needs."""

import shutil
import tomllib
from contextlib import chdir

import numpy as np
import pytest
from click.testing import CliRunner

from made_up import planted, table, wander
from softsense import load
from softsense.cli import softsense
from softsense.sinks.recorder import file as recording

TRAIN = "train history.csv --target y --model linear --out y.model"
CONFIG = """[gateway]
name = "u"
state_dir = "state"
[sources.plc]
protocol = "modbus-tcp"
host = "127.0.0.1"
[tags]
a = { source = "plc", table = "holding", address = 0, type = "float32" }
[recorder]
"""


def run(folder, line, status=0):
    with chdir(folder):
        result = CliRunner().invoke(softsense, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    planted(rows=600, useless=0).save(folder / "history.csv")
    shutil.copy(folder / "history.csv", folder / "last-year.csv")
    (folder / "gateway.toml").write_text(CONFIG)
    (folder / "state").mkdir()
    recording.append(folder / "state" / recording.FILE, recording.Batch(["a"], [1000], [bytes(8)]), 2**20)
    (folder / "lab.csv").write_text("time,value\n2027-01-15T08:30:00Z,50\n")
    run(folder, TRAIN)
    run(folder, "predict y.model history.csv --out out.csv")
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "desk")


@pytest.mark.parametrize(
    "line",
    [
        "predict y.model history.csv --out y.model",
        "predict y.model history.csv --out gateway.toml",
        "predict y.model history.csv --out last-year.csv",
        "export gateway.toml --out history.csv",
        "export gateway.toml --out out.csv",
        "inspect history.csv --out lab.csv",
        "simulate boiler --duration 1h --out history.csv",
        "audit out.csv --reference lab.csv --out y.html",
        "compare history.csv --target y --out y.csv",  # Its report would be y.html.
        "commission gateway.toml --report y.html",
        "commission gateway.toml --record 1s history.csv",
        "train history.csv --target y --out gateway.toml",
    ],
)
def test_an_output_replaces_no_input_and_no_file_of_another_kind(folder, line):
    before = contents(folder)
    assert "would be lost" in run(folder, line, status=2)
    assert contents(folder) == before


@pytest.mark.parametrize(
    "line",
    [
        "predict y.model history.csv --out out.csv",
        "export gateway.toml --out plant.csv",
        "inspect history.csv --out tidy.csv",
        "simulate boiler --duration 1h --out boiler.csv",
        "compare history.csv --target y --model linear --by alignment",
    ],
)
def test_a_command_may_replace_its_own_earlier_output(folder, line):
    run(folder, line)
    files = set(contents(folder))
    run(folder, line)
    assert set(contents(folder)) == files


def test_every_model_that_training_replaces_is_kept_with_its_report_and_recipe(folder):
    names = ["y.model", "y.html", "y.recipe.toml"]
    for number, unit in enumerate(["ppm", "mg"], 1):
        before = [(folder / name).read_bytes() for name in names]
        assert "y.replaced" in run(folder, f"{TRAIN} --unit {unit}")
        assert [(folder / "y.replaced" / str(number) / name).read_bytes() for name in names] == before
        assert load(folder / "y.model").spec.output.unit == unit


@pytest.mark.parametrize("line", [TRAIN, "batch sensors.toml --out ."])
def test_a_model_without_skill_is_written_beside_one_with_skill(folder, line):
    rng = np.random.default_rng(0)
    table({"a": wander(rng, 600), "y": rng.normal(size=600)}).save(folder / "history.csv")
    (folder / "sensors.toml").write_text('[y]\ndata = "history.csv"\ntarget = "y"\nmodel = "linear"')
    before = contents(folder)
    assert "y-no-skill.model" in run(folder, line, status=1)
    assert before.items() <= contents(folder).items()
    assert not load(folder / "y-no-skill.model").spec.has_skill


def test_a_given_recipe_is_not_rewritten_and_an_option_at_its_default_overrides_it(folder):
    recipe = '# my notes\ntarget = "y"\nmodel = "linear"\n[reading]\nrows = "snapshot"\n'
    (folder / "y.recipe.toml").write_text(recipe)
    run(folder, "train history.csv --recipe y.recipe.toml --rows mean-end --out y.model")
    assert (folder / "y.recipe.toml").read_text() == recipe
    assert "rows" not in tomllib.loads((folder / "y.used.recipe.toml").read_text()).get("reading", {})
    assert load(folder / "y.model").spec.grid.rows == "mean"


def test_batch_refuses_a_second_target_that_would_take_another_sensors_name(folder):
    second = '[y-2]\ndata = "history.csv"\ntarget = "b"\n'
    first = '[y]\ndata = "history.csv"\ntarget = "y"\nother_targets = ["a"]\n'
    (folder / "sensors.toml").write_text(second + first)
    assert "share the file y-2.model" in run(folder, "batch sensors.toml --out models", status=2)

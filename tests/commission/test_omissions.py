"""`commission` says what it costs to leave out something that a gateway can run without."""

import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from made_up import linear, with_spec
from site_under_test import holding
from softsense.cli import softsense as cli

MODEL = linear({("a", 0, 1): 1.0})


@pytest.fixture
def warnings(site, device, broker, scada):
    device.start().set_float(0, 10)
    device.set_float(2, 10)

    def warnings(check, model=MODEL, **config):
        site.configure({"y": model}, {"a": holding(0), "stack": holding(2)}, device.port, broker.port, "1s", **config)
        done = CliRunner().invoke(cli, ["commission", str(site.config), "--json"], catch_exceptions=False)
        findings = json.loads(done.stdout)["checks"]
        return [finding["detail"] for finding in findings if (finding["check"], finding["result"]) == (check, "warn")]

    return warnings


def test_no_reference_no_unit_and_no_recorder_are_each_named(warnings):
    without_unit = with_spec(MODEL, output=replace(MODEL.spec.output, unit=""))
    reference, unit, recorder = warnings("upkeep", without_unit)
    assert "neither seen nor corrected" in reference
    assert "bare number" in unit
    assert "nothing is kept to train on" in recorder
    assert warnings("upkeep", sensor={"analyser": {"tag": "stack"}}, recorder={}) == []


@pytest.mark.parametrize(("controllers", "count"), [("cpuset cpu io pids\n", 1), ("cpuset cpu io memory pids\n", 0)])
def test_a_kernel_without_memory_limits_is_named(warnings, tmp_path, monkeypatch, controllers, count):
    (tmp_path / "cgroup.controllers").write_text(controllers)
    monkeypatch.setattr("softsense.commission.checks.machine.CONTROLLERS", tmp_path / "cgroup.controllers")
    assert len(warnings("memory")) == count

"""The shipped flow, in a real Node-RED, between a real gateway and Mosquitto."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from made_up import linear
from peers.node import HERE, node
from peers.programs import free_port, wait_for
from site_under_test import holding

FLOW = Path(__file__).parents[2] / "deploy/node-red/softsense.json"
SETTINGS = {
    "uiHost": "127.0.0.1",
    "httpAdminRoot": False,
    "telemetry": {"enabled": False, "updateNotification": False},
    "editorTheme": {"palette": {"catalogues": []}},
    "externalModules": {"autoInstall": False, "palette": {"allowInstall": False}},
    "credentialSecret": False,
}


class NodeRed:
    """Runs the flow with the test's broker. Each of its two debug nodes is replaced by one that writes a file."""

    def __init__(self, folder, broker_port):
        self._folder = folder
        flow = json.loads(FLOW.read_text())
        for entry in flow:
            if entry["type"] == "mqtt-broker":
                entry["port"] = str(broker_port)
            if entry["type"] == "debug":
                (folder / entry["name"]).touch()
                entry.update(type="file", filename=str(folder / entry["name"]), filenameType="str")
                entry.update(appendNewline=True, overwriteFile="false")
        (folder / "flows.json").write_text(json.dumps(flow))
        (folder / "settings.js").write_text(f"module.exports = {json.dumps(SETTINGS | {'uiPort': free_port()})}")

    def start(self):
        words = [node("node-red"), HERE / "node_modules/node-red/red.js", "--no-telemetry", "--userDir", self._folder]
        self._process = subprocess.Popen([*words, "--settings", self._folder / "settings.js", "flows.json"])
        return self

    def output(self, name):
        return [json.loads(line) for line in (self._folder / name).read_text().split("\n")[:-1]]

    def await_current(self, value, quality, alarm):
        def newest():
            return [(row["value"], row["quality"], row["limit"]["alarm"]) for row in self.output("current")[-1:]]

        wait_for(lambda: newest() == [(value, quality, alarm)], timeout=60)

    def stop(self):
        self._process.terminate()
        self._process.wait(timeout=30)


@pytest.mark.slow
def test_the_flow_misses_nothing_and_shows_no_old_estimate_as_current(site, device, broker, scada, started, tmp_path):
    node("node-red")
    device.start().set_float(0, 10)
    bundles = {"y": linear({("a", 0, 1): 1.0}, period=400)}
    site.configure(bundles, {"a": holding(0)}, device.port, broker.port, sensor={"limit": {"high": 90}}).start()
    (tmp_path / "red").mkdir()
    red = started(NodeRed(tmp_path / "red", broker.port).start())
    red.await_current(10, "good", "normal")

    site.process.send_signal(signal.SIGSTOP)  # The broker sends no will for 20 s, so only `valid_until` can tell.
    red.await_current(None, "bad", "unknown")
    assert scada.on("status")[-1]["online"]
    site.process.send_signal(signal.SIGCONT)
    red.await_current(10, "good", "normal")

    red.stop()
    device.set_float(0, 11)
    missed = scada.next_on("sensors/y", lambda payload: payload["value"] == 11)
    device.set_float(0, 12)
    scada.next_on("sensors/y", lambda payload: payload["seq"] > missed["seq"] + 6)
    red.start().await_current(12, "good", "normal")
    wait_for(lambda: missed in red.output("history"))
    assert 11 not in [row["value"] for row in red.output("current")]
    site.stop()
    red.await_current(None, "bad", "unknown")

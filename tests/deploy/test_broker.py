"""The Mosquitto set-up, with the real gateway and Mosquitto's own clients."""

import json
import subprocess
from pathlib import Path

import pytest

from made_up import linear
from peers.programs import free_port, is_listening, program, softsense, wait_for
from site_under_test import holding
from softsense import __version__

SET_UP = Path(__file__).parents[2] / "deploy/mosquitto"
ESTIMATES, STATUS, LAB = (f"softsense/unit1/{topic}" for topic in ("sensors/y", "status", "lab/y"))
ROLES = {"unit1": "gateway", "unit2": "gateway", "hmi": "scada", "lims": "lab"}


def enrol(folder, *words):
    program("openssl")
    return subprocess.run(["sh", SET_UP / "enrol.sh", *words], cwd=folder, capture_output=True, text=True)


class Broker:
    def __init__(self, folder):
        self.folder, self.port, self._processes = folder, free_port(), []
        for words in [("broker", "broker.example", "127.0.0.1"), *((role, name) for name, role in ROLES.items())]:
            assert enrol(folder, *words).returncode == 0
        text = (SET_UP / "softsense.conf").read_text().replace("/etc/mosquitto/softsense", str(folder / "broker"))
        (folder / "broker.conf").write_text("user root\n" + text.replace("8883", f"{self.port} 127.0.0.1"))
        self._processes.append(subprocess.Popen([program("mosquitto"), "-c", folder / "broker.conf"]))
        wait_for(lambda: is_listening(self.port))

    def login(self, name, folder=None):
        client = (folder or self.folder) / "clients" / name
        return [
            "--cafile",
            self.folder / "broker/ca.pem",
            "--cert",
            client / f"{name}.pem",
            "--key",
            client / f"{name}.key",
        ]

    def accepts(self, login, topic, payload="probe"):
        words = [*self._client("mosquitto_pub"), *login, "-t", topic, "-m", payload]
        done = subprocess.run(words, capture_output=True, text=True, timeout=20)
        return done.returncode == 0 and "Not authorized" not in done.stderr

    def listen(self, name):
        """Give a function that gives the topics and payloads which that client has heard."""
        with (log := self.folder / f"{name}.heard").open("w") as file:
            words = ["stdbuf", "-oL", *self._client("mosquitto_sub"), *self.login(name), "-d", "-t", "#"]
            self._processes.append(subprocess.Popen([*words, "-F", "> %t %p"], stdout=file))
        wait_for(lambda: "Subscribed" in log.read_text())
        return lambda: [line.split(" ", 2)[1:] for line in log.read_text().split("\n")[:-1] if line.startswith("> ")]

    def stop(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _client(self, name):
        return [program(name), "-h", "127.0.0.1", "-p", str(self.port), "-V", "5", "-q", "1"]


@pytest.fixture
def secured(tmp_path, started):
    return started(Broker(tmp_path))


def test_estimates_reach_scada_and_lab_results_are_answered_over_tls(secured, site, device):
    scada, lab = secured.listen("hmi"), secured.listen("lims")
    device.start().set_float(0, 10.5)
    files = dict(zip(("ca_file", "cert_file", "key_file"), map(str, secured.login("unit1")[1::2]), strict=True))
    bundles = {"y": linear({("a", 0, 1): 2.0}, period=200)}
    site.configure(bundles, {"a": holding(0)}, device.port, secured.port, mqtt=files | {"accept_lab": ["y"]}).start()
    good = wait_for(lambda: [json.loads(text) for topic, text in scada() if topic == ESTIMATES and '"good"' in text])
    assert good[0]["value"] == 21
    assert secured.accepts(secured.login("lims"), LAB, json.dumps({"time": good[0]["time"], "value": 22}))
    ((topic, answer),) = wait_for(lab)
    assert (topic, json.loads(answer)["taken"]) == (f"{LAB}/answer", True)
    site.stop()
    wait_for(lambda: [text for topic, text in scada() if topic == STATUS and json.loads(text) == {"online": False}])


def test_each_role_may_write_and_read_only_its_own_topics(secured):
    outputs, answer = {ESTIMATES, f"{ESTIMATES}/history", STATUS}, f"{LAB}/answer"
    heard = {name: secured.listen(name) for name in ROLES}
    topics = [*outputs, answer, LAB, "other/topic"]
    writes = {name: {topic for topic in topics if secured.accepts(secured.login(name), topic)} for name in ROLES}
    assert writes == {"unit1": outputs | {answer}, "unit2": set(), "hmi": set(), "lims": {LAB}}
    # Whatever unit2 was wrongly sent comes before this.
    assert secured.accepts(secured.login("lims"), its_topic := "softsense/unit2/lab/y")
    wait_for(lambda: all(read() for read in heard.values()))
    reads = {name: {topic for topic, _ in read()} for name, read in heard.items()}
    assert reads == {"unit1": outputs | {LAB}, "unit2": {its_topic}, "hmi": outputs, "lims": {answer}}


def test_a_client_without_the_sites_certificate_is_refused(secured, tmp_path):
    (other := tmp_path / "other site").mkdir()
    assert enrol(other, "broker", "127.0.0.1").returncode == enrol(other, "gateway", "unit1").returncode == 0
    logins = [secured.login("unit1"), secured.login("unit1", other), secured.login("unit1")[:2], []]
    assert [secured.accepts(login, STATUS) for login in logins] == [True, False, False, False]


def test_enrolling_refuses_what_would_widen_rights_or_replace_a_key(tmp_path):
    assert "first run" in enrol(tmp_path, "scada", "hmi").stderr
    assert enrol(tmp_path, "broker", "::1").returncode == enrol(tmp_path, "scada", "hmi").returncode == 0
    before = (tmp_path / "broker/acl").read_text()
    for words, remedy in [("gateway +", "use letters"), ("lab hmi", "another role"), ("scada hmi", "to renew")]:
        refusal = enrol(tmp_path, *words.split())
        assert (refusal.returncode, remedy in refusal.stderr) == (2, True)
    (tmp_path / "clients/hmi/hmi.pem").unlink()
    assert enrol(tmp_path, "scada", "hmi").returncode == 0
    assert (tmp_path / "broker/acl").read_text() == before


@pytest.mark.slow
def test_a_scada_user_sees_the_fleet_and_a_gateway_that_has_died(secured, site, device):
    def fleet(name, status=0):
        files = zip(("--ca-file", "--cert-file", "--key-file"), secured.login(name)[1::2], strict=True)
        words = ["127.0.0.1", "--port", secured.port, *(word for pair in files for word in pair)]
        return softsense("fleet", *words, "--json", "--wait", "1s" if status else "20s", status=status).stdout

    device.start().set_float(0, 10.5)
    files = dict(zip(("ca_file", "cert_file", "key_file"), map(str, secured.login("unit1")[1::2]), strict=True))
    bundles = {"y": linear({("a", 0, 1): 2.0}, period=200)}
    site.configure(bundles, {"a": holding(0)}, device.port, secured.port, mqtt=files, sensor={"limit": {"high": 15}})
    site.start()
    (row,) = wait_for(lambda: [row for row in json.loads(fleet("hmi"))["rows"] if row["state"] == "alarm"])
    assert (row["gateway"], row["sensor"], row["value"], row["version"]) == ("unit1", "y", 21, __version__)
    assert not fleet("lims", status=1)
    site.stop()
    assert [(row["state"], row["value"]) for row in json.loads(fleet("hmi"))["rows"]] == [("offline", None)]

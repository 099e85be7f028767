"""No client of a listening port can stop the gateway, or push a working controller out."""

import resource
import socket
import struct
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from made_up import linear
from peers.programs import free_port, wait_for
from site_under_test import holding, is_good
from softsense.settings import limits
from softsense.sinks.controller.register_server import serving_registers
from softsense.sinks.listener import ServerThread

READ_ONE_REGISTER = struct.pack(">3H2B2H", 1, 0, 6, 1, 3, 0, 1)
IDLE_CLIENTS = 1_100  # more than the 1,024 file handles that a service gets


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=20)


def is_answered(link):
    with suppress(ConnectionError):
        link.sendall(READ_ONE_REGISTER)
        return len(link.recv(100)) == 11
    return False


@pytest.fixture
def many_handles():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4 * IDLE_CLIENTS), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_idle_clients_on_every_port_stop_nothing(site, device, broker, scada, many_handles):
    ports = {"modbus": free_port(), "metrics": free_port()}
    rules = {"min": 0, "max": 100, "fallback": 0, "address": 0}
    sinks = {"modbus_server": {"port": ports["modbus"], "sensors": {"y": rules}}, "metrics": {"port": ports["metrics"]}}
    device.start().set_float(0, 10)
    site.configure({"y": linear({("a", 0, 1): 1.0}, 200)}, {"a": holding(0)}, device.port, broker.port, **sinks).start()
    resource.prlimit(site.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
    scada.next_on("sensors/y", is_good)
    ports["control"] = int((site.folder / "state/control.key").read_bytes().split()[0])
    handles = Path(f"/proc/{site.process.pid}/fd")
    handles_before = len(list(handles.iterdir()))

    with ExitStack() as links:
        controller = links.enter_context(connect(ports["modbus"]))
        assert is_answered(controller)
        for port in ports.values():
            for _ in range(IDLE_CLIENTS):
                links.enter_context(connect(port))
        device.set_float(0, 20)
        scada.next_on("sensors/y", lambda payload: payload["value"] == 20)
        assert is_answered(controller)
        assert is_answered(links.enter_context(connect(ports["modbus"])))
        assert site.status()["sensors"]["y"]
        with urllib.request.urlopen(f"http://127.0.0.1:{ports['metrics']}/metrics", timeout=20) as answer:
            assert b"softsense_estimate" in answer.read()
        wait_for(lambda: len(list(handles.iterdir())) <= handles_before + 3 * limits.MAX_CLIENTS + 5)


@pytest.fixture
def port(started):
    """A Modbus server in this process, so that a test can shorten its limits."""

    async def registers():
        return [7] * 125

    port = free_port()
    server = ServerThread("test", serving_registers(("127.0.0.1", port), 125, registers))
    started(SimpleNamespace(stop=server.close))
    return port


def test_a_silent_client_is_dropped_and_one_that_polls_is_kept(port, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_SECONDS", 1.0)
    with connect(port) as silent, connect(port) as polling:
        for _ in range(15):
            assert is_answered(polling)
            time.sleep(0.1)
        assert silent.recv(1) == b""


def test_at_the_cap_the_least_recent_client_gives_way(port):
    with ExitStack() as stack:
        links = []
        for _ in range(limits.MAX_CLIENTS + 1):
            links.append(stack.enter_context(connect(port)))
            assert is_answered(links[-1])
        assert [is_answered(link) for link in links] == [False] + [True] * limits.MAX_CLIENTS


@pytest.mark.parametrize(
    "flood", [bytes(2**16), struct.pack(">3H2B2H", 1, 0, 6, 1, 3, 0, 125) * 100], ids=["noise", "requests"]
)
def test_a_client_that_floods_and_never_reads_is_dropped(port, flood):
    with connect(port) as link, pytest.raises(ConnectionError):
        for _ in range(10**5):
            link.sendall(flood)
    with connect(port) as link:
        assert is_answered(link)

from types import SimpleNamespace

import pytest

from peers.node import OpcUaClient, OpcUaServer
from peers.programs import softsense
from softsense.errors import import_extra
from softsense.settings.toml import convert
from softsense.sources import PROTOCOLS


@pytest.fixture
def open_source(started):
    def open_source(protocol, settings, tags, state_dir=None):
        module = import_extra(PROTOCOLS[protocol], protocol)
        tags = {name: convert({"source": "plc", **tag}, module.Tag) for name, tag in tags.items()}
        source = module.open_source(convert({"protocol": protocol, **settings}, module.Settings), tags)
        if state_dir:
            source.use_state_folder(state_dir)
        started(SimpleNamespace(stop=source.close))
        return source

    return open_source


@pytest.fixture(scope="session")
def opcua_folder(tmp_path_factory):
    """Making the keys is slow, so every test shares them."""
    folder = tmp_path_factory.mktemp("opcua")
    softsense("certificate", "--folder", folder)
    return folder


@pytest.fixture(scope="session")
def dcs(tmp_path_factory):
    """node-opcua's client. It is slow to start, so every test shares it."""
    client = OpcUaClient(tmp_path_factory.mktemp("dcs"))
    yield client
    client.stop()


@pytest.fixture
def opcua(opcua_folder, started):
    return started(OpcUaServer(opcua_folder))

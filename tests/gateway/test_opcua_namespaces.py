"""A node id means the same unit whatever order node-opcua gives its namespaces."""

import json

import pytest

from made_up import linear
from peers.programs import free_port, wait_for
from reading import read
from softsense import InputError
from softsense.sources import ControlBlock, WriteFailed, WriteTarget
from softsense.sources.faults import FaultKind

LOAD = {"load": {"node": "ns=2;s=Load"}}
BLOCK_NODES = {f"{name}_node": f"ns=2;s={name}" for name in ("value", "quality", "heartbeat", "age")}


def restart(server, *units):
    server.stop()
    loads = {"one": 11, "two": 22}
    server.start(units=units).set(**{f"{unit}.Load": loads[unit] for unit in units})


@pytest.mark.slow
def test_an_index_keeps_its_namespace_across_restarts_of_server_and_gateway(opcua, open_source, tmp_path):
    def source_of(tags):
        return open_source("opcua", {"url": opcua.url, "security": "none"}, tags, state_dir=tmp_path)

    restart(opcua, "one", "two")
    by_uri = {"two": {"node": "nsu=urn:plant:two;s=Load"}, "unknown": {"node": "nsu=urn:plant:none;s=Load"}}
    source = source_of(LOAD | by_uri)
    assert read(source) == [11, 22, None]
    assert source.faults()["unknown"].kind is FaultKind.UNKNOWN_NAMESPACE
    source.write(WriteTarget(**BLOCK_NODES), lambda: ControlBlock(1, 2, 1, 0))

    restart(opcua, "two", "one")
    assert read(source) == [11, 22, None]
    source.write(WriteTarget(**BLOCK_NODES), lambda: ControlBlock(5, 2, 1, 0))
    assert [opcua.set()[name] for name in ("one.value", "two.value")] == [5, 0]

    # Whoever adds a node now may have copied the index from the config, or from the server.
    later = source_of(LOAD | {"new": {"node": "ns=2;s=Other"}})
    assert read(later) == [11, None]
    assert "urn:plant:one as before or urn:plant:two as now" in later.faults()["new"].text

    restart(opcua, "two")
    assert read(source) == [None, 22, None]
    with pytest.raises(WriteFailed, match="tied to urn:plant:one"):
        source.write(WriteTarget(**BLOCK_NODES), lambda: ControlBlock(5, 2, 1, 0))
    assert opcua.set()["two.value"] == 0

    (ties,) = tmp_path.glob("opcua-namespaces-*.json")
    assert json.loads(ties.read_text())["format"] == 1
    assert f"delete {ties}" in source.faults()["load"].text
    ties.write_text("{")
    assert read(source_of(LOAD | by_uri)) == [None, 22, None]
    ties.unlink()
    assert read(source_of(LOAD)) == [22]


@pytest.mark.slow
def test_a_gateway_that_was_off_while_the_order_changed_reads_and_writes_its_own_unit(opcua, site):
    restart(opcua, "one", "two")
    target = {"source": "ua", "min": 0, "max": 100, "fallback": 33, **BLOCK_NODES}
    site.configure(
        {"y": linear({("load", 0, 1): 1}, 200)},
        {"load": {"source": "ua", "node": "ns=2;s=Load"}},
        free_port(),
        free_port(),
        sources={"ua": {"protocol": "opcua", "url": opcua.url, "security": "none"}},
        write_back={"sensors": {"y": target}},
    ).start()
    wait_for(lambda: opcua.set()["one.value"] == 11)
    site.stop()
    restart(opcua, "two", "one")
    site.start()
    wait_for(lambda: opcua.set()["one.value"] == 11)
    assert opcua.set()["two.heartbeat"] == 0


@pytest.mark.parametrize("node", ["Load", "ns=70000;s=a", "ns=1;i=99999999999", "ns=1;i=-1", "srv=1;ns=1;s=a", "g=1"])
def test_a_node_id_that_cannot_be_sent_is_refused_in_the_config(open_source, node):
    with pytest.raises(InputError, match=r"no node id|another server"):
        open_source("opcua", {"url": f"opc.tcp://127.0.0.1:{free_port()}", "security": "none"}, {"a": {"node": node}})

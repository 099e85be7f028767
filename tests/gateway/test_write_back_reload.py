"""What a PLC is sent while the gateway's config is reloaded."""

import struct

import pytest

from made_up import linear
from peers.programs import free_port, softsense, wait_for
from peers.wire import MODBUS, FramedWire
from site_under_test import holding

WRITE_REGISTERS = 16
BLOCK_START = 13  # in a Modbus TCP request
GOOD = (10, 2)
BAD = (33, 0)


def blocks(wire):
    """List the value and quality of each block that has been written."""
    writes = [request for request in wire.requests if request.function == WRITE_REGISTERS]
    return [struct.unpack_from(">fH", request.content, BLOCK_START) for request in writes]


@pytest.fixture
def configure(site, device, wire):
    """Start a gateway that writes good blocks. The function that is returned changes its config."""
    target = {"source": "plc", "address": 100, "min": 5, "max": 60, "fallback": 33, "when_bad": "fallback"}
    broker_port = free_port()

    def configure(port=wire.port, tags=(), **changes):
        model = {"y": linear({("a", 0, 1): 1}, 500)}
        all_tags = {"a": holding(0), **dict(tags)}
        site.configure(model, all_tags, port, broker_port, "500ms", write_back={"sensors": {"y": target}}, **changes)

    device.start().set_float(0, 10)
    configure()
    site.start()
    wait_for(lambda: blocks(wire)[-1:] == [GOOD])
    wire.requests.clear()
    return configure


@pytest.mark.slow
def test_a_reload_that_leaves_the_block_in_its_place_never_shows_in_the_plc(site, wire, configure):
    other = {"other": {"protocol": "modbus-tcp", "host": "127.0.0.1", "port": free_port()}}
    for changes, status in [
        ({"sources": other}, 0),
        ({"source": {"timeout": "2s"}}, 0),
        ({"tags": {"b": holding(2)}}, 0),
        ({"tags": {"under the block": holding(102)}}, 2),
    ]:
        configure(**changes)
        softsense("reload", site.config, status=status)
        enough = len(blocks(wire)) + 2
        wait_for(lambda enough=enough: len(blocks(wire)) >= enough)
        assert set(blocks(wire)) == {GOOD}, changes


def test_a_plc_that_is_left_for_another_is_told_so(site, device, wire, configure, started):
    new_wire = started(FramedWire(device.port, MODBUS))
    configure(port=new_wire.port)
    softsense("reload", site.config)
    wait_for(lambda: GOOD in blocks(new_wire))
    assert blocks(wire)[-1] == BAD

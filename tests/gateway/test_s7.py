"""The S7 source against the C snap7 server, through a wire that misbehaves."""

import struct

import pytest

from peers.programs import free_port, wait_for
from peers.s7 import S7Cpu
from peers.wire import S7, FramedWire
from reading import read
from softsense.commission.checks.remedies import read_remedy
from softsense.errors import InputError
from softsense.settings.toml import convert
from softsense.sources import WriteTarget
from softsense.sources.faults import FaultKind
from softsense.sources.s7.settings import Settings
from softsense.sources.s7.tags import Tag

# Places in a message, counted from the start of its TPKT header.
COTP_TYPE = 5
MESSAGE_TYPE = 8
SEQUENCE = slice(11, 13)
FUNCTION = 17
COUNT = slice(23, 25)
# What those places may hold.
CONNECT = 0xE0
USER_DATA = 7
READ = 0x04
SET_UP = 0xF0


def is_job(request, function):
    return request[COTP_TYPE] != CONNECT and len(request) > FUNCTION and request[FUNCTION] == function


def service_not_allowed(request):
    """Make the reply of an S7-1200 or 1500 on which PUT/GET is off."""
    return bytes.fromhex("0300001302f08032020000") + request[SEQUENCE] + bytes.fromhex("000000008104")


def real(address, **rest):
    return {"address": address, "type": "float32", **rest}


@pytest.fixture
def cpu(started):
    return started(S7Cpu()).start()


@pytest.fixture
def wire(cpu, started):
    return started(FramedWire(cpu.port, S7))


@pytest.fixture
def connect(wire, open_source):
    def connect(tags, **settings):
        return open_source("s7", {"host": "127.0.0.1", "port": wire.port, "timeout": "500ms"} | settings, tags)

    return connect


def test_addresses_as_engineers_write_them(cpu, connect):
    cpu.set("DB10", 0, ">fhBbdIH", 12.5, -7, 0b1000, -3, 1e100, 4_000_000_000, 0x0987)
    cpu.set("M", 20, ">h", 321)
    cpu.set("I", 64, ">hh", 13_824, 32_767)
    cpu.set("Q", 2, ">H", 0x0201)
    cases = [
        ("DB10.DBD0", "float32", 12.5),
        ("%db10.dbw 4", "int16", -7),
        ("DB10.DBX6.3", "bool", 1),
        ("DB10.DBX6.2", "bool", 0),
        ("DB10.DBB7", "int8", -3),
        ("DB10.DBX8.0", "float64", 1e100),
        ("DB10.DBD16", "uint32", 4_000_000_000),
        ("DB10.DBW20", "bcd16", 987),
        ("MW20", "int16", 321),
        ("%MW20", "int16", 321),
        ("IW64", "int16", 13_824),
        ("EW64", "int16", 13_824),
        ("AW2", "uint16", 0x0201),
        ("Q2.1", "bool", 1),
        ("A3.1", "bool", 0),
    ]
    tags = {address: {"address": address, "type": kind} for address, kind, _ in cases}
    assert read(connect(tags)) == [value for _, _, value in sorted(cases)]
    broken_wire = {"address": "IW66", "type": "int16", "no_value": [32_767]}
    assert read(connect({"t": broken_wire})) == [None]


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        ({"address": "DB10.DBD0"}, "needs the type .* choose int32, uint32, float32"),
        (real("DB10.DBW0"), "choose int16, uint16"),
        (real("M0.1"), "choose bool"),
        ({"address": "DB10.DBX0.8"}, "from 0 to 7"),
        ({"address": "MW20.3"}, "from 0 to 7"),
        (real("DB0.DBD0"), "numbered from 1"),
        (real("MD2097152"), "the last byte"),
        (real("40001"), "write it like DB10.DBD0"),
        ({"address": "PIW256", "type": "int16"}, "copy the value to a data block"),
    ],
)
def test_an_address_or_type_that_cannot_be_right_is_refused(tag, message):
    with pytest.raises(InputError, match=message):
        convert({"source": "plc", **tag}, Tag)


@pytest.mark.parametrize(("pdu", "counts"), [(240, [220, 220, 220, 220, 120]), (960, [940, 60])])
def test_reads_are_merged_within_the_agreed_size_and_nothing_is_written(cpu, wire, connect, pdu, counts):
    cpu.set("DB10", 0, ">250f", *range(250))
    wire.fault = lambda request, reply: reply[:-2] + struct.pack(">H", pdu) if is_job(request, SET_UP) else reply
    source = connect({f"t{i:03}": real(f"DB10.DBD{4 * i}") for i in range(250)})
    assert read(source) == list(range(250))
    assert [int.from_bytes(request[COUNT]) for request in wire.requests if is_job(request, READ)] == counts
    assert {request[FUNCTION] for request in wire.requests[1:] if request[MESSAGE_TYPE] != USER_DATA} == {SET_UP, READ}
    with pytest.raises(InputError, match="cannot be written"):
        source.places(WriteTarget(address=0))


def test_a_bad_address_fails_only_its_tag(cpu, connect):
    cpu.set("DB11", 0, ">2f", 1, 2)
    source = connect({"a": real("DB11.DBD0"), "b": real("DB11.DBD4"), "c": real("DB11.DBD8"), "d": real("DB12.DBD0")})
    assert read(source) == [1, 2, None, None]
    assert {fault.kind for fault in source.faults().values()} == {FaultKind.ADDRESS_NOT_IN_CPU}


def test_a_stopped_cpu_has_no_fresh_values(cpu, connect):
    cpu.set("DB10", 0, ">f", 5)
    source = connect({"t": real("DB10.DBD0")})
    assert read(source) == [5]
    cpu.tell("stop")
    assert read(source) == [None]
    assert source.faults()["t"].kind is FaultKind.CPU_NOT_RUNNING
    cpu.tell("run")
    wait_for(lambda: read(source) == [5])


def test_a_cpu_that_will_not_tell_its_mode_is_read_and_an_idle_connection_may_close(cpu, wire, connect):
    cpu.set("DB10", 0, ">f", 5)
    wire.fault = lambda request, reply: service_not_allowed(request) if request[MESSAGE_TYPE] == USER_DATA else reply
    source = connect({"t": real("DB10.DBD0")})
    assert read(source) == [5]
    wire.cut()
    assert read(source) == [5]


def test_a_device_that_hangs_up_when_asked_for_its_mode_is_read(cpu, wire, connect):
    cpu.set("DB10", 0, ">f", 5)
    wire.fault = lambda request, reply: None if request[MESSAGE_TYPE] == USER_DATA else reply
    source = connect({"t": real("DB10.DBD0")})
    wait_for(lambda: read(source) == [5])


@pytest.mark.parametrize(
    "falsify",
    [
        lambda reply: reply[:11] + b"\x77\x77" + reply[13:],
        lambda reply: reply[:-1],
        lambda reply: reply[:-6] + b"\0\x10" + reply[-4:],
        lambda reply: reply[:7] + bytes(len(reply) - 7),
        lambda reply: bytes(range(40)),
    ],
    ids=["other id", "cut off", "false length", "zeros", "noise"],
)
def test_a_reply_that_is_not_the_answer_is_never_believed(cpu, wire, connect, falsify):
    cpu.set("DB10", 0, ">f", 5)
    source = connect({"t": real("DB10.DBD0")})
    wire.fault = lambda request, reply: falsify(reply) if is_job(request, READ) else reply
    assert read(source) == [None]
    wire.fault = None
    wait_for(lambda: read(source) == [5])


@pytest.mark.parametrize(
    ("fault", "settings", "address", "words"),
    [
        (
            lambda request, reply: service_not_allowed(request) if is_job(request, READ) else reply,
            {},
            "MD0",
            "PUT/GET c",
        ),
        (lambda request, reply: None, {}, "MD0", "2 for an S7-300"),
        (None, {}, "DB12.DBD0", "Optimized block access"),
        (None, {"port": free_port()}, "MD0", "check host and the cable"),
    ],
)
def test_each_usual_mistake_has_its_remedy(wire, connect, fault, settings, address, words):
    wire.fault = fault
    source = connect({"t": real(address)}, **settings)
    assert read(source) == [None]
    assert words in read_remedy(source.faults()["t"], Settings(protocol="s7", host="plc"))


def test_the_rack_and_slot_are_sent(wire, connect):
    read(connect({"t": real("MD0")}, rack=1, slot=3))
    assert bytes([0xC2, 2, 0x01, 0x23]) in wire.requests[0]  # the called TSAP

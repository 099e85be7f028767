"""The Modbus source against libmodbus, through a wire that misbehaves."""

import struct
import subprocess
import time
from types import SimpleNamespace

import numpy as np
import pytest

from peers.programs import program, wait_for
from peers.wire import exception, registers
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.modbus.tcp import Settings, Tag, open_source
from softsense.times import Duration, Interval

NAN = np.nan


def word(address, kind="uint16", table="holding", **rest):
    return Tag("plc", table, address, kind, **rest)


@pytest.fixture
def connect(wire, started):
    def connect(tags, port=wire.port, **settings):
        settings = Settings(protocol="modbus-tcp", host="127.0.0.1", port=port, **{"timeout": Interval(200)} | settings)
        source = open_source(settings, tags)
        started(SimpleNamespace(stop=source.close))
        return source

    return connect


def read(source):
    """Read every group, and return the values in the order of the groups."""
    return np.concatenate([values for _, values in sorted(source.read(), key=lambda part: part[0])]).tolist()


def same(values, expected):
    return np.array_equal(values, expected, equal_nan=True)


@pytest.fixture
def three_blocks(device, connect):
    device.start()
    for address in (0, 100, 200):
        device.set("holding", address, [address + 1, address + 2])
    return connect({f"t{address}": word(address) for address in (0, 1, 100, 101, 200, 201)})


HEALTHY = [1, 2, 101, 102, 201, 202]


@pytest.mark.parametrize(
    ("kind", "order", "words", "expected"),
    [
        ("float32", "ABCD", [0x47F1, 0x2040], 123456.5),
        ("float32", "CDAB", [0x2040, 0x47F1], 123456.5),
        ("float32", "BADC", [0xF147, 0x4020], 123456.5),
        ("float32", "DCBA", [0x4020, 0xF147], 123456.5),
        ("int16", "ABCD", [0xFFFE], -2),
        ("uint16", "CDAB", [0xFFFE], 65534),
        ("uint16", "BADC", [0x0102], 0x0201),
        ("int32", "CDAB", [0xFFFD, 0xFFFF], -3),
        ("uint32", "ABCD", [0x8001, 0x0203], 0x80010203),
        ("int64", "ABCD", [0xFFFF, 0xFFFF, 0xFFFF, 0xFFFB], -5),
        ("uint64", "CDAB", [0x0506, 0x0304, 0x0102, 0], 0x010203040506),
        ("uint64", "BADC", [0, 0x0201, 0x0403, 0x0605], 0x010203040506),
        ("float64", "ABCD", [0x4009, 0x21FB, 0x5444, 0x2D18], np.pi),
        ("float64", "DCBA", [0x182D, 0x4454, 0xFB21, 0x0940], np.pi),
    ],
)
def test_types_and_byte_orders(device, connect, kind, order, words, expected):
    device.start().set("input", 7, words)
    assert read(connect({"t": word(7, kind, "input", order=order), "before": word(4, table="input")})) == [expected, 0]


def test_a_float_written_by_mbpoll_reads_back(device, connect):
    words = [program("mbpoll"), "-0", "-r", "10", "-t", "4:float", "-p", str(device.start().port), "127.0.0.1", "21.5"]
    subprocess.run(words, check=True, capture_output=True)
    assert read(connect({"t": word(10, "float32", order="CDAB")})) == [21.5]


def test_bits_scale_and_offset(device, connect):
    device.start().set("coil", 3, [1, 0, 0, 0, 0, 0, 0, 0, 0, 1])
    device.set("discrete", 900, [0, 1])
    device.set("holding", 0, [0b100, 250])
    tags = [word(a, "bool", "coil") for a in (3, 4, 12)] + [word(a, "bool", "discrete") for a in (900, 901)]
    tags += [word(0, "bool", bit=2), word(0, "bool", bit=1), word(1, scale=0.5, offset=-25)]
    assert read(connect({str(i): tag for i, tag in enumerate(tags)})) == [1, 0, 1, 0, 1, 1, 0, 100]


def test_neighbours_are_merged_and_no_value_is_cut_in_two(device, wire, connect):
    device.start()
    read(connect({str(i): word(2 * i, "float32") for i in range(200)} | {"near": word(410), "far": word(600)}))
    assert [(r.address, r.count) for r in wire.requests] == [(0, 124), (124, 124), (248, 124), (372, 39), (600, 1)]


@pytest.mark.parametrize(
    "fault",
    [
        lambda request, reply: exception(request, 6),
        lambda request, reply: registers(request, reply[9:11]),
        lambda request, reply: registers(request, reply[9:] + b"\0\7"),
        lambda request, reply: registers(request, b"\0\7\0\7", function=4),
    ],
    ids=["busy", "short", "long", "other function"],
)
def test_one_wrong_reply_spoils_only_its_own_block(three_blocks, wire, fault):
    wire.fault = lambda request, reply: fault(request, reply) if request.address == 100 else reply
    assert same(read(three_blocks), [1, 2, NAN, NAN, 201, 202])
    assert set(three_blocks.faults()) == {"t100", "t101"}
    wire.fault = None
    assert read(three_blocks) == HEALTHY


@pytest.mark.parametrize(
    "fault",
    [
        lambda request, reply: registers(request, b"\0\7\0\7", transaction=0),
        lambda request, reply: registers(request, b"\0\7\0\7", transaction=request.transaction + 1),
        lambda request, reply: registers(request, b"\0\7\0\7", unit=9),
        lambda request, reply: reply[:-1],
        lambda request, reply: reply[:8] + b"\x40" + reply[9:],
        lambda request, reply: bytes(range(40)),
    ],
    ids=["id 0", "other id", "other unit", "cut off", "false byte count", "noise"],
)
def test_a_reply_that_is_not_the_answer_is_never_believed(three_blocks, wire, fault):
    wire.fault = fault
    assert same(read(three_blocks), [NAN] * 6)
    wire.fault = None
    wait_for(lambda: read(three_blocks) == HEALTHY)


@pytest.mark.parametrize(
    ("code", "kind", "of_link"),
    [
        (1, FaultKind.ILLEGAL_FUNCTION, False),
        (2, FaultKind.ILLEGAL_ADDRESS, False),
        (6, FaultKind.REQUEST_DECLINED, False),
        (11, FaultKind.BRIDGE_CANNOT_REACH_UNIT, True),
    ],
)
def test_an_exception_becomes_a_fault_of_its_kind(three_blocks, wire, code, kind, of_link):
    wire.fault = lambda request, reply: exception(request, code)
    read(three_blocks)
    fault = three_blocks.faults()["t0"]
    assert fault.kind is kind
    assert fault.of_link is of_link


@pytest.mark.parametrize("zero_id", [False, True])
def test_a_late_reply_is_not_taken_for_the_next_answer(three_blocks, wire, zero_id):
    def late(request, reply):
        wire.fault = None
        time.sleep(0.3)
        return registers(request, b"\0\7\0\7", transaction=0 if zero_id else request.transaction)

    wire.fault = late
    assert same(read(three_blocks), [NAN] * 6)
    assert read(three_blocks) == HEALTHY


def test_an_illegal_address_costs_only_its_tag_and_the_split_is_remembered(device, wire, connect):
    device.start().set("holding", 996, [1, 2, 3, 4])
    source = connect({f"t{address}": word(address) for address in range(996, 1001)})
    assert same(read(source), [1, 2, 3, 4, NAN])
    text = "unit 1 answered illegal address for holding 1000"
    assert source.faults() == {"t1000": Fault(FaultKind.ILLEGAL_ADDRESS, text, of_link=False)}
    wire.requests.clear()
    assert same(read(source), [1, 2, 3, 4, NAN])
    assert len(wire.requests) <= 3


def test_a_hole_between_tags_is_read_around(device, wire, connect):
    device.start().set("holding", 0, [1, 0, 0, 4])
    wire.fault = lambda request, reply: (
        exception(request, 2) if request.address <= 1 < request.address + request.count else reply
    )
    assert read(connect({"a": word(0), "b": word(3)})) == [1, 4]


@pytest.mark.slow
def test_a_dead_unit_is_backed_off_and_asked_last(device, wire, connect):
    device.start().set("holding", 0, [5])
    wire.fault = lambda request, reply: b"" if request.unit == 2 else reply
    source = connect({"dead": word(0, unit=2), "alive": word(0)})
    for _ in range(40):
        assert same(read(source), [NAN, 5])
        time.sleep(0.03)
    units = [request.unit for request in wire.requests]
    assert units.count(1) == 40
    assert units[:2] == [2, 1]
    assert units.count(2) <= 5
    wire.fault = None
    wait_for(lambda: read(source) == [5, 5])
    assert [request.unit for request in wire.requests[-2:]] == [1, 2]


def test_requests_keep_a_configured_pause(device, wire, connect):
    device.start()
    read(connect({"a": word(0), "b": word(100), "c": word(200)}, pause=Duration(50)))
    assert np.diff([request.time for request in wire.requests]).min() >= 0.05


def test_a_closed_idle_connection_costs_no_scan(three_blocks, wire):
    assert read(three_blocks) == HEALTHY
    wire.cut()
    assert read(three_blocks) == HEALTHY


def test_a_device_may_be_down_at_first_and_power_cycle_later(device, connect):
    source = connect({"a": word(0)}, port=device.port)
    assert same(read(source), [NAN])
    assert "cannot connect" in source.faults()["a"].text
    device.start().set("holding", 0, [5])
    wait_for(lambda: read(source) == [5])
    device.stop()
    device.start()  # so quickly that no scan failed, and with zeroed registers
    assert same(read(source), [NAN])
    assert "all zeros" in source.faults()["a"].text
    device.set("holding", 0, [6])
    assert read(source) == [6]
    device.set("holding", 0, [0])
    assert read(source) == [0]


def test_nan_and_infinity_are_failed_readings(device, connect):
    device.start().set("holding", 0, [*struct.unpack(">6H", struct.pack(">3f", NAN, np.inf, 1.5)), 0x7F80, 1])
    source = connect({str(i): word(2 * i, "float32") for i in range(4)})
    assert same(read(source), [NAN, NAN, 1.5, NAN])
    assert "NaN" in source.faults()["0"].text


def test_registers_between_the_tags_do_not_end_a_boot(device, connect):
    source = connect({"a": word(0), "b": word(9)}, port=device.port)
    read(source)
    device.start().set("holding", 5, [1])
    assert same(read(source), [NAN, NAN])
    assert "all zeros" in source.faults()["a"].text


def test_a_device_that_is_busy_between_its_silence_and_its_zeros_is_still_booting(device, wire, connect):
    device.start().set("holding", 0, [5])
    source = connect({"a": word(0)})
    assert read(source) == [5]
    wire.fault = lambda request, reply: exception(request, 11)  # A bridge says that the unit is silent.
    read(source)
    wire.fault = lambda request, reply: exception(request, 6)
    wait_for(lambda: read(source) and source.faults()["a"].kind is FaultKind.REQUEST_DECLINED)
    device.set("holding", 0, [0])
    wire.fault = None
    assert same(read(source), [NAN])
    assert source.faults()["a"].kind is FaultKind.STILL_BOOTING

"""Adapters that echo, slow lines, and devices with their own ways to hold a number."""

import struct

import pytest

from peers.programs import wait_for
from peers.quirky_device import QuirkyDevice, with_crc
from peers.wire import frame
from reading import read
from softsense.errors import InputError
from softsense.sources import ControlBlock, WriteFailed, WriteTarget
from softsense.sources.faults import FaultKind

on_both_rtu_protocols = pytest.mark.parametrize("protocol", ["modbus-rtu", "modbus-rtu-over-tcp"])


def word(address, kind="uint16", **rest):
    return {"table": "holding", "address": address, "type": kind, **rest}


def good_block():
    return ControlBlock(value=12.5, quality=2, heartbeat=1, age=0)


@pytest.fixture
def connect(started, open_source):
    def connect(protocol, device, tags, **settings):
        started(device.start(protocol))
        return open_source(protocol, device.settings | {"timeout": "200ms"} | settings, tags)

    return connect


@pytest.fixture
def plc(device, open_source):
    device.start()
    return lambda tags: open_source("modbus-tcp", {"host": "127.0.0.1", "port": device.port}, tags)


@on_both_rtu_protocols
@pytest.mark.parametrize("present", [True, False])
@pytest.mark.parametrize(
    ("tag", "noise"),
    [(word(770), b""), (word(5), b""), (word(1030, "uint32"), b"\0")],
    ids=["parses as one register", "does not parse", "parses as two with a stray zero"],
)
def test_an_echo_is_never_a_value(connect, protocol, present, tag, noise):
    source = connect(protocol, QuirkyDevice(echo=True, after_echo=noise, present=present), {"t": tag})
    assert read(source) == [None]
    assert source.faults()["t"].kind is FaultKind.ECHO


def test_nor_is_the_echo_of_a_modbus_tcp_frame(device, wire, open_source):
    device.start()
    wire.fault = lambda request, reply: request.content
    assert read(open_source("modbus-tcp", {"host": "127.0.0.1", "port": wire.port}, {"t": word(770)})) == [None]


@on_both_rtu_protocols
@pytest.mark.parametrize("baud", [None, 9600])
def test_the_echo_setting_reads_and_writes_through_it(connect, protocol, baud):
    device = QuirkyDevice(echo=True, baud=baud)
    source = connect(protocol, device, {"a": word(770), "b": word(5)}, echo=True)
    assert read(source) == [700, 700]
    source.write(WriteTarget(address=100), good_block)
    device.present = False
    with pytest.raises(WriteFailed, match="no valid reply"):
        source.write(WriteTarget(address=100), good_block)
    assert read(source) == [None, None]


@on_both_rtu_protocols
def test_coils_that_happen_to_spell_their_request_are_still_read(connect, protocol):
    device = QuirkyDevice(coils=frozenset({768 + 19, 768 + 20}))  # the reply's data is 00 00 18
    tags = {name: {"table": "coil", "address": 768 + i} for name, i in (("a", 0), ("b", 19), ("c", 23))}
    assert read(connect(protocol, device, tags)) == [0, 1, 0]


@on_both_rtu_protocols
@pytest.mark.parametrize("echo", [True, False])
def test_an_echo_that_starts_like_a_confirmation_is_told_from_one(connect, protocol, echo):
    """At this address, the CRC of a confirmation equals the request's byte count and first byte of data."""
    heads = {address: with_crc(struct.pack(">BBHH", 1, 16, address, 5)) for address in range(60_000)}
    address = next(address for address, head in heads.items() if head[6] == 10 and head[7] < 0x7F)
    (value,) = struct.unpack(">f", heads[address][7:] + bytes(3))
    device = QuirkyDevice(echo=echo, present=not echo, baud=4800)
    source = connect(protocol, device, {})
    block = good_block()._replace(value=value)
    if echo:
        with pytest.raises(WriteFailed, match="our own request"):
            source.write(WriteTarget(address=address), lambda: block)
    else:
        source.write(WriteTarget(address=address), lambda: block)
    assert device.requests[0].startswith(heads[address])


def test_a_confirmation_of_other_registers_is_a_failed_write(device, wire, open_source):
    device.start()
    wire.fault = lambda request, reply: frame(request, struct.pack(">HH", 100, 1))
    with pytest.raises(WriteFailed, match="confirmed other registers"):
        open_source("modbus-tcp", {"host": "127.0.0.1", "port": wire.port}, {}).write(
            WriteTarget(address=100), good_block
        )


@on_both_rtu_protocols
def test_a_reply_that_comes_twice_is_not_taken_for_the_next(connect, protocol):
    device = QuirkyDevice({100: b"\0\1", 200: b"\0\2"}, repeats=True, baud=19_200)
    assert read(connect(protocol, device, {"a": word(100), "b": word(200)}, pause="100ms")) == [1, 2]


@on_both_rtu_protocols
@pytest.mark.parametrize(("source_unit", "block_unit"), [(0, None), (1, 0)])
def test_a_block_may_not_be_broadcast(connect, protocol, source_unit, block_unit):
    source = connect(protocol, QuirkyDevice(), {}, unit=source_unit)
    with pytest.raises(InputError, match="every device obeys"):
        source.places(WriteTarget(address=100, unit=block_unit))


def test_over_modbus_tcp_unit_0_is_one_device(plc):
    assert len(plc({}).places(WriteTarget(address=100, unit=0))) == 5


@on_both_rtu_protocols
def test_the_timeout_allows_for_a_long_reply_on_a_slow_line(connect, protocol):
    tags = {f"t{address}": word(address) for address in range(121)}
    baud = {"baud": 2400} if protocol == "modbus-rtu" else {}
    assert read(connect(protocol, QuirkyDevice(baud=2400), tags, **baud)) == [700] * 121


def test_a_device_that_needs_quiet_after_connecting(connect):
    assert read(connect("modbus-rtu-over-tcp", QuirkyDevice(settle=0.3), {"t": word(0)})) == [None]
    assert read(connect("modbus-rtu-over-tcp", QuirkyDevice(settle=0.3), {"t": word(0)}, settle="600ms")) == [700]


def test_enron_registers_hold_32_bits_each(connect):
    registers = {7001 + i: struct.pack(">f", i + 0.5) for i in range(70)} | {5001: struct.pack(">i", -70_000)}
    tags = {f"f{i:02}": word(7001 + i, "float32", enron=True) for i in range(70)}
    tags |= {"long": word(5001, "int32", enron=True), "short": word(3001, enron=True)}
    device = QuirkyDevice(registers)
    source = connect("modbus-rtu", device, tags)
    expected = [*(i + 0.5 for i in range(70)), -70_000, 700]
    assert read(source) == expected
    device.present = False
    assert read(source) == [None] * 72
    device.present = True
    wait_for(lambda: read(source) == expected)


def test_bcd_and_a_digit_that_is_not_decimal(device, plc):
    device.set("holding", 0, [0x1234, 0x5678, 0x0012, 0x12A4])
    source = plc({"a": word(0, "bcd16", scale=0.5), "b": word(1, "bcd32", order="CDAB"), "c": word(3, "bcd16")})
    assert read(source) == [617, 125_678, None]
    assert source.faults()["c"].kind is FaultKind.NOT_BCD


@pytest.mark.parametrize(
    ("kind", "code", "content"),
    [
        ("int16", -32_768, b"\x80\0"),
        ("int16", 0x8000, b"\x80\0"),
        ("uint16", -1, b"\xff\xff"),
        ("int32", 0x7FFFFFFF, b"\x7f\xff\xff\xff"),
        ("float32", -9999.9, struct.pack(">f", -9999.9)),
        ("float32", 3.4028235e38, b"\x7f\x7f\xff\xff"),
        ("bcd16", 9999, b"\x99\x99"),
    ],
)
def test_a_code_for_no_value_fails_only_its_tag(device, plc, kind, code, content):
    device.set("holding", 0, [5, *struct.unpack(f">{len(content) // 2}H", content)])
    source = plc({"a": word(0), "b": word(1, kind, scale=0.1, offset=3, no_value=[77, code])})
    assert read(source) == [5, None]
    assert source.faults()["b"].kind is FaultKind.NO_VALUE_CODE
    device.set("holding", 1, [0, 0])
    assert read(source) == [5, 3]


@pytest.mark.parametrize(("kind", "code"), [("int16", -3276.8), ("int16", 70_000), ("float32", 1e39)])
def test_a_code_that_can_never_be_read_is_refused(plc, kind, code):
    with pytest.raises(InputError, match="give the raw number"):
        plc({"t": word(0, kind, no_value=[code])})

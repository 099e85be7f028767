"""`commission` finds what a device needs, and recognises readings that are not measurements."""

import json
import struct
import tomllib

import pytest
from click.testing import CliRunner

from made_up import linear
from peers.programs import free_port
from peers.quirky_device import QuirkyDevice
from peers.s7 import S7Cpu
from site_under_test import holding
from softsense.cli import softsense as cli

SPREAD_TAGS = {f"t{i}": holding(10 * i, "uint16") for i in range(8)} | {"far": holding(770, "uint16")}


@pytest.fixture
def commission(site, monkeypatch):
    """Return the failures of links and tags, for a model that was trained on `low` to `high` for every tag."""
    monkeypatch.setattr("softsense.commission.checks.links.PAUSE", 0.01)

    def commission(source, tags, low=600, high=800):
        model = linear({(tag, 0, 1): 1 for tag in tags}, low=low, high=high)
        site.configure({"y": model}, tags, 1, free_port(), "1s", sources={"plc": source})
        done = CliRunner().invoke(cli, ["commission", str(site.config), "--json"], catch_exceptions=False)
        findings = json.loads(done.stdout)["checks"]
        return [finding for finding in findings if finding["check"] in ("link", "tag") and finding["result"] == "fail"]

    return commission


@pytest.fixture
def plc(device):
    return {"protocol": "modbus-tcp", "host": "127.0.0.1", "port": device.start().port}


def lines_of(findings):
    return tomllib.loads("\n".join(finding["line"] for finding in findings))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "quirks", "keys"),
    [
        ("modbus-rtu", {"pause": 0.06}, {"pause"}),
        ("modbus-rtu", {"max_registers": 16}, {"max_registers"}),
        ("modbus-rtu", {"echo": True}, {"echo"}),
        (
            "modbus-rtu-over-tcp",
            {"echo": True, "settle": 0.35, "pause": 0.06, "max_registers": 40},
            {"echo", "settle", "pause", "max_registers"},
        ),
    ],
)
def test_what_a_device_needs_is_found_by_trying(commission, started, protocol, quirks, keys):
    device = started(QuirkyDevice(**quirks).start(protocol))
    source = {"protocol": protocol, "timeout": "200ms", **device.settings}
    lines = lines_of(commission(source, SPREAD_TAGS))
    assert lines.keys() == keys
    assert commission(source | lines, SPREAD_TAGS) == []


def test_enron_registers_are_found_and_the_source_sets_them_for_its_tags(commission, started):
    device = started(QuirkyDevice({7001: struct.pack(">f", 700), 7002: struct.pack(">f", 710)}).start("modbus-rtu"))
    source = {"protocol": "modbus-rtu", "timeout": "200ms", **device.settings}
    tags = {"a": holding(7001), "b": holding(7002)}
    device.registers[7003] = bytes(4)
    assert lines_of(commission(source, tags))["enron"] is True
    assert commission(source | {"enron": True}, tags) == []


@pytest.mark.parametrize(
    ("kind", "words", "code"),
    [("int16", [0x8000], -32_768), ("uint16", [0xFFFF], 65_535), ("float32", [0xC61C, 0x3C00], -9999)],
)
def test_a_code_for_no_value_is_suggested(commission, device, plc, kind, words, code):
    device.set("holding", 0, words)
    tag = holding(0, kind, scale=0.1)
    lines = lines_of(commission(plc, {"t": tag}))
    assert lines == {"t": tag | {"no_value": [code]}}
    (finding,) = commission(plc, lines)
    assert "look at the instrument" in finding["remedy"]
    assert not finding["line"]


@pytest.mark.parametrize("counts", [10_862, 5600])
def test_raw_counts_are_named_even_where_a_power_of_ten_fits(commission, device, plc, counts):
    device.set("holding", 0, [counts])
    (finding,) = commission(plc, {"pH": holding(0, "int16")}, low=5.2, high=5.9)
    assert f"{counts / 27_648:.0%} of 0 to 27648" in finding["remedy"]
    assert "4000 to 20000" in finding["remedy"]
    assert "0 to 4095" not in finding["remedy"]


def test_a_suggested_line_overrides_the_order_of_its_source(commission, device, plc):
    device.set_float(0, 712.34)
    source = plc | {"order": "CDAB"}
    lines = lines_of(commission(source, {"t": holding(0)}))
    assert lines == {"t": holding(0, order="ABCD")}
    assert commission(source, lines) == []


def test_a_unit_left_out_and_the_same_unit_given_are_one_place(commission, device, plc):
    device.set_float(0, 700)
    (finding,) = commission(plc, {"a": holding(0), "b": holding(0, unit=1)})
    assert "same place as a" in finding["detail"]
    assert commission(plc, {"a": holding(0), "b": holding(0, unit=2)}) == []


def test_a_com_port_that_does_not_open(commission):
    (finding,) = commission({"protocol": "modbus-rtu", "device": "COM399"}, {"t": holding(0)})
    assert "Device Manager" in finding["remedy"]


def test_the_type_of_an_s7_tag_is_found(commission, started):
    cpu = started(S7Cpu()).start()
    cpu.set("DB10", 0, ">f", 712.34)
    tag = {"source": "plc", "address": "DB10.DBD0", "type": "int32"}
    findings = commission({"protocol": "s7", "host": "127.0.0.1", "port": cpu.port}, {"t": tag})
    assert lines_of(findings) == {"t": tag | {"type": "float32"}}

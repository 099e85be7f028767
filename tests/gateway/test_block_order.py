"""The bytes of a controller's block, as libmodbus holds them and mbpoll reads them."""

import re
import subprocess

import pytest

from made_up import linear
from peers.programs import program, wait_for
from site_under_test import holding
from softsense.commission.checks.outputs import check_integer_orders
from softsense.gateway.config.load import load_config


@pytest.mark.parametrize(("keys", "good"), [({}, 0x0002), ({"integer_order": "BA"}, 0x0200)], ids=str)
def test_order_swaps_the_value_alone_and_integer_order_the_rest(site, device, broker, keys, good):
    device.start().set_float(0, 10.25)  # 0x41240000
    block = {"source": "plc", "address": 100, "min": 0, "max": 100, "fallback": 0, **keys}
    bundles = {"y": linear({("a", 0, 1): 1.0}, period=200)}
    tags = {"a": holding(0, order="ABCD")}
    site.configure(
        bundles, tags, device.port, broker.port, source={"order": "DCBA"}, write_back={"sensors": {"y": block}}
    )
    site.start()

    def registers():
        words = [program("mbpoll"), "-0", "-1", "-t", "4:hex", "-r", "100", "-c", "3", "-p", str(device.port)]
        printed = subprocess.run([*words, "127.0.0.1"], capture_output=True, text=True).stdout
        return [int(word, 16) for word in re.findall(r"\t(0x\w+)", printed)]

    wait_for(lambda: registers() == [0x0000, 0x2441, good])
    assert [finding.result for finding in check_integer_orders(load_config(site.config))] == ([] if keys else ["warn"])

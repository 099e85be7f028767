"""All the replies of a scan are decoded together, so one that is refused or cut short must not move the others."""

import numpy as np
import pytest

from softsense.sources.faults import Fault, FaultKind
from softsense.sources.memory.requests import Limits, ReadPlan, Refused
from softsense.sources.modbus.tags import Tag

REFUSAL = Fault(FaultKind.ILLEGAL_ADDRESS, "no such address", of_link=False)


@pytest.mark.parametrize("seed", range(10))
def test_each_tag_gets_its_own_register_or_a_fault_whatever_befalls_the_other_requests(seed):
    rng = np.random.default_rng(seed)
    registers = rng.integers(1, 2**16, 200).astype(">u2")
    addresses = rng.permutation(200)[:60].tolist()
    tags = [Tag(source="plc", table="holding", address=address, type="uint16") for address in addresses]
    plan = ReadPlan(tags, lambda _: Limits(length=20, gap=0))

    for absent, cut_short in [*rng.choice(addresses, (3, 2), replace=False).tolist(), (None, None)]:
        spoiled = {absent}

        def fetch(request, absent=absent, cut_short=cut_short, spoiled=spoiled):
            span = range(request.address, request.address + request.count)
            if absent in span:
                raise Refused(REFUSAL, smaller_may_work=True)
            reply = registers[span].tobytes()
            if cut_short in span:
                spoiled.update(span)
                return reply[:-1]
            return reply

        outcome = plan.read(fetch)
        expected = [np.nan if address in spoiled else registers[address] for address in addresses]
        np.testing.assert_array_equal(outcome.values, expected)
        assert {addresses[position] for position in outcome.faults} == spoiled - {None}

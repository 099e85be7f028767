"""The estimate that commissioning sends. It is marked, so that nobody takes it for a real one."""

from softsense.gateway.clock.scan_clock import wall_ms
from softsense.sinks import Payload
from softsense.times import format_stamp

TEST_SEQ = -1  # No real estimate has this number.
MARK = "loop_test"  # This is both its reason and its model.


def marked_estimate(value: float | None = None, unit: str = "", valid_for: int = 0) -> Payload:
    """Make an estimate that is valid for `valid_for` ms from now. It is uncertain, or bad if it has no value."""
    stamp = round(wall_ms())
    return Payload(
        time=format_stamp(stamp),
        valid_until=format_stamp(stamp + valid_for),
        seq=TEST_SEQ,
        value=value,
        low=value,
        high=value,
        raw=value,
        unit=unit,
        quality="bad" if value is None else "uncertain",
        reasons=(MARK,),
        model=MARK,
    )

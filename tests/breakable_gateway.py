"""Runs `softsense` with a wall clock and sinks that a test can disturb, through files in the folder `$CONTROLS`.

- `clock`, if it is there at the start, holds a float64: the seconds that are added to the wall clock.
- While `raise-KIND` exists, that sink raises when it is given estimates, and cannot be opened.
- While `dead-KIND` exists, that sink says that one of its threads has ended.
"""

import mmap
import os
import struct
import time
from pathlib import Path

CONTROLS = Path(os.environ["CONTROLS"])


def shift_clock():
    offset = mmap.mmap(os.open(CONTROLS / "clock", os.O_RDWR), 8)
    real_time = time.time
    time.time = lambda: real_time() + struct.unpack("d", offset)[0]


def make_sinks_breakable():
    from softsense.sinks.kinds import SINKS, SinkKind

    real_open = SinkKind.open

    def breakable_open(sink_kind, settings, context):
        (kind,) = (name for name, entry in SINKS.items() if entry is sink_kind)

        def fail_if_told():
            if (CONTROLS / f"raise-{kind}").exists():
                raise RuntimeError("a planted bug")

        def publish(messages):
            fail_if_told()
            real_publish(messages)

        fail_if_told()
        sink = real_open(sink_kind, settings, context)
        real_publish = sink.publish
        real_is_alive = sink.is_alive
        sink.publish = publish
        sink.is_alive = lambda: real_is_alive() and not (CONTROLS / f"dead-{kind}").exists()
        return sink

    SinkKind.open = breakable_open


if __name__ == "__main__":
    if (CONTROLS / "clock").exists():
        shift_clock()
    make_sinks_breakable()
    from softsense.cli import main

    main()

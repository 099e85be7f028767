"""Whether a release works: it must stay up, keep scanning, and do all that the one before it did.

A link that was down already does not count against it, so a gateway can be upgraded while its plant is off.
"""

import json
import subprocess
import time
from typing import Any

import service
from places import COMMAND, CONFIG

ANSWER_TIME = 60  # seconds; a busy Pi is slow to start Python


def read_status() -> Any:
    try:
        asked = subprocess.run([COMMAND, "status", CONFIG, "--json"], capture_output=True, timeout=ANSWER_TIME)
        return json.loads(asked.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None


def working(status: Any) -> set[str]:
    """Name each part of a gateway that its status shows to be working."""
    if not status:
        return set()
    # A sensor with a long period has no estimate yet, which is no fault.
    sound = [name for name, last in status["estimates"].items() if not last or last["quality"] != "bad"]
    return {
        *(f"source {name}" for name, source in status["sources"].items() if source["ok"]),
        *(f"sink {name}" for name, sink in status["sinks"].items() if sink.get("connected", True)),
        *(f"sensor {name}" for name in sound),
        *(f"the model file of {name}" for name, sensor in status["sensors"].items() if "problem" not in sensor),
    }


def start_and_check(needed: set[str], settle: float, patience: float) -> str | None:
    """Give the fault, or None once the gateway has been well for `settle` seconds."""
    if not service.restart():
        return "it did not start"
    process = service.show("MainPID")
    deadline = time.monotonic() + patience
    well_since = None
    first_scan = None
    while True:
        status = read_status()
        now = time.monotonic()
        if process == "0" or service.show("MainPID") != process:
            return "it stopped soon after its start"
        if not status:
            fault = "it does not answer `softsense status`"
        elif lost := needed - working(status):
            fault = f"it lost what worked before: {', '.join(sorted(lost))}"
        else:
            fault = None
            first_scan = first_scan or status["time"]
        well_since = None if fault else well_since or now
        if well_since and now - well_since >= settle:
            if status["time"] != first_scan:
                return None
            fault = "it does not scan"
        if fault and now > deadline:
            return fault
        time.sleep(0.5)

"""Debian's ARM Python, fetched once for all the tests that use it."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from peers.programs import program

ARCHITECTURES = os.environ.get("SOFTSENSE_ARM", "arm64").split()


def arm_python(tmp_path_factory, architecture):
    """The folder that `.ci/arm-python` makes."""
    return _make(tmp_path_factory.getbasetemp() / architecture, architecture)


@cache
def _make(folder, architecture):
    program("qemu-aarch64-static")
    script = Path(__file__).parents[2] / ".ci/arm-python"
    environment = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run([script, architecture, folder], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder

"""The version of a sensor's saved state. Each part of a state carries it as an array; version 1 had none."""

import numpy as np

from softsense.arrays import Arrays

VERSION = 2
VERSION_ARRAY = {"version": np.array(VERSION)}


def version_of(state: Arrays) -> int:
    version = int(state["version"]) if "version" in state else 1
    if version > VERSION:
        raise ValueError("a newer softsense saved it")
    return version

"""What the tests of all sources share."""

import numpy as np


def read(source):
    """Return the values in the order of the tags' names, with None for a failure. Each failure must have a fault."""
    by_tag = {}
    for group, values in source.read():
        by_tag.update(zip(source.groups[group], values, strict=True))
    assert list(source.faults()) == [tag for tag, value in by_tag.items() if np.isnan(value)]
    return [None if np.isnan(by_tag[tag]) else by_tag[tag] for tag in sorted(by_tag)]


def float_at(address, **rest):
    return {"table": "holding", "address": address, "type": "float32", **rest}

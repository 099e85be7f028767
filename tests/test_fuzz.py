"""Whatever is fed to what we parse ourselves, the answer is a result or an `InputError`, and it comes at once."""

import hashlib
import json
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from made_up import linear
from softsense import InputError, load
from softsense.bundle import archive
from softsense.gateway.config.load import load_config
from softsense.mqtt.json_tags import decode, read_field
from softsense.sensor.expression import Expression
from softsense.sinks.sparkplug.session import Session

CONFIG = (Path(__file__).parents[1] / "firmware_config/full.toml").read_text(encoding="utf-8")
BUNDLE = linear({("a", 2, 3): 2, ("r", 0, 1): 1}, derived={"r": "a / 2"})
many = settings(max_examples=400, deadline=5_000)
extremes = st.sampled_from([0, -1, 2**62, 10**12, 1e308, "", "0s", "99999999d", "a", "ns=x;i=", "\0"])
plain = extremes | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text(max_size=20) | st.booleans()
values = st.recursive(
    plain,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


def places(tree):
    """Yield the container and the key of every value in a tree of dicts and lists."""
    if not isinstance(tree, dict | list):
        return
    children = tree.items() if isinstance(tree, dict) else enumerate(tree)
    for key, value in children:
        yield tree, key
        yield from places(value)


def mutate(tree, place, value, remove):
    """Replace or remove one value in the tree. `place` may be any number."""
    all_places = list(places(tree))
    holder, key = all_places[place % len(all_places)]
    holder[key] = value
    if remove:
        del holder[key]
    return tree


@pytest.mark.slow
@many
@given(st.integers(0, 999), values, st.booleans())
def test_config(tmp_path, place, value, remove):
    path = tmp_path / "gateway.toml"
    path.write_text(tomli_w.dumps(mutate(tomllib.loads(CONFIG), place, value, remove)), encoding="utf-8")
    try:
        assert load_config(path).sensors
    except InputError as error:
        assert str(error).startswith(str(path))


@many
@given(st.integers(0, 999), values, st.booleans())
def test_model_files_with_valid_hashes(tmp_path, place, value, remove):
    manifest = json.dumps(mutate(json.loads(BUNDLE.entries["manifest.json"]), place, value, remove)).encode()
    entries = {
        **BUNDLE.entries,
        "manifest.json": manifest,
        "manifest.sha256": hashlib.sha256(manifest).hexdigest().encode(),
    }
    path = tmp_path / "x.model"
    path.write_bytes(archive.pack(entries))
    try:
        sensor = load(path).sensor()
    except InputError as error:
        assert "is refused" in str(error)
    else:
        assert len(sensor.replay([0], np.ones((1, len(sensor.tags))))) == 1


WORDS = [
    *("a", "b", "1", "9e99"),
    *("(", ")", "**", "*", "/", "-", ",", ".", "[", "]", "<", "=="),
    *("and", "not", "if", "else", "for", "in", "lambda", ":", "'", '"'),
    *("min", "exp", "__import__", "open", "{", "\n"),
]


@many
@given(st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join) | st.text())
def test_expressions(text):
    with suppress(InputError):
        expression = Expression(text)
        result = expression(dict.fromkeys(expression.tags, np.array([2.0, np.nan])))
        assert result.shape == (2,)
        assert np.isnan(result[1])


@many
@given(
    st.binary()
    | values.map(lambda value: json.dumps({"a": value, "online": value}).encode())
    | st.just(b"[" * 10**5)
    | st.just(b"9" * 5000)
)
def test_incoming_mqtt(content):
    assert not np.isinf([read_field(decode(content), field).number or 0 for field in ("", "a", "a.b", "a.0")]).any()
    session = Session("g", "n", "host", {})
    session.birth({}, 0)
    for topic in (session.command_topic, session.state_topic):
        session.receive(topic, content)
    assert not (session.birth_due or session.host_left)

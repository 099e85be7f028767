import hashlib
import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_up import linear
from softsense import InputError, load

BUNDLE = linear({("a", 2, 3): 2, ("入口 SO2", 0, 1): 1})


def saved(path, changes=(), edit=None, rehash=False):
    entries = dict(BUNDLE.entries) | dict(changes)
    manifest = json.loads(BUNDLE.entries["manifest.json"])
    if rehash:
        manifest["hashes"] = {name: hashlib.sha256(entries[name]).hexdigest() for name in manifest["hashes"]}
    if edit or rehash:
        (edit or dict)(manifest)
        entries["manifest.json"] = json.dumps(manifest).encode()
    if rehash:
        entries["manifest.sha256"] = hashlib.sha256(entries["manifest.json"]).hexdigest()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_saved_model_loads_as_it_was(tmp_path):
    BUNDLE.save(tmp_path / "a.model")
    assert load(tmp_path / "a.model") == BUNDLE


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"changes": {"members/0/direct.npy": npy([2.0, 1.1])}}, "altered.*direct.npy"),
        ({"changes": {"stowaway": b""}}, "altered.*stowaway"),
        ({"edit": lambda m: m["sensor"]["output"].update(unit="ppm")}, "altered.*manifest.json"),
        ({"edit": lambda m: m.update(format_version=99, novelty=1)}, "newer format 99.*upgrade"),
        ({"changes": {"manifest.json": b"[" * 100_000}}, "not valid"),
        ({"changes": {"members/0/direct.npy": npy([2.0, 1.001])}, "rehash": True}, "self-test"),
        ({"changes": {"members/0/direct.npy": npy([2.0])}, "rehash": True}, "do not fit"),
        ({"changes": {"members/0/direct.npy": npy(np.array([{}, {}]))}, "rehash": True}, "pickle"),
        ({"edit": lambda m: m["sensor"]["members"][0].update(family="os"), "rehash": True}, "'os' model"),
        ({"edit": lambda m: m["sensor"].update(hold=10**12), "rehash": True}, "may reach back"),
        ({"changes": {"bomb": bytes(140 * 2**20)}}, "too large"),
    ],
)
def test_a_damaged_model_is_refused_with_its_cause(tmp_path, damage, words):
    with pytest.raises(InputError, match=f"x.model is refused.*{words}"):
        load(saved(tmp_path / "x.model", **damage))


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "x.model").open("wb") as file:
        file.truncate(2**28)
    with pytest.raises(InputError, match="too large"):
        load(tmp_path / "x.model")


@given(st.floats(0, 0.999))
def test_a_truncated_file_is_refused(tmp_path, share):
    content = saved(path := tmp_path / "x.model").read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="cut short"):
        load(path)


def test_no_flipped_bit_gives_another_model_or_a_crash(tmp_path):
    content = saved(path := tmp_path / "x.model").read_bytes()
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :])
        try:
            assert load(path) == BUNDLE
        except InputError as error:
            assert "x.model is refused" in str(error)

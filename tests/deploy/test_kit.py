"""Making a kit: what it refuses, and that it holds what the gateway needs and not what the desktop would."""

import json
from zipfile import ZipFile

import pytest
from packaging.markers import Marker

from peers.programs import softsense
from softsense.kit.requirements import applicable_requirements
from softsense.kit.targets import SYSTEMS, Target
from softsense.kit.wheels import fetch_wheels

MARKERS = [
    'python_version < "3.12"',
    'python_version >= "3.9"',
    '"3.13" <= python_version',
    "python_full_version >= '3.11.0' and python_full_version < '3.12'",
    "python_full_version == '3.11.*'",
    "python_full_version != '3.13.*'",
    'sys_platform == "win32" or (platform_machine in "armv7l armv6l" and os_name != "nt")',
    'platform_system not in "Windows Darwin"',
    'extra == "Serial_Port" and python_version > "3.11"',
    'extra == "other"',
]


@pytest.mark.parametrize("marker", MARKERS)
def test_a_marker_is_judged_as_packaging_judges_it(marker):
    for target in (Target(board, system) for board in ("aarch64", "armv7") for system in SYSTEMS):
        expected = Marker(marker).evaluate(target.markers | {"extra": "serial-port"})
        assert bool(list(applicable_requirements([f"a>=1 ; {marker}"], target.markers, ["serial-port"]))) == expected


def test_each_python_gets_its_own_requirements_within_every_bound(tmp_path, monkeypatch):
    index = {
        "top-1": ["low", "mid[x]", 'new; python_version >= "3.13"', 'windows; sys_platform == "win32"'],
        "mid-1": ['low<2; extra == "x"', 'unasked; extra == "y"'],
        "low-1": [],
        "low-2": [],
        "new-1": [],
        "new-2": [],
    }
    for name, needs in index.items():
        with ZipFile(tmp_path / f"{name}-py3-none-any.whl", "w") as wheel:
            head = "Metadata-Version: 2.1\nName: {}\nVersion: {}\n".format(*name.split("-"))
            wheel.writestr(f"{name}.dist-info/METADATA", head + "".join(f"Requires-Dist: {need}\n" for need in needs))
            wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    for system, more in (("bookworm", set()), ("trixie", {"new-1"})):
        found = fetch_wheels(
            applicable_requirements(["top"], {}), Target("aarch64", system), {"new": "==1"}, (), tmp_path, tmp_path
        )
        assert {path.name.removesuffix("-py3-none-any.whl") for path in found} == {"top-1", "mid-1", "low-1"} | more


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("--out .", "name a new folder"),
        ("--board armv7", "add --debian"),
        ("--board armv7 --extra lstm", "tflite the one for armv7"),
        ("--extra tflite", "add --os bookworm"),
        ("", "Check the network"),
    ],
)
def test_a_kit_that_cannot_be_made_names_the_remedy_and_leaves_nothing(tmp_path, monkeypatch, words, remedy):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    (tmp_path / "mine").touch()
    assert remedy in softsense("kit", *words.split(), cwd=tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.install
def test_extras_bring_their_libraries(tmp_path):
    kit = tmp_path / "kit"
    softsense("kit", "--os", "trixie", "--extra", "lstm", "--extra", "opcua", "--extra", "s7", "--out", kit)
    names = json.loads((kit / "kit.json").read_text())["libraries"]["3.13"]
    packages = {name.split("/")[1].split("-")[0] for name in names}
    assert {"ai_edge_litert", "asyncua", "cffi", "pycparser", "python_snap7"} <= packages
    assert all("aarch64" in name or name.endswith("-any.whl") for name in names)

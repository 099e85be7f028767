"""Which way imports may point."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

EDGE = Path(__file__).parents[1] / "edge/softsense"
BASE = {"click", "msgspec", "numpy", "paho", "pymodbus", "softsense"}
EXTRAS = {"asyncua", "cryptography", "google", "prometheus_client"}
# Each layer, and the others that it may import. Modules at the top of the package serve them all.
LAYERS = {
    "sensor": set(),
    "models": {"sensor"},
    "broker": set(),
    "sources": {"sensor", "broker"},
    "sinks": {"sensor", "broker", "sources"},
    "gateway": {"sensor", "sources", "sinks"},
    "commission": {"sensor", "broker", "sources", "sinks", "gateway"},
    "cli": {"commission", "gateway", "sinks", "sources"},
}


def imports(folder):
    nodes = [node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return [name.split(".") for name in names | {node.module for node in nodes if isinstance(node, ast.ImportFrom)}]


def test_the_edge_package_imports_neither_the_trainer_nor_its_libraries():
    assert {name[0] for name in imports(EDGE)} - sys.stdlib_module_names == BASE | EXTRAS


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    used = {name[1] for name in imports(EDGE / layer) if name[0] == "softsense" and name[1:]}
    assert used & LAYERS.keys() <= LAYERS[layer] | {layer}


def test_the_sensor_touches_no_socket_clock_or_file():
    pure = {"array", "ast", "bisect", "collections", "dataclasses", "enum", "functools", "heapq", "math", "typing"}
    pure |= {"itertools", "struct"}
    assert {name[0] for name in imports(EDGE / "sensor")} <= pure | {"msgspec", "numpy", "softsense"}


def test_help_loads_no_numpy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "softsense", "-h"], capture_output=True, text=True)
    assert "train" in done.stdout
    assert "click" in done.stderr
    assert "numpy" not in done.stderr

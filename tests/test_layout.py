"""Which libraries the code may import. The layers are held by import-linter, in `pyproject.toml`."""

import ast
import subprocess
import sys
from pathlib import Path

EDGE = Path(__file__).parents[1] / "edge/softsense"
BASE = {"click", "msgspec", "numpy", "paho", "pymodbus", "softsense"}
EXTRAS = {"asyncua", "cryptography", "google", "prometheus_client", "snap7"}


def imports(folder):
    nodes = [node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return [name.split(".") for name in names | {node.module for node in nodes if isinstance(node, ast.ImportFrom)}]


def test_the_edge_package_imports_neither_the_trainer_nor_its_libraries():
    assert {name[0] for name in imports(EDGE)} - sys.stdlib_module_names == BASE | EXTRAS


def test_the_sensor_touches_no_socket_clock_or_file():
    pure = {"array", "ast", "bisect", "collections", "dataclasses", "enum", "functools", "heapq", "math", "typing"}
    pure |= {"copy", "itertools", "re", "statistics", "struct"}
    assert {name[0] for name in imports(EDGE / "sensor")} <= pure | {"msgspec", "numpy", "softsense"}


def test_help_loads_no_numpy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "softsense", "-h"], capture_output=True, text=True)
    assert "train" in done.stdout
    assert "click" in done.stderr
    assert "numpy" not in done.stderr

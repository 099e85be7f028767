"""A file that is far too large or too deep is refused quickly, in little memory, and with its cause."""

import json
import os
import subprocess
import sys

import pytest

from made_up import linear

GIB = 2**30
# On Linux, a process's peak starts at that of its parent. So the command is started by a small one, and not by pytest.
MEASURING = """
import pathlib, resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
pathlib.Path("peak-kib").write_text(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


def run(*words, cwd, **environment):
    """Give the exit status, all that was printed, and the peak of memory in MiB."""
    command = [sys.executable, "-c", MEASURING, sys.executable, "-m", "softsense", *words]
    done = subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=os.environ | environment
    )
    return done.returncode, done.stdout, int((cwd / "peak-kib").read_text()) / 1024


def peak_of_refusal(*words, cwd, cause):
    status, printed, peak = run(*words, cwd=cwd)
    assert status == 2, printed
    assert cause.encode() in printed
    return peak


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a." * 30_000 + "a = 1", "parts between dots"),
        ("[" + ' "a" .' * 30_000 + " 'a']", "parts between dots"),
        ("".join(f"k{number}{'.a' * 30} = 1\n" for number in range(50_000)), "dots and brackets"),
        ("a = " + "[" * 100_000, "not valid TOML"),
    ],
    ids=["dotted key", "quoted heading", "many tables", "nested arrays"],
)
def test_a_config_that_would_exhaust_the_parser(tmp_path, text, cause):
    (tmp_path / "gateway.toml").write_text(text)
    usual_peak = peak_of_refusal("run", "absent.toml", cwd=tmp_path, cause="cannot be read")
    assert peak_of_refusal("run", "gateway.toml", cwd=tmp_path, cause=cause) < usual_peak + 50


@pytest.mark.slow
@pytest.mark.parametrize("rows", [0, 2, 100_000])
def test_data_that_ends_in_gigabytes_of_zeros(tmp_path, rows):
    with (tmp_path / "data.csv").open("wb") as file:
        if rows:
            file.write(b"time,a\n" + b"2027-01-01 00:00,1\n" * rows)
        file.truncate(3 * GIB)
    usual_peak = peak_of_refusal("inspect", "absent.csv", cwd=tmp_path, cause="absent.csv")
    assert peak_of_refusal("inspect", "data.csv", cwd=tmp_path, cause="damaged") < usual_peak + 50


@pytest.mark.parametrize("words", [("show", "zeros"), ("init", "y.model", "--io-list", "zeros"), ("run", "zeros")])
def test_gigabytes_of_zeros_in_place_of_any_other_file(tmp_path, words):
    linear({("a", 0, 1): 1.0}).save(tmp_path / "y.model")
    with (tmp_path / "zeros").open("wb") as file:
        file.truncate(3 * GIB)
    usual_peak = run("show", "y.model", cwd=tmp_path)[2]
    assert peak_of_refusal(*words, cwd=tmp_path, cause="limit") < usual_peak + 50


@pytest.mark.parametrize("code_page", ["cp1252", "gbk"])
def test_json_is_valid_when_it_is_redirected_through_a_code_page(tmp_path, code_page):
    tag = "净烟气 °C 🔥"
    linear({(tag, 0, 1): 1.0}).save(tmp_path / "y.model")
    _, printed, _ = run("show", "y.model", "--json", cwd=tmp_path, PYTHONIOENCODING=code_page)
    assert json.loads(printed.decode("ascii"))["inputs"][0]["tag"] == tag

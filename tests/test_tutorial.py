"""The tutorial's commands and files as written, in real time. Only its two ports are changed to free ones."""

import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

from peers.programs import free_port, is_listening, softsense, wait_for

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")


def in_the_background(words, folder, started):
    process = subprocess.Popen([sys.executable, "-m", "softsense", *words], cwd=folder, stdout=subprocess.DEVNULL)
    started(SimpleNamespace(stop=lambda: (process.terminate(), process.wait())))


def watch_until_the_alarm(port):
    """Give the different pairs of quality and alarm that the page shows, in their order."""
    seen = []

    def has_alarm():
        time.sleep(1)
        with urlopen(f"http://127.0.0.1:{port}/api/sensors") as answer:
            estimate = json.load(answer)["sensors"][0]["estimate"]
        if estimate:
            seen.append((estimate["quality"], estimate["limit"]["alarm"]))
        return seen[-1:] == [("good", "alarm")]

    wait_for(has_alarm, 420)
    return list(dict.fromkeys(seen))


@pytest.mark.slow
def test_it_leads_from_an_export_to_a_live_corrected_sensor_with_an_alarm(tmp_path, started):
    plc_port, page_port = free_port(), free_port()
    text = TUTORIAL.replace("5020", str(plc_port)).replace("8080", str(page_port))
    printed = {}
    for kind, content in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if kind != "sh":
            with (tmp_path / {"csv": "io-list.csv", "toml": "gateway.toml"}[kind]).open("a") as file:
                file.write(content)
            continue
        for _, *words in map(shlex.split, content.splitlines()):
            if "--serve" in words:
                in_the_background(words, tmp_path, started)
                wait_for(lambda: is_listening(plc_port), 60)
            elif words[0] == "run":
                in_the_background(words, tmp_path, started)
                wait_for(lambda: is_listening(page_port), 60)
                seen = watch_until_the_alarm(page_port)
            else:
                printed[words[0]] = softsense(*words, cwd=tmp_path).stdout

    assert "Verdict: usable" in printed["train"]
    assert float(re.search(r"Error: ([\d.]+)", printed["train"])[1]) == pytest.approx(0.8, abs=0.1)
    assert "changes by +" in printed["what-if"]
    assert seen.index(("uncertain", "normal")) < seen.index(("good", "pre_alarm")) < seen.index(("good", "alarm"))
    assert "so2 has moved by +" in printed["why"]
    assert "the correction by references" in printed["why"]

"""The Ansible playbook."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.cabinet import Cabinet
from peers.programs import softsense

pytestmark = pytest.mark.install
DEPLOY = Path(__file__).parents[2] / "deploy"
TOOLS = ("ansible-core==2.19.15", "ansible-lint==26.11.0")


@pytest.fixture
def ansible(tmp_path):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, "env"], cwd=tmp_path, check=True)
    subprocess.run([*uv, "pip", "install", "--python", "env", *TOOLS], cwd=tmp_path, check=True)
    folder = shutil.copytree(DEPLOY / "ansible", tmp_path / "ansible")
    shutil.copy(DEPLOY / "container/compose.yaml", folder)  # for the YAML rules
    environment = {"PATH": f"{tmp_path}/env/bin:/usr/bin", "HOME": str(tmp_path), "LANG": "C.UTF-8"}

    def run(*words):
        done = subprocess.run(words, cwd=folder, env=environment, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_the_playbook_passes_its_linter(ansible):
    assert "Passed" in ansible("ansible-lint", "--offline", "--strict", "--profile=production", "fleet.yml", ".")


@pytest.mark.skipif("SOFTSENSE_FLEET" not in os.environ, reason="it takes a minute; set SOFTSENSE_FLEET=1")
def test_the_playbook_sets_up_a_gateway_and_then_changes_nothing(ansible, tmp_path, libmodbus_binary, started):
    cabinet = Cabinet(tmp_path, libmodbus_binary, started)
    softsense("kit", "--board", os.uname().machine, "--out", cabinet.stick / "kit")
    # In place of SSH, whose last argument is the command.
    (ssh := tmp_path / "ssh").write_text(
        f'#!/bin/bash\nHOME=/root exec nsenter --all --target={cabinet.machine.pid} sh -c "${{@: -1}}"\n'
    )
    ssh.chmod(0o755)
    settings = {
        "softsense_kit": str(cabinet.stick / "kit"),
        "softsense_sites": str(cabinet.stick),
        "ansible_ssh_executable": str(ssh),
        "ansible_ssh_transfer_method": "piped",
        "ansible_pipelining": True,
        "ansible_become": False,
        "ansible_python_interpreter": "/usr/bin/python3",
    }
    (inventory := tmp_path / "inventory.json").write_text(json.dumps({"gateways": {"hosts": {"site": settings}}}))
    ansible("ansible-playbook", f"--inventory={inventory}", "fleet.yml")
    cabinet.assert_publishes()
    assert "changed=0" in ansible("ansible-playbook", f"--inventory={inventory}", "fleet.yml")

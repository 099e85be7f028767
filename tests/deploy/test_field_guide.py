"""The field guide's commands, as written, on a blank machine with real systemd and the guide's addresses."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from deploy.cabinet import Cabinet
from peers.programs import program, softsense, wait_for
from softsense_train import Recipe, simulate, train

pytestmark = pytest.mark.install
GUIDE = (Path(__file__).parents[2] / "docs/field-guide.md").read_text(encoding="utf-8")


def test_it_leads_from_a_blank_machine_to_a_signed_off_sensor(tmp_path, libmodbus_binary, started):
    cabinet, history = Cabinet(tmp_path, libmodbus_binary, started), simulate("scrubber", 6000, 1000).table
    machine, device, rows, kit = cabinet.machine, cabinet.device, history.values[3000:], cabinet.stick / "kit"
    softsense("kit", "--board", cabinet.run("uname -m").strip(), "--os", "bookworm", "--out", kit)
    train(history, Recipe(target="outlet_so2", unit="mg/m3")).bundle.save(kit / "so2.model")
    # The PLC moves on a row whenever its first register is read, so an input is put there.
    first = history.tags.index("gas_flow")
    order = [first, *(i for i in range(len(history.tags)) if i != first)]
    history, rows = replace(history, tags=tuple(history.tags[i] for i in order)), rows[:, order]
    listed = [f"{tag},{40_001 + 4 * i},LREAL" for i, tag in enumerate(history.tags)]
    (kit / "io-list.csv").write_text("\n".join(["Tag,Address,Type", *listed]))

    device.stop()
    with machine.network():
        device.start(rows)
        for address, port, real in (("192.168.1.10", 502, device.port), ("192.168.1.20", 1883, cabinet.broker.port)):
            cabinet.run(f"ip address add {address}/32 dev lo")
            relay = subprocess.Popen(
                [program("socat"), f"tcp-listen:{port},bind={address},fork,nodelay", f"tcp:127.0.0.1:{real},nodelay"]
            )
            started(SimpleNamespace(stop=lambda relay=relay: (relay.kill(), relay.wait())))

    folder, printed = "/media/stick/kit", {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)).splitlines():
        if line.startswith("cd "):
            folder = line.split()[1]
        elif line.startswith("sudo "):
            printed[line] = cabinet.run(f'sudo() {{ "$@"; }}; cd {folder} && {line}')
        else:  # on the laptop
            served = np.array(device.stop())
            replace(history, times=served // 1000 * 1000, values=rows[: len(served)])[8:].save(
                tmp_path / "historian.csv"
            )
            shutil.copy(machine.root / "etc/softsense/recording.csv", tmp_path)
            assert " same " in softsense(*line.split()[1:], cwd=tmp_path).stdout
            with machine.network():
                device.start(rows)

    assert "Passed" in (machine.root / "etc/softsense/acceptance.html").read_text()
    assert "Sensor" in printed["sudo softsense status --once"]
    live = wait_for(
        lambda: [payload for payload in cabinet.scada.on("sensors/so2") if payload["seq"] >= 0 and payload["value"]]
    )
    assert abs(live[0]["value"] - history.values[3000, -1]) < 10
    assert {payload["value"] for payload in cabinet.scada.on("sensors/so2") if payload["seq"] < 0} == {12.3}

"""What a technician finds on site."""

import json
import shutil
from hashlib import sha256
from zipfile import ZipFile

from deploy.machine import Machine
from made_up import linear
from peers.libmodbus import Libmodbus
from peers.mosquitto import Mosquitto, Subscriber
from peers.programs import wait_for
from site_under_test import Site, holding

CONFIG = "/etc/softsense/gateway.toml"
QUICK = "--settle 0.5 --patience 4"


class Cabinet:
    """A machine, with a PLC and a broker on its loopback, and on its stick the config of y = 2 a."""

    def __init__(self, folder, libmodbus_binary, started, sysroot=""):
        self.machine = machine = started(Machine(folder, sysroot)).start()
        self.run, self.show, self.stick, self._reading = machine.run, machine.show, machine.stick, 10.25
        with machine.network():
            self.device, self.broker = started(Libmodbus(libmodbus_binary, folder)).start(), started(Mosquitto(folder))
            self.scada = started(Subscriber(self.broker.start().port))
        (self.stick / "site").mkdir()
        bundles, tags = {"y": linear({("a", 0, 1): 2.0}, period=200)}, {"a": holding(0)}
        Site(self.stick / "site").configure(bundles, tags, self.device.port, self.broker.port, recorder={})

    def install(self, kit, words=QUICK, status=0):
        return self.run(f"cd /media/stick/{kit} && sh install.sh {words}", status)

    def configure_and_start(self):
        self.run("umask 077 && cp /media/stick/site/* /etc/softsense && systemctl start softsense")

    def assert_publishes(self, gain=2):
        self._reading += 1
        self.device.set_float(0, self._reading)
        self.scada.next_on(
            "sensors/y", lambda payload: (payload["value"], payload["quality"]) == (gain * self._reading, "good")
        )

    def assert_runs(self, version):
        self.assert_publishes()
        wait_for(lambda: self.scada.on("status")[-1].get("version") == version)
        assert self.run("softsense --version").split()[-1] == version

    def add_release(self, version, module="softsense/__init__.py", addition=""):
        """Another kit on the stick, whose code differs."""
        kit = shutil.copytree(self.stick / "kit", self.stick / version)
        with ZipFile(self.stick / "kit/softsense.zip") as old, ZipFile(kit / "softsense.zip", "w") as new:
            assert module in old.namelist()
            for name in old.namelist():
                more = addition if name == module else ""
                if name == "softsense/__init__.py":
                    more += f"\n__version__ = {version!r}\n"
                new.writestr(name, old.read(name) + more.encode())
        (kit / "kit.json").write_text(json.dumps(json.loads((kit / "kit.json").read_text()) | {"version": version}))
        names = [line[66:] for line in (kit / "SHA256SUMS").read_text().splitlines()]
        sums = (f"{sha256((kit / name).read_bytes()).hexdigest()}  {name}\n" for name in names)
        (kit / "SHA256SUMS").write_text("".join(sums))
        return version

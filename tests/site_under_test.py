"""A folder with a config and models, and the real gateway running in it."""

import os
import subprocess
import sys
from datetime import datetime

import tomli_w


def stamp(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def holding(address, kind="float32", **rest):
    return {"source": "plc", "table": "holding", "address": address, "type": kind, **rest}


class Site:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.config, self.log = folder / "gateway.toml", folder / "gateway.log"

    def configure(self, bundles, tags, plc_port, broker_port, scan="200ms", source=(), sensor=(), mqtt=(), **sections):
        for name, bundle in bundles.items():
            bundle.save(self.folder / f"{name}.model")
        plc = {"protocol": "modbus-tcp", "host": "127.0.0.1", "port": plc_port, **dict(source)}
        document = {
            "gateway": {"name": "unit1", "scan": scan},
            "sources": {"plc": plc, **sections.pop("sources", {})},
            "tags": tags,
            "sensors": {name: {"model": f"{name}.model", **dict(sensor)} for name in bundles},
            "mqtt": {"host": "127.0.0.1", "port": broker_port, **dict(mqtt)},
        }
        self.config.write_text(tomli_w.dumps(document | sections), encoding="utf-8")
        return self

    def start(self, python=sys.executable, launch=("-m", "softsense"), **environment):
        with self.log.open("ab") as log:
            words = [python, *launch, "run", self.config]
            self.process = subprocess.Popen(words, stderr=log, env=os.environ | environment)
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            assert "Traceback" not in self.log.read_text(encoding="utf-8")

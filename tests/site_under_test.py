"""A folder with a config and models, and the real gateway running in it."""

import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import tomli_w

from softsense.gateway.config.load import load_config
from softsense.gateway.control_port import NotRunning, ask_gateway


def stamp(text):
    """Turn a payload's time into ms since 1970, without the product's own parser."""
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def holding(address, kind="float32", **rest):
    """Give the config's entry for a tag in the holding registers of the source "plc"."""
    return {"source": "plc", "table": "holding", "address": address, "type": kind, **rest}


def is_good(payload):
    return payload["quality"] == "good"


class Site:
    """The gateway "unit1", as a separate process. Its log is kept across restarts."""

    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "gateway.toml"
        self.log = folder / "gateway.log"
        self.process = None

    def configure(self, bundles, tags, plc_port, broker_port, scan="200ms", source=(), sensor=(), mqtt=(), **sections):
        """Write a sensor for each of the `bundles`, with one Modbus source and one broker on this machine.

        `source`, `sensor` and `mqtt` are further keys for those tables. `sections` are added to the config, or
        replace its sections; but `sources` go beside the Modbus source.
        """
        for name, bundle in bundles.items():
            bundle.save(self.folder / f"{name}.model")
        plc = {"protocol": "modbus-tcp", "host": "127.0.0.1", "port": plc_port, **dict(source)}
        other_sources = sections.pop("sources", {})
        document = {
            "gateway": {"name": "unit1", "scan": scan},
            "sources": {"plc": plc, **other_sources},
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

    def start_breakable(self):
        """Start the gateway as `breakable_gateway` describes, with this folder for its controls."""
        return self.start(launch=(Path(__file__).with_name("breakable_gateway.py"),), CONTROLS=str(self.folder))

    def status(self):
        """Give what `softsense status` is told, or None while the gateway does not answer."""
        try:
            return ask_gateway(load_config(self.config), "status")
        except NotRunning:
            return None

    def logged(self):
        return self.log.read_text(encoding="utf-8")

    def stop(self):
        """Kill the gateway, and fail the test if it has logged a crash that the test did not plant."""
        if self.process:
            self.process.kill()
            self.process.wait()
            log = self.logged()
            assert log.count("Traceback") == log.count("\nRuntimeError: a planted bug"), log

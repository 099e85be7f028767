"""Peers from npm: node-opcua, Node-RED and the sparkplug-payload codec. `.ci/run` installs them beside this file."""

import json
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from peers.programs import free_port, program, unavailable

HERE = Path(__file__).parent


def node(package):
    """Return the path of node, if it and this package are installed."""
    if not (HERE / "node_modules" / package).exists():
        unavailable(package)
    return program("node")


class OpcUaServer:
    def __init__(self, folder):
        self.port = free_port()
        self._folder = folder
        self._process = None
        self.url = f"opc.tcp://127.0.0.1:{self.port}"

    def start(self, **options):
        """`opcua_server.js` lists the options."""
        words = [node("node-opcua"), HERE / "opcua_server.js", str(self.port), self._folder, json.dumps(options)]
        self._process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.certificate = self._answer()["certificate"]
        return self

    def set(self, status="Good", **values):
        """Set these nodes. Return every node's value, and the number of sessions.

        `status` is a name, which may be followed by flags: "Good InfoTypeDataValue LimitHigh".
        """
        self._process.stdin.write(json.dumps({name: [value, status] for name, value in values.items()}) + "\n")
        return self._answer()

    @contextmanager
    def frozen(self):
        """Suspend the server's process. Its connections stay open."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _answer(self):
        """The server starts its answers with "#", because node-opcua prints lines too."""
        return json.loads(next(line for line in self._process.stdout if line.startswith("#"))[1:])


class OpcUaClient:
    """`opcua_client.js` lists the commands. The process starts at the first one."""

    def __init__(self, folder):
        self._folder = folder
        self._process = None

    def ask(self, command, *arguments):
        """Return the command's result, or {"error": text}."""
        if self._process is None:
            words = [node("node-opcua"), HERE / "opcua_client.js", self._folder]
            self._process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self._process.stdin.write(json.dumps([command, *arguments]) + "\n")
        return json.loads(next(line for line in self._process.stdout if line.startswith("#"))[1:])

    def value_at(self, port, name):
        """Connect without security, and return a node's value, or None if there is no server or no value."""
        return None if "error" in self.ask("connect", port) else self.ask("read", name).get("value")

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()


def _sparkplug(expression, given):
    """Evaluate JavaScript in which `codec` and `given` are defined, and return the result."""
    script = f"""
        const codec = require("sparkplug-payload").get("spBv1.0"), given = JSON.parse(require("fs").readFileSync(0));
        console.log(JSON.stringify({expression}, (_, value) => value?.toNumber ? value.toNumber() : value));"""
    words = [node("sparkplug-payload"), "-e", script]
    return json.loads(
        subprocess.run(words, input=json.dumps(given), cwd=HERE, capture_output=True, text=True, check=True).stdout
    )


def decode_sparkplug(payloads):
    """Decode each payload, and add its metrics by name under the key "named"."""
    decoded = _sparkplug(
        'given.map(hex => codec.decodePayload(Buffer.from(hex, "hex")))', [payload.hex() for payload in payloads]
    )
    for payload in decoded:
        payload["named"] = {metric["name"]: metric for metric in payload["metrics"]}
    return decoded


def encode_sparkplug(payload):
    return bytes.fromhex(_sparkplug('Buffer.from(codec.encodePayload(given)).toString("hex")', payload))

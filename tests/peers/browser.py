"""Chromium, with no network."""

import base64
import json
import os
import subprocess

from peers.programs import program, wait_for


def chromium(folder):
    """Give the words that start it. It can reach no host but this machine's loopback address."""
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += [
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--enable-logging=stderr",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    return [program("chromium"), *flags, f"--user-data-dir={folder / 'profile'}"]


def opened(path):
    words = [*chromium(path.parent), "--virtual-time-budget=5000"]
    done = subprocess.run([*words, "--dump-dom", path.as_uri()], capture_output=True, encoding="utf-8", timeout=120)
    assert "CONSOLE" not in done.stderr, done.stderr
    return done.stdout


class Browser:
    """One tab, driven by the DevTools protocol over the pipes that Chromium expects as its files 3 and 4."""

    def __init__(self, folder):
        words = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null', "sh", *chromium(folder)]
        words += ["--remote-debugging-pipe", "--hide-scrollbars"]
        self.process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.errors = []  # exceptions, and breaches of the page's security policy
        self._received = b""
        self._calls = 0
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Runtime.enable")
        self.call("Log.enable")

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self._next_message()).get("id") != self._calls:
            entry = message.get("params", {}).get("entry", {})
            is_logged_error = entry.get("level") == "error" and entry.get("source") != "network"
            if is_logged_error or message.get("method") == "Runtime.exceptionThrown":
                self.errors.append(message["params"])
        assert "result" in message, message
        return message["result"]

    def _next_message(self):
        while b"\0" not in self._received:
            more = self.process.stdout.read1()
            assert more, "Chromium has ended"
            self._received += more
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def go(self, url):
        self.call("Page.navigate", url=url)

    def run(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector="body"):
        return self.run(f"document.querySelector({json.dumps(selector)})?.innerText ?? ''")

    def count(self, selector):
        return self.run(f"document.querySelectorAll({json.dumps(selector)}).length")

    def wait_for_text(self, text, selector="body"):
        try:
            wait_for(lambda: text in self.text(selector))
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {self.text(selector)!r}; {self.errors}") from None

    def click(self, selector):
        wait_for(lambda: self.count(selector))
        self.run(f"document.querySelector({json.dumps(selector)}).click()")

    def fill(self, **values):
        for name, value in values.items():
            self.run(f"document.querySelector('[name={name}]').value = {json.dumps(value)}")

    def screenshot(self, path, whole=True):
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        options = {"clip": size | {"scale": 1}, "captureBeyondViewport": True} if whole else {}
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot", **options)["data"]))

    def stop(self):
        self.process.stdin.close()  # Chromium ends when its pipe does.
        try:
            self.process.wait(timeout=10)
        finally:
            self.process.kill()
            self.process.stdout.close()

"""Chromium, with no network."""

import os
import subprocess

from peers.programs import program


def opened(path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += [
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--enable-logging=stderr",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    words = [program("chromium"), *flags, f"--user-data-dir={path.parent / 'profile'}", "--virtual-time-budget=5000"]
    done = subprocess.run([*words, "--dump-dom", path.as_uri()], capture_output=True, encoding="utf-8", timeout=120)
    assert "CONSOLE" not in done.stderr, done.stderr
    return done.stdout

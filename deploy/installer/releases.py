"""Unpacking a kit into a release: a folder that is whole, or not there. It takes no pip, venv or compiler."""

import compileall
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from contents import Contents
from places import CURRENT, FALLBACK, PREVIOUS, RELEASES, Refusal, move, run, target_of

PROGRAMS = ("softsense", "mend-access")
UNUSED = re.compile(r"numpy/(.*/)?(tests|f2py|distutils)/")  # most of numpy's Python, and minutes of a Pi's time
WHEEL_DATA = re.compile(r"^[^/]+\.data/(purelib|platlib)/")
TRIAL = "import sys; sys.path.insert(0, sys.argv[1]); import softsense.gateway.scan_loop, softsense.sinks.mqtt.sink"


def unpack(kit: Contents) -> Path:
    release = RELEASES / kit.name
    partial = RELEASES / ".partial"
    if release.exists():
        return release
    print(f"Unpacking {kit.name}")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        _fill(partial, kit)
        _try(partial)
        os.sync()
        move(partial, release)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return release


def prune() -> None:
    kept = {target_of(link) for link in (CURRENT, PREVIOUS, FALLBACK)}
    for release in set(RELEASES.iterdir()) - kept:
        # Renamed first, so that half a release is never taken for a whole one.
        hidden = release if release.name.startswith(".") else release.rename(RELEASES / f".{release.name}")
        shutil.rmtree(hidden)


def _fill(release: Path, kit: Contents) -> None:
    for name in kit.files:
        if not name.startswith("libraries/") and name != "softsense.zip":
            (release / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(kit.folder / name, release / name)
    for name in PROGRAMS:
        (release / name).chmod(0o755)
    for library in kit.libraries:
        if library.suffix == ".deb":
            _unpack_deb(library, release)
        else:
            _unpack_wheel(library, release)
    shutil.copyfile(release / "lib/softsense/__main__.py", release / "lib/__main__.py")
    # The service cannot write here, and would otherwise compile all this at every start.
    compileall.compile_dir(release / "lib", quiet=2, workers=0)


def _unpack_wheel(wheel: Path, release: Path) -> None:
    with ZipFile(wheel) as archive:
        for member in archive.infolist():
            if not UNUSED.match(member.filename):
                member.filename = WHEEL_DATA.sub("", member.filename) or "./"
                archive.extract(member, release / "lib")


def _unpack_deb(package: Path, release: Path) -> None:
    """Take its Python modules and shared libraries. The system's own packages are left alone."""
    unpacked = release / "deb"
    run("dpkg-deb", "--extract", package, unpacked)
    modules = unpacked / "usr/lib/python3/dist-packages"
    if modules.exists():
        unused = shutil.ignore_patterns("tests", "f2py", "distutils")
        shutil.copytree(modules, release / "lib", symlinks=True, ignore=unused, dirs_exist_ok=True)
    (release / "native").mkdir(exist_ok=True)
    for library in list(unpacked.rglob("lib*.so.*")):
        library.rename(release / "native" / library.name)
    shutil.rmtree(unpacked)


def _try(release: Path) -> None:
    environment = os.environ | {"LD_LIBRARY_PATH": str(release / "native")}
    words: list[str | Path] = [sys.executable, "-ISc", TRIAL, release / "lib"]
    trial = subprocess.run(words, env=environment, capture_output=True, text=True, errors="replace")
    if trial.returncode:
        raise Refusal(
            f"this kit does not run here, so nothing was changed (status {trial.returncode}):\n{trial.stderr[-600:]}\n"
            "It needs a Raspberry Pi 2 or later, or the like, with Debian's Bookworm or Trixie."
        )

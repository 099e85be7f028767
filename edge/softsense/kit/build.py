"""Putting a kit together: this very softsense, its libraries for each target, the installer and checksums."""

import json
import shutil
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from softsense import __version__
from softsense.errors import InputError
from softsense.kit import armv7
from softsense.kit.packing import checksums, pack
from softsense.kit.requirements import holding
from softsense.kit.targets import Target
from softsense.kit.wheels import fetch_wheels

PACKAGE = Path(__file__).parents[1]
# A wheel holds copies of the checkout's own files; pyproject.toml lists them.
SHIPPED = PACKAGE / "kit/shipped" if (PACKAGE / "kit/shipped").exists() else PACKAGE.parents[1]


def build_kit(
    out: Path,
    targets: Sequence[Target],
    extras: Sequence[str],
    debian: str = "",
    own_wheels: Path | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> int:
    """Give its size in bytes. It holds only plain files, as a FAT stick can."""
    if not (SHIPPED / "deploy").exists():
        raise InputError("this softsense came from a kit, and cannot make one. Run `softsense kit` on the desktop.")
    _check(out, targets, extras, debian)
    files, libraries = _shipped(), {}
    with TemporaryDirectory() as scratch:
        for target in targets:
            say(f"Fetching the libraries for {target}")
            paths = _fetch(target, extras, debian, own_wheels, Path(scratch))
            found = {f"libraries/{path.name}": path.read_bytes() for path in sorted(paths, key=lambda own: own.name)}
            files, libraries[target.python] = files | found, list(found)
    about = {"version": __version__, "board": targets[0].board, "extras": sorted(extras), "libraries": libraries}
    files["kit.json"] = json.dumps(about, indent=2).encode()
    files["softsense.zip"] = _own_package()  # last, which tells the installer that the checksums are complete
    files["SHA256SUMS"] = checksums(files)
    _write(files, out)
    return sum(map(len, files.values()))


def _check(out: Path, targets: Sequence[Target], extras: Sequence[str], debian: str) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is there already; delete it, or name a new folder with --out.")
    small = targets[0].board == "armv7"
    if "lstm" in extras and (small or "tflite" in extras):
        raise InputError("lstm is the runtime for 64-bit systems, and tflite the one for armv7; choose one --extra.")
    if "tflite" in extras and any(target.system != "bookworm" for target in targets):
        raise InputError("tflite-runtime exists only up to Python 3.11; add --os bookworm.")
    if small and not debian:
        raise InputError("numpy for armv7 comes from Debian; add --debian with the https address of a Debian mirror.")


def _fetch(target: Target, extras: Sequence[str], debian: str, own_wheels: Path | None, scratch: Path) -> list[Path]:
    tested = (SHIPPED / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = {pin.name: pin.versions for pin in holding(tested, target.markers)}
    if "tflite" in extras:
        del pins["numpy"]  # it needs an older one
    # Not the installed metadata, which in an editable install may be older than the code.
    project = _pyproject()["project"]
    lines = [*project["dependencies"], *(line for extra in extras for line in project["optional-dependencies"][extra])]
    roots, small = holding(lines, target.markers), target.board == "armv7"
    wheels = fetch_wheels(roots, target, pins, armv7.SUPPLIED if small else (), own_wheels, scratch)
    return wheels + (armv7.fetch_libraries(target, debian, pins, scratch) if small else [])


def _pyproject() -> dict[str, Any]:
    return tomllib.loads((SHIPPED / "pyproject.toml").read_text(encoding="utf-8"))


def _shipped() -> dict[str, bytes]:
    listed = [SHIPPED / name for name in _pyproject()["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]]
    paths = [path for own in listed for path in (own, *own.rglob("*")) if path.is_file() and path.suffix != ".pyc"]
    names = {path.relative_to(SHIPPED).as_posix().removeprefix("deploy/"): path for path in paths}
    # Git on Windows may have changed the line ends, which sh and systemd do not forgive.
    return {name: names[name].read_bytes().replace(b"\r\n", b"\n") for name in sorted(names)}


def _own_package() -> bytes:
    paths = {path.relative_to(PACKAGE.parent): path for path in PACKAGE.rglob("*") if path.is_file()}
    wanted = (name for name in paths if not {"__pycache__", "shipped"} & set(name.parts))
    return pack({name.as_posix(): paths[name].read_bytes() for name in wanted})


def _write(files: dict[str, bytes], out: Path) -> None:
    try:
        for name, data in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(data)
    except OSError as error:
        shutil.rmtree(out, ignore_errors=True)
        raise InputError(f"{out} cannot be written: {error.strerror}. Name another place with --out.") from None

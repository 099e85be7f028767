"""Putting a kit together: this softsense itself, its libraries for each target, the installer and checksums."""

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
from softsense.kit.packing import checksums, pack, write_tree
from softsense.kit.requirements import applicable_requirements
from softsense.kit.targets import Target
from softsense.kit.wheels import fetch_wheels

PACKAGE = Path(__file__).parents[1]
# A wheel holds copies of the checkout's own files; pyproject.toml lists them.
SHIPPED = PACKAGE / "kit/shipped" if (PACKAGE / "kit/shipped").exists() else PACKAGE.parents[1]


def build_kit(
    out: Path,
    targets: Sequence[Target],
    extras: Sequence[str],
    mirror_url: str = "",
    local_wheels: Path | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> int:
    """Write a kit to the new folder `out`, and return its size in bytes. All the targets have the same board.

    The kit holds only plain files, because a FAT stick can hold no links or permissions.
    """
    if not (SHIPPED / "deploy").exists():
        raise InputError("this softsense came from a kit, and cannot make one. Run `softsense kit` on the desktop.")
    _check_request(out, targets, extras, mirror_url)
    files = _shipped_files()
    libraries = {}  # the names of their files, by the version of Python
    with TemporaryDirectory() as scratch:
        for target in targets:
            say(f"Fetching the libraries for {target}")
            paths = _fetch_libraries(target, extras, mirror_url, local_wheels, Path(scratch))
            paths.sort(key=lambda path: path.name)
            library_files = {f"libraries/{path.name}": path.read_bytes() for path in paths}
            files |= library_files
            libraries[target.python] = list(library_files)
    about = {"version": __version__, "board": targets[0].board, "extras": sorted(extras), "libraries": libraries}
    files["kit.json"] = json.dumps(about, indent=2).encode()
    files["softsense.zip"] = _pack_softsense()  # last, which tells the installer that the checksums are complete
    files["SHA256SUMS"] = checksums(files)
    _write_kit(files, out)
    return sum(map(len, files.values()))


def _check_request(out: Path, targets: Sequence[Target], extras: Sequence[str], mirror_url: str) -> None:
    """Refuse, before anything is downloaded, a kit that cannot be made."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is there already; delete it, or name a new folder with --out.")
    is_armv7 = targets[0].board == "armv7"
    if "lstm" in extras and (is_armv7 or "tflite" in extras):
        raise InputError("lstm is the runtime for 64-bit systems, and tflite the one for armv7; choose one --extra.")
    if "tflite" in extras and any(target.system != "bookworm" for target in targets):
        raise InputError("tflite-runtime exists only up to Python 3.11; add --os bookworm.")
    if is_armv7 and not mirror_url:
        raise InputError("numpy for armv7 comes from Debian; add --debian with the https address of a Debian mirror.")


def _fetch_libraries(
    target: Target, extras: Sequence[str], mirror_url: str, local_wheels: Path | None, scratch: Path
) -> list[Path]:
    """Download every library for one target, in the versions that softsense was tested with."""
    tested = (SHIPPED / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = {pin.name: pin.versions for pin in applicable_requirements(tested, target.markers)}
    if "tflite" in extras:
        del pins["numpy"]  # tflite-runtime needs an older one
    roots = applicable_requirements(_requirement_lines(extras), target.markers)
    is_armv7 = target.board == "armv7"
    supplied = armv7.SUPPLIED if is_armv7 else ()
    paths = fetch_wheels(roots, target, pins, supplied, local_wheels, scratch)
    if is_armv7:
        paths += armv7.fetch_libraries(target, mirror_url, pins, scratch)
    return paths


def _requirement_lines(extras: Sequence[str]) -> list[str]:
    """Read them from pyproject.toml, because in an editable install the metadata may be older than the code."""
    project = _pyproject()["project"]
    lines = list(project["dependencies"])
    for extra in extras:
        lines += project["optional-dependencies"][extra]
    return lines


def _pyproject() -> dict[str, Any]:
    return tomllib.loads((SHIPPED / "pyproject.toml").read_text(encoding="utf-8"))


def _shipped_files() -> dict[str, bytes]:
    """Return the installer, the service's files, the manual and the example configs, by their paths in the kit."""
    paths = {}
    for listed in _pyproject()["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]:
        file_or_folder = SHIPPED / listed
        for path in (file_or_folder, *file_or_folder.rglob("*")):
            if path.is_file() and path.suffix != ".pyc":
                paths[path.relative_to(SHIPPED).as_posix().removeprefix("deploy/")] = path
    return {name: _content(paths[name]) for name in sorted(paths)}


def _content(path: Path) -> bytes:
    """Git on Windows may have changed the line ends of a text, which sh and systemd do not forgive."""
    content = path.read_bytes()
    return content if path.suffix == ".png" else content.replace(b"\r\n", b"\n")


def _pack_softsense() -> bytes:
    """Pack the edge package as a zip archive, without compiled files and without the shipped copies."""
    files = {}
    for path in PACKAGE.rglob("*"):
        name = path.relative_to(PACKAGE.parent)
        if path.is_file() and {"__pycache__", "shipped"}.isdisjoint(name.parts):
            files[name.as_posix()] = path.read_bytes()
    return pack(files)


def _write_kit(files: dict[str, bytes], out: Path) -> None:
    """Write all the files, or else leave no folder behind."""
    try:
        write_tree(files, out)
    except OSError as error:
        shutil.rmtree(out, ignore_errors=True)
        raise InputError(f"{out} cannot be written: {error.strerror}. Name another place with --out.") from None

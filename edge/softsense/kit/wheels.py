"""Fetching, through pip and its settings, the wheels that a target needs."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from email import message_from_bytes
from pathlib import Path
from tempfile import mkdtemp
from zipfile import ZipFile

from softsense.errors import InputError
from softsense.kit.requirements import Requirement, holding, normal
from softsense.kit.targets import Target


def pip(*words: str | Path, failure: str) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "--no-input", *words]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if "No module named pip" in done.stderr:
        raise InputError(f"a kit is made with pip, which is missing. Run: {sys.executable} -m ensurepip")
    if done.returncode:
        said = "\n".join(line[:200] for line in done.stderr.strip().splitlines()[-3:])
        raise InputError(f"{failure} pip said:\n{said}")


def fetch_wheels(
    roots: Iterable[Requirement],
    target: Target,
    pins: Mapping[str, str],
    supplied: Collection[str],
    own_wheels: Path | None,
    scratch: Path,
) -> list[Path]:
    """Follow requirements one level a round, until every wheel meets all that is asked of it."""
    versions: dict[str, set[str]] = defaultdict(set)
    extras: dict[str, set[str]] = defaultdict(set)
    fetched: dict[str, tuple[str, Path]] = {}
    needs, seen = set(roots), set[Requirement]()
    while needs:
        for need in needs:
            if need.name not in supplied:
                versions[need.name] |= {need.versions, pins.get(need.name, "")} - {""}
                extras[need.name].update(need.extras)
        asked = {name: name + ",".join(sorted(own)) for name, own in versions.items()}
        due = [name for name in asked if name not in fetched or fetched[name][0] != asked[name]]
        for wheel in _download([asked[name] for name in due], target, own_wheels, scratch):
            name = normal(wheel.name.split("-")[0])
            fetched[name] = asked[name], wheel
        found = {
            need
            for name, (_, wheel) in fetched.items()
            for need in holding(_requires(wheel), target.markers, extras[name])
            if need.name not in supplied
        }
        seen |= needs
        needs = found - seen
    return [wheel for _, wheel in fetched.values()]


def _download(asked: list[str], target: Target, own_wheels: Path | None, scratch: Path) -> list[Path]:
    folder = Path(mkdtemp(dir=scratch))
    if asked:
        pip(
            *("download", "--no-deps", "--only-binary=:all:", "--dest", folder, "--implementation=cp"),
            f"--python-version={target.python}",
            *(f"--platform={platform}" for platform in target.platforms),
            *([f"--find-links={own_wheels}"] if own_wheels else []),
            *asked,
            failure=f"a library for {target} could not be fetched. Check the network; or else leave out the extra "
            "that needs it, name one --os, or give its wheel with --wheels.",
        )
    return list(folder.glob("*.whl"))


def _requires(wheel: Path) -> list[str]:
    with ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if name.partition("/")[2] == "METADATA")
        return message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])
